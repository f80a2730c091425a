"""numba-cuda: line tables for every kernel, and the names that its author gave to arguments and shared arrays."""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from warpcheck import device
from warpcheck.clients.patching import adapt, around, replace, unserved

DEBUG_FLAG = '!"Debug Info Version"'


def install() -> None:
    os.environ.pop("NUMBA_ENABLE_CUDASIM", None)
    adapt("numba.cuda", _adapt)


def _adapt(cuda: Any) -> None:
    if getattr(cuda, "implementation", "") != "NVIDIA":
        unserved("numba", "its built-in CUDA target is in use; install `numba-cuda`")
        return
    if cuda.config.ENABLE_CUDASIM:
        device.no_verdict("Numba's simulator runs the kernels, unchecked", "leave `ENABLE_CUDASIM` off")
        return
    dispatcher = importlib.import_module("numba.cuda.dispatcher")
    # `cache=True` would leave our PTX beside the user's source.
    replace(dispatcher.CUDADispatcher, "enable_caching", lambda _: None)

    @around(dispatcher, "compile_cuda")
    def _(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs | {"lineinfo": kwargs.get("lineinfo") or not kwargs.get("debug")})

    @around(dispatcher._Kernel, "bind")
    def _(original: Callable[..., None], self: Any) -> None:
        device.describe_kernel(self.entry_name, "numba", _parameter_names(self))
        original(self)

    # With link-time optimisation, nvJitLink gives no PTX for a kernel that synchronises its grid.
    @around(importlib.import_module("numba.cuda.codegen").CUDACodeLibrary, "get_cubin")
    def _(original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.needs_cudadevrt:
            replace(self, "_lto", False)
        return original(self, *args, **kwargs)

    # Line tables of Numba's and of NVRTC's can be linked only if they agree on how this flag is merged.
    @around(importlib.import_module("numba.cuda.cudadrv.nvvm"), "compile_ir")
    def _(original: Callable[..., bytes], modules: str | list[str], **options: Any) -> bytes:
        texts = [modules] if isinstance(modules, str) else modules
        return original([text.replace(f"i32 2, {DEBUG_FLAG}", f"i32 1, {DEBUG_FLAG}") for text in texts], **options)

    @around(importlib.import_module("numba.cuda.cudaimpl"), "_get_unique_smem_id")
    def _(original: Callable[[str], str], prefix: str) -> str:
        unique = original(prefix)
        name = _variable_being_assigned()
        # As C++ would mangle `unique::name`, of which findings show the last part.
        return f"_ZN{len(unique)}{unique}{len(name)}{name}E" if name else unique


def _parameter_names(kernel: Any) -> list[str]:
    """An array is many parameters in PTX. A kernel that was unpickled has no function to take names from."""
    if not hasattr(kernel, "py_func"):
        return []
    arguments = zip(inspect.signature(kernel.py_func).parameters, kernel.argument_types)
    return [name for name, kind in arguments for _ in kernel.target_context.get_arg_packer([kind]).argument_types]


def _variable_being_assigned() -> str | None:
    """Numba is lowering `name = cuda.shared.array(...)`, but tells that call nothing of the statement."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "lower_assign":
        frame = frame.f_back
    name = re.fullmatch(r"([A-Za-z_]\w*)(\.\d+)*", frame.f_locals["inst"].target.name, re.ASCII) if frame else None
    return name[1] if name else None
