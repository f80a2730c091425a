"""Calls a function just before or after a module is imported, whoever imports it and however.

Every Python under warpcheck loads this, so it imports next to nothing.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_before: dict[str, list[Callable[[], None]]] = {}
_after: dict[str, list[Callable[[Any], None]]] = {}


def before(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
    else:
        _before.setdefault(name, []).append(action)


def after(name: str, action: Callable[[Any], None]) -> None:
    """`action` gets the module, before its importer does."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _after.setdefault(name, []).append(action)


class Finder:
    """Lets the other finders find a watched module, and wraps its loader."""

    def __init__(self) -> None:
        self.sought: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Numba's finder asks all the others in turn, this one too.
        if (name not in _before and name not in _after) or name in self.sought:
            return None
        self.sought.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.sought.remove(name)
        if spec is not None and spec.loader is not None:
            spec.loader = Loader(spec.loader)  # type: ignore[assignment]
        return spec


class Loader:
    """Runs the actions around the real loader. Merely looking for a module runs none."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        for action in _before.pop(spec.name, []):
            action()
        return self.real.create_module(spec)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self.real
        self.real.exec_module(module)
        for action in _after.pop(name, []):
            action(sys.modules.get(name, module))


sys.meta_path.insert(0, Finder())
