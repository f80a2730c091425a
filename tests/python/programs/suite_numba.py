import os
from pathlib import Path

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
import pytest
from findings import finds
from numba import cuda, int32

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")


@cuda.jit(cache=True)
def warp_sum(values, total):
    part = cuda.shared.array(64, int32)
    lane = cuda.threadIdx.x
    part[lane] = values[lane]
    part[lane + 32] = 0
    cuda.syncwarp()
    step = cuda.blockDim.x // 2
    while step > 0:
        part[lane] += part[lane + step]  # <- sum
        step //= 2
    if lane == 0:
        total[0] = part[0]


@cuda.jit(device=True)
def put(array, index, value):
    array[index] = value  # <- put


@cuda.jit
def fill(scale, table, out):
    put(out, cuda.grid(1), scale * table[0, 0])


@cuda.jit
def accepted(out):
    out[cuda.grid(1) // 2] = cuda.grid(1) // 1  # warpcheck: allow(lockstep-race): either value will do


@cuda.jit
def largest(best):
    cuda.atomic.max(best, 0, np.float64(cuda.shfl_xor_sync(0xFFFFFFFF, cuda.grid(1), 1)))


def test_a_race_is_told_in_numbas_words():
    total = np.zeros(1, np.int32)
    with finds("lockstep-race", "shared `part`", "kernel `warp_sum`", "cuda.syncwarp()", at="sum"):
        warp_sum[1, 32](np.arange(32, dtype=np.int32), total)
    assert total[0] == 496
    assert not list(Path().rglob("*.nb?"))


def test_an_overrun_names_its_argument():
    with finds("out-of-bounds", "write past the end of `out`", at="put"):
        fill[1, 32](2, cuda.to_device(np.ones((2, 2))), cuda.device_array(31))


def test_a_comment_accepts_a_finding():
    accepted[1, 32](cuda.device_array(16, np.int64))


def test_atomics_and_shuffles_are_clean():
    best = np.zeros(1)
    largest[2, 64](best)
    assert best[0] == 127


def test_a_grid_can_synchronise():
    @cuda.jit
    def reverse(scratch, out):
        scratch[cuda.grid(1)] = cuda.grid(1)
        cuda.cg.this_grid().sync()
        out[cuda.grid(1)] = scratch[63 - cuda.grid(1)]

    out = np.zeros(64)
    reverse[2, 32](cuda.device_array(64), out)
    assert out.tolist() == list(range(63, -1, -1))


def test_a_kernel_can_call_cuda_cpp():
    source = cuda.CUSource('extern "C" __device__ int twice(int *result, int x) { *result = 2 * x; return 0; }')
    twice = cuda.declare_device("twice", int32(int32), link=source)

    @cuda.jit
    def doubled(values):
        values[0] = twice(values[0])

    values = np.int32([21])
    doubled[1, 1](values)
    assert values[0] == 42
