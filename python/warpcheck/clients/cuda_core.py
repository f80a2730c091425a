"""cuda.core: findings point into the string that a `Program` was given."""

from __future__ import annotations

from typing import Any

from warpcheck import kernel_strings
from warpcheck.clients.patching import adapt


def install() -> None:
    adapt("cuda.core", _adapt)


def _adapt(core: Any) -> None:
    class Program(core.Program):  # type: ignore[misc]
        def __init__(self, code: Any, code_type: Any, *args: Any, **kwargs: Any) -> None:
            is_cuda = isinstance(code, str) and str(getattr(code_type, "value", code_type)).lower() == "c++"
            super().__init__(kernel_strings.prepare(code) if is_cuda else code, code_type, *args, **kwargs)

        def compile(self, *args: Any, cache: object = None, **kwargs: Any) -> Any:
            """The user's cache is left out, since it would take our PTX for a cubin."""
            return super().compile(*args, **kwargs)

    core.Program = Program
