"""Triton: its PTX goes to the driver in place of ptxas's output, and benchmarks run once."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from warpcheck import device
from warpcheck.clients.patching import adapt, around, replace
from warpcheck.executable import builds

# What a benchmark reports. It is the same for all, so the autotuner takes the first configuration in every run.
MILLISECONDS = 1.0
INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
LOCATION = re.compile(r"^[ \t]*\.loc\b.*$", re.MULTILINE)


def install() -> None:
    for variable in ("TRITON_INTERPRET", "TRITON_DISABLE_LINE_INFO", "TRITON_CACHE_MANAGER"):
        os.environ.pop(variable, None)
    adapt("triton", _adapt_compiler)
    adapt("triton", _adapt_benchmarks)


def _adapt_compiler(triton: Any) -> None:
    triton.knobs.cache.dir = builds("triton")
    # A value that is set wins over the variables, which a conftest.py often sets where it finds no GPU.
    triton.knobs.runtime.interpret = False
    triton.knobs.compilation.disable_line_info = False
    backend = triton.backends.backends["nvidia"].compiler
    replace(backend, "make_cubin", lambda _, ptx, *__: _with_true_lines(ptx).encode())

    # Should the program choose another cache, no run on a GPU will take our entries for its own.
    @around(backend, "hash")
    def _(original: Callable[..., str], self: Any) -> str:
        return original(self) + "-warpcheck"

    # Triton shares an entry between copies of a kernel, although the PTX names the file.
    @around(triton.compiler.ASTSource, "hash")
    def _(original: Callable[..., str], self: Any) -> str:
        return f"{original(self)}-{self.fn.fn.__code__.co_filename!a}"

    @around(triton.compiler.CompiledKernel, "_init_handles")
    def _(original: Callable[..., None], self: Any) -> None:
        if self.module is None:
            device.describe_kernel(self.name, "triton", _parameter_names(self.asm.get("ttgir", "")))
        original(self)


def _with_true_lines(ptx: str) -> str:
    """LLVM places each further line of a block of inline assembly, as Triton's loads are, one line lower."""
    return INLINE_ASSEMBLY.sub(lambda block: LOCATION.sub("", block[0]), ptx)


def _parameter_names(ttgir: str) -> list[str]:
    """By this stage constants are gone and tuples are flat, as in the PTX."""
    header = re.search(r"tt\.func public .*", ttgir)
    return re.findall(r"%([\w.]+): ", header[0]) if header else []


def _adapt_benchmarks(triton: Any) -> None:
    for name in [name for name in vars(triton.testing) if name.startswith("do_bench")]:
        replace(triton.testing, name, run_once)


def run_once(
    fn: Callable[[], object],
    *_: object,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **__: object,
) -> float | list[float]:
    """Stands in for `do_bench`."""
    import triton

    fn()
    triton.runtime.driver.active.get_device_interface().synchronize()
    if quantiles is not None and len(quantiles) != 1:
        return [MILLISECONDS] * len(quantiles)
    return [MILLISECONDS] if quantiles is None and return_mode == "all" else MILLISECONDS
