"""CuPy: each array gets an allocation of its own size, and findings point into the user's kernel strings."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

from warpcheck import device, kernel_strings
from warpcheck.clients.patching import adapt, around, replace
from warpcheck.executable import builds, nvcc

# By default a generator seeds a state for each thread that the GPU can hold, so its numbers differ between GPUs anyway.
RANDOM_STATES = 256


def install() -> None:
    os.environ["CUPY_CACHE_DIR"] = builds("cupy")
    # CuPy's plain kernels do the same as CUB's, which it holds only as tens of megabytes of PTX for the newest GPUs.
    os.environ["CUPY_ACCELERATORS"] = ""
    device.choose_gpu()
    adapt("cupy", _adapt_compiler)
    adapt("cupy", _adapt_pools)
    adapt("cupy", _adapt_generators)
    adapt("cupyx.profiler._time", _adapt_benchmark)


def _adapt_compiler(cupy: Any) -> None:
    compiler = importlib.import_module("cupy.cuda.compiler")

    @around(compiler, "_compile_with_cache_cuda")
    def _(original: Callable[..., Any], source: str, *args: Any, **kwargs: Any) -> Any:
        return original(kernel_strings.prepare(source), *args, **kwargs)

    replace(cupy.cuda, "get_nvcc_path", nvcc)

    @around(compiler, "compile_using_nvcc")
    def _(original: Callable[..., bytes], *args: Any, **kwargs: Any) -> bytes:
        return original(*args[:4], **kwargs | {"code_type": "ptx", "separate_compilation": False})


def _adapt_pools(cupy: Any) -> None:
    exact = cupy.cuda.PythonFunctionAllocator(
        lambda size, _: cupy.cuda.runtime.malloc(size),
        lambda address, _, release=device.release: release(address),
    )

    class MemoryPool(cupy.cuda.MemoryPool):  # type: ignore[misc]
        """It neither rounds sizes up nor hands out memory again."""

        def __init__(self, allocator: Callable[[int], Any] | None = None) -> None:
            super().__init__(allocator)
            self.malloc = allocator or exact.malloc

    replace(cupy.cuda, "MemoryPool", MemoryPool)
    replace(cupy, "_default_memory_pool", MemoryPool())
    cupy.cuda.set_allocator(exact.malloc)


def _adapt_generators(cupy: Any) -> None:
    def smaller(generator: Any) -> type:
        def __init__(self: Any, seed: Any = None, *, size: int = -1) -> None:
            generator.__init__(self, seed, size=RANDOM_STATES if size < 0 else size)

        return type(generator.__name__, (generator,), {"__init__": __init__, "__module__": "cupy.random"})

    for name in ("XORWOW", "MRG32k3a", "Philox4x3210"):
        replace(cupy.random, name, smaller(getattr(cupy.random, name)))


def _adapt_benchmark(module: Any) -> None:
    @around(module, "_repeat")
    def _(
        original: Callable[..., Any], func: Any, args: Any, kwargs: Any, _: int, name: str, __: int, *rest: Any
    ) -> Any:
        return original(func, args, kwargs, 1, name, 0, *rest)
