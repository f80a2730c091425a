"""The calls that warpcheck's stand-in for CUDA has for adapters. `crates/cuda/src/python` is their other side."""

from __future__ import annotations

import atexit
import ctypes
import functools
import json
from collections.abc import Sequence
from typing import Any, Literal

from warpcheck import frames

Language = Literal["cuda", "numba", "triton"]

COMPUTE_CAPABILITY_MAJOR = 75

_stand_in = ctypes.CDLL(None)


class NoVerdict(RuntimeError):
    """The program has asked for something that warpcheck cannot do."""


class Operand(ctypes.Structure):
    """Elements in the device's memory, and a packed copy of them in the host's."""

    _fields_ = (
        ("address", ctypes.c_uint64),
        ("element_bytes", ctypes.c_uint64),
        ("rank", ctypes.c_uint64),
        # A count and a stride in elements for each axis, the fastest first.
        ("axes", ctypes.POINTER(ctypes.c_int64)),
        ("copy", ctypes.c_void_p),
        # Null, or a byte for each element: 1 if it is undefined.
        ("undefined", ctypes.c_void_p),
        # Why they are undefined. A read gives 0 if none is.
        ("cause", ctypes.c_uint64),
    )


@ctypes.CFUNCTYPE(ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _current_place() -> int:
    return ctypes.addressof(_encoded(frames.current()))


@functools.cache
def _encoded(place: frames.Place) -> ctypes.Array[ctypes.c_char]:
    """The stand-in knows a place by the address of this, so it is kept for good."""
    listed = [{"file": _text(file), "line": line, "column": 0, "function": name} for file, line, name in place]
    return ctypes.create_string_buffer(json.dumps(listed).encode())


def _text(words: str) -> str:
    """A path may hold bytes that are not UTF-8."""
    return words.encode(errors="replace").decode()


@functools.cache
def attach() -> None:
    """From now on, findings name Python's lines for what the host does."""
    _stand_in.warpcheckAttach(_current_place)
    atexit.register(_stand_in.warpcheckAttach, None)


def choose_gpu() -> None:
    """For a client whose libraries hold PTX for the newest GPUs. The first question settles which GPU there is."""
    _stand_in.cudaDeviceGetAttribute(ctypes.byref(ctypes.c_int()), COMPUTE_CAPABILITY_MAJOR, 0)


def no_verdict(message: str, advice: str = "") -> None:
    """Keeps the run from being clean. The program goes on."""
    _stand_in.warpcheckNoVerdict(_text(message).encode(), _text(advice).encode())


def refuse(message: str, advice: str = "") -> NoVerdict:
    """The same, with an error to raise. It stands even if the program catches that."""
    no_verdict(message, advice)
    return NoVerdict(f"warpcheck: {message}")


@functools.cache
def leave_out(what: str) -> None:
    """Has the verdict say that it does not cover this."""
    _stand_in.warpcheckLeaveOut(what.encode())


def describe_kernel(name: str, language: Language, parameters: Sequence[str]) -> None:
    """For the kernels of this name, mangled or not, that are loaded from now on. `parameters` are those of the PTX."""
    _stand_in.warpcheckDescribeKernel(
        json.dumps({"name": name, "language": language, "parameters": parameters}).encode()
    )


def release(address: int) -> None:
    """Frees memory as a pool does: unlike `cudaFree`, that orders the host after no work."""
    _stand_in.warpcheckRelease(ctypes.c_uint64(address))


def release_for(library: str) -> None:
    """Makes `cudaFree` do that where the loaded library with this file name calls it."""
    with open("/proc/self/maps", errors="replace") as maps:
        spans = [line.split()[0].split("-") for line in maps if line.rstrip().endswith("/" + library)]
    _stand_in.warpcheckReleaseFor(ctypes.c_uint64(int(spans[0][0], 16)), ctypes.c_uint64(int(spans[-1][1], 16)))


def read(operator: str, stream: int, operands: Sequence[Operand], computes: bool) -> Sequence[Operand]:
    """Fills the operands' copies, as work in `stream`, and returns them with their causes.

    An operator that `computes` is to blame for its undefined results. Any other only moves what was undefined already.
    """
    return _transfer(_stand_in.warpcheckRead, operator, stream, operands, ctypes.c_bool(computes))


def write(operator: str, stream: int, operands: Sequence[Operand]) -> None:
    _transfer(_stand_in.warpcheckWrite, operator, stream, operands)


def _transfer(call: Any, operator: str, stream: int, operands: Sequence[Operand], *more: object) -> Sequence[Operand]:
    array = (Operand * len(operands))(*operands)
    count = ctypes.c_size_t(len(operands))
    if operands and (status := call(operator.encode(), ctypes.c_uint64(stream), array, count, *more)):
        _stand_in.cudaGetErrorString.restype = ctypes.c_char_p
        raise RuntimeError(f"CUDA error: {_stand_in.cudaGetErrorString(status).decode()}")
    return list(array)


def begin_tests() -> None:
    """From now on, a kernel that cannot go on ends only its launch, and not the process."""
    _stand_in.warpcheckBeginTests()


def review() -> str:
    """Waits for the device, and returns the report of what has failed since the last call; empty if nothing has."""
    _stand_in.warpcheckReview.restype = ctypes.c_char_p
    return str(_stand_in.warpcheckReview().decode())
