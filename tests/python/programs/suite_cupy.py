import textwrap
from pathlib import Path

import cupy as cp
import numpy as np
import pytest
from cupyx.profiler import benchmark
from findings import finds

from warpcheck import device

SOURCE = r"""
    extern "C" __global__ void twice(const {kind} *values, {kind} *out) {{
      int i = threadIdx.x;
      {kind} value = values[i];  // <- load
      out[i] = 2 * value;  // <- store
    }}
"""
twice = cp.RawKernel(textwrap.dedent(SOURCE).format(kind="float"), "twice")


@pytest.mark.parametrize("has_own_pool", [False, True])
def test_no_pool_hides_an_overrun(has_own_pool):
    allocator = cp.cuda.MemoryPool().malloc if has_own_pool else cp.cuda.get_allocator()
    with cp.cuda.using_allocator(allocator), finds("out-of-bounds", "write past the end of `out`", at="store"):
        twice((1,), (32,), (cp.ones(32, "f"), cp.empty(31, "f")))


def test_empty_is_unwritten_even_where_an_array_was():
    cp.ones(32, "f")
    out = cp.empty(32, "f")
    with finds("uninitialized-read", "`values`", at="load"):
        twice((1,), (32,), (cp.empty(32, "f"), out))
        out.get()


def test_freeing_hides_no_race_between_streams():
    values, out = cp.ones(32, "f"), cp.zeros(32, "f")
    cp.cuda.Device().synchronize()
    with finds("stream-race", at="late"):
        with cp.cuda.Stream(non_blocking=True):
            twice((1,), (32,), (values, out))
        cp.empty(1)
        twice((1,), (32,), (out, values))  # <- late


def test_an_elementwise_operation_is_found_in_its_string():
    operation = "y = x[i + 1]"  # <- shift
    with finds("out-of-bounds", "`x`", at="shift"):
        cp.ElementwiseKernel("raw float32 x", "float32 y", operation, "shift")(cp.ones(8, "f"), cp.empty(8, "f"))


def test_a_kernel_that_is_read_from_a_file_is_found_there():
    module = cp.RawModule(code=Path("clear.cu").read_text(), name_expressions=["clear<int>"])
    module.get_function("clear<int>")((1,), (4,), (cp.empty(3, "i"),))
    assert "--> clear.cu:3:" in device.review()


def test_cupys_own_kernels_are_clean():
    host = (np.arange(1200, dtype=np.int32) * 7919 % 1009).reshape(12, 100)
    data = cp.asarray(host)
    for compute in [lambda it: it * 3 + 1, lambda it: it.sum(axis=0), lambda it: it.argmax(), lambda it: it.cumsum()]:
        np.testing.assert_array_equal(compute(data).get(), compute(host))


def test_a_mask_selects_with_no_error():
    assert (cp.arange(600) % 250 == 0).nonzero()[0].tolist() == [0, 250, 500]


def test_a_generator_is_seeded_quickly():
    assert abs(cp.random.default_rng(1).random(2000).get().mean() - 0.5) < 0.05


def test_a_benchmark_runs_once():
    calls = []
    benchmark(lambda: calls.append(1))
    assert calls == [1]
