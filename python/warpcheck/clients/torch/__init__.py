"""PyTorch. Its wheels hold no PTX, so its own `operators` run on its CPU kernels.

Kernels of `extensions`, of Triton and of `torch.compile` run on the device, and are checked.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from warpcheck import device, frames
from warpcheck.clients.patching import adapt, around, replace, unserved
from warpcheck.clients.torch import extensions
from warpcheck.executable import builds

VARIABLES = {
    # The caching allocator hides overruns, and hands out memory that has been written.
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    # Some operators have kernels in Python, which would take the place of ours.
    "TORCH_DISABLE_NATIVE_JIT": "1",
    # These make `torch.compile` build and load its kernels in this process, and through Triton.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
    "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE": "0",
}
# These choose another allocator, or ask for GPUs past the driver.
UNSET = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NVML_BASED_CUDA_CHECK")


def install() -> None:
    os.environ.update(VARIABLES, TORCHINDUCTOR_CACHE_DIR=builds("inductor"))
    for variable in UNSET:
        os.environ.pop(variable, None)
    device.choose_gpu()
    adapt("torch", _adapt)


def _adapt(torch: Any) -> None:
    if torch.version.cuda is None:
        _refuse_to_skip(torch)
        return
    device.release_for("libc10_cuda.so")
    _keep_cudnn_off(torch)
    # NVML would count the machine's real GPUs.
    replace(torch.cuda, "_device_count_nvml", lambda: -1)
    replace(torch.cuda.CUDAGraph, "capture_begin", _refuse_capture)
    adapt("torch.autograd.profiler", lambda module: replace(module, "_prepare_profiler", _refuse_profiler))
    torch.cuda._lazy_call(lambda: adapt("torch", _register_operators))
    adapt("torch.utils.cpp_extension", extensions.adapt)
    adapt("torch._inductor.runtime.benchmarking", _adapt_benchmarks)


def _keep_cudnn_off(torch: Any) -> None:
    """Its operators have no CPU kernels, and many programs turn it on by name."""
    torch.backends.cudnn.enabled = False
    replace(torch._C, "_set_cudnn_enabled", lambda _: None)
    replace(vars(type(torch.backends.cudnn))["enabled"], "setter", lambda _: None)


def _register_operators(_: object) -> None:
    from warpcheck.clients.torch import operators

    operators.register()


def _refuse_to_skip(torch: Any) -> None:
    """A build for the CPU may serve as a reference. But a program that asks it for a GPU would go on without one."""

    @around(torch.cuda, "is_available")
    def _(original: Callable[[], bool]) -> bool:
        if frames.is_users(sys._getframe(2).f_code.co_filename):
            unserved("torch", "it is built without CUDA, so the program finds no GPU")
        return original()


def _refuse_capture(*_: object, **__: object) -> None:
    raise device.refuse(
        "the program captures a `torch.cuda.CUDAGraph`, in which PyTorch's operators cannot run on the CPU",
        "leave out the tests that do, to check the rest",
    )


def _refuse_profiler(*_: object, **__: object) -> None:
    raise device.refuse(
        "the program starts PyTorch's profiler, which needs NVIDIA's own driver",
        "leave the profiler off while you check the program",
    )


def _adapt_benchmarks(benchmarking: Any) -> None:
    from warpcheck.clients.triton import run_once

    for name in ("benchmark_gpu", "benchmark_gpu_with_cuda_graph"):
        replace(type(benchmarking.benchmarker), name, lambda _, function, *__, **options: run_once(function, **options))
