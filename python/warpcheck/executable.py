"""The warpcheck executable, and what a process that runs under it can ask of it."""

from __future__ import annotations

import functools
import os
import subprocess
from pathlib import Path


def is_running() -> bool:
    """Whether this process runs under warpcheck."""
    return "WARPCHECK_EXECUTABLE" in os.environ


def executable() -> str:
    """The one that this process runs under, or else the one that was installed with this package."""
    if is_running():
        return os.environ["WARPCHECK_EXECUTABLE"]
    import importlib.metadata

    files = importlib.metadata.files("warpcheck") or []
    return next(os.path.realpath(file.locate()) for file in files if file.name == "warpcheck")


def builds(client: str) -> str:
    """A folder in warpcheck's cache. What a client builds here holds PTX where a GPU expects machine code."""
    folder = Path(os.environ["WARPCHECK_PYTHON_BUILDS"], client)
    folder.mkdir(exist_ok=True)
    return str(folder)


@functools.cache
def toolkit() -> str:
    """The folder of a CUDA toolkit whose nvcc writes PTX with lines."""
    from warpcheck import device

    install = ["--install-toolchain"] if "WARPCHECK_MAY_INSTALL" in os.environ else []
    answer = subprocess.run([executable(), "toolchain", "home", *install], capture_output=True, check=False)
    if answer.returncode != 0:
        raise device.refuse("the program needs nvcc\n" + answer.stderr.decode(errors="replace"))
    return os.fsdecode(answer.stdout.rstrip(b"\n"))


def nvcc() -> str:
    return os.path.join(toolkit(), "bin", "nvcc")
