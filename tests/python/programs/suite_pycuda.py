import numpy as np
import pycuda.autoinit  # noqa: F401
from findings import finds
from pycuda import driver, tools
from pycuda.compiler import SourceModule

swap = SourceModule(r"""
__global__ void swap_halves(int *out, int waits) {
  __shared__ int slot[64];
  int t = threadIdx.x;
  slot[t] = t;
  if (waits) __syncthreads();
  out[t] = slot[t ^ 32];  // <- swap
}
""").get_function("swap_halves")


def test_the_mended_kernel_is_clean():
    out = np.zeros(64, np.int32)
    swap(driver.Out(out), np.int32(1), block=(64, 1, 1))
    assert out.tolist() == [t ^ 32 for t in range(64)]


def test_a_race_is_found_in_the_string():
    with finds("data-race", "__syncthreads()", at="swap"):
        swap(driver.mem_alloc(256), np.int32(0), block=(64, 1, 1))


def test_a_pool_hides_no_overrun():
    with finds("out-of-bounds", "`out`", at="swap"):
        swap(tools.DeviceMemoryPool().allocate(252), np.int32(1), block=(64, 1, 1))
