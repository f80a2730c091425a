"""cuda-bindings, which CuPy, Numba and cuda.core call CUDA through.

It holds a static runtime with no symbols, which the stand-in cannot redirect. But its modules reach that only through
a table of Cython's, whose entries are pointed at the stand-in here before any of them has read it.
"""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from warpcheck.clients.patching import adapt

# The module has had both names.
RUNTIME_MODULES = ("cuda.bindings._internal.runtime", "cuda.bindings._bindings.cyruntime")
# The headers of CUDA 12 give these another name.
SECOND_VERSIONS = {"cudaGetDeviceProperties", "cudaStreamGetCaptureInfo"}


def install() -> None:
    for module in RUNTIME_MODULES:
        adapt(module, _redirect)


def _redirect(module: Any) -> None:
    major = sys.modules["cuda.bindings"].__version__.partition(".")[0]
    runtime = ctypes.CDLL(f"libcudart.so.{major}")
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    is_per_thread = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0"
    suffixes = ["_ptsz", "_ptds", ""] if is_per_thread else [""]
    for key, capsule in module.__pyx_capi__.items():
        name = key.removeprefix("_")
        name += "_v2" if major == "12" and name in SECOND_VERSIONS else ""
        functions = [getattr(runtime, name + suffix) for suffix in suffixes if hasattr(runtime, name + suffix)]
        if name.startswith("cuda") and functions:
            set_pointer(capsule, ctypes.cast(functions[0], ctypes.c_void_p))
