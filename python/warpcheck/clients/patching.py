"""Changing a client, so that one which is not as we know it ends in "no verdict"."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from warpcheck import device, imports


def adapt(module: str, change: Callable[[Any], None]) -> None:
    """Applies `change` to a module of a client once that has been imported."""

    def guarded(imported: Any) -> None:
        try:
            change(imported)
        except Exception as error:
            unserved(module, f"{type(error).__name__}: {error}")

    imports.after(module, guarded)


def unserved(module: str, reason: str) -> None:
    client = ".".join(module.split(".")[: 2 if module.startswith("cuda.") else 1])
    version = getattr(sys.modules.get(client), "__version__", "")
    device.no_verdict(
        f"warpcheck cannot serve {f'{client} {version}'.strip()}: {reason}",
        "use a version that warpcheck's manual lists, in docs/python.md",
    )


def replace(owner: Any, name: str, value: Any) -> None:
    """Fails if there is nothing to replace."""
    getattr(owner, name)
    setattr(owner, name, value)


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator that replaces a function or a method. The new one gets the old one as its first argument."""

    def decorate(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)

    return decorate
