"""PyCUDA: nvcc writes PTX in place of a cubin, and a pool gives each array an allocation of its own size."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from warpcheck import kernel_strings
from warpcheck.clients.patching import adapt, around, replace
from warpcheck.executable import builds, nvcc


def install() -> None:
    os.environ["PYCUDA_CACHE_DIR"] = builds("pycuda")
    adapt("pycuda.compiler", _adapt_compiler)
    adapt("pycuda._driver", _adapt_pools)


def _adapt_compiler(compiler: Any) -> None:
    @around(compiler, "compile_plain")
    def _(original: Callable[..., bytes], source: object, options: list[str], keep: bool, *_: object) -> bytes:
        return original(kernel_strings.prepare(str(source)), options, keep, nvcc(), builds("pycuda"), "ptx")


def _adapt_pools(driver: Any) -> None:
    class DeviceMemoryPool(driver.DeviceMemoryPool):  # type: ignore[misc]
        def allocate(self, size: int) -> Any:
            return driver.mem_alloc(max(size, 1))

    replace(driver, "DeviceMemoryPool", DeviceMemoryPool)
