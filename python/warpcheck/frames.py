"""The user's own frames on the stack."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType

# A file, a line and a function for each frame, innermost first.
Place = tuple[tuple[str, int, str], ...]

MAX_FRAMES = 8
# Installed packages whose lines say nothing about the user's program. `Frame::is_users` knows the clients too.
MACHINERY = {"_pytest", "pytest", "pluggy", "xdist", "execnet"}
CLIENTS = {"cuda", "cupy", "cupyx", "cupy_backends", "numba", "numba_cuda", "pycuda", "pytools", "torch", "triton"}
# The standard library, this package, and what clients generate.
FOREIGN_FOLDERS = (
    os.path.dirname(os.__file__),
    os.path.dirname(__file__),
    os.environ.get("WARPCHECK_PYTHON_BUILDS", os.devnull),
)


def package_of(file: str) -> str | None:
    """The installed package that a file belongs to."""
    for folder in ("/site-packages/", "/dist-packages/"):
        if folder in file:
            return file.rpartition(folder)[2].partition("/")[0]
    return None


@functools.cache
def is_users(file: str) -> bool:
    if package := package_of(file):
        return package not in MACHINERY and package not in CLIENTS
    is_script = file.endswith("/bin/pytest")
    return not (is_script or file.startswith(("<", *(folder + "/" for folder in FOREIGN_FOLDERS))))


def current() -> Place:
    place: list[tuple[str, int, str]] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(place) < MAX_FRAMES:
        if is_users(frame.f_code.co_filename):
            place.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return tuple(place)
