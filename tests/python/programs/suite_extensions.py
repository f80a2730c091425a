import pytest
import torch
from findings import finds
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>

__global__ void row_sums_kernel(const int *rows, int *sums, bool waits) {
  __shared__ volatile int part[32];
  part[threadIdx.x] = rows[blockIdx.x * 32 + threadIdx.x];
  if (waits) __syncwarp();
  int sum = 0;
  for (int i = 0; i < 32; i++) sum += part[i];  // <- sum
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;  // <- store
}

extern "C" void row_sums(const int *rows, int *sums, int count, bool waits) {
  row_sums_kernel<<<count, 32, 0, c10::cuda::getCurrentCUDAStream()>>>(rows, sums, waits);
}
"""


@pytest.fixture(scope="module")
def row_sums():
    """It is called through ctypes, since PyTorch's headers for tensors take half a minute to compile."""
    import ctypes

    library = ctypes.CDLL(load_inline("row_sums", [], SOURCE, is_python_module=False, no_implicit_headers=True))

    def run(waits, room=4):
        rows = torch.arange(128, dtype=torch.int32, device="cuda")
        sums = rows.new_empty(room)
        library.row_sums(ctypes.c_void_p(rows.data_ptr()), ctypes.c_void_p(sums.data_ptr()), 4, waits)
        return sums

    return run


def test_the_mended_kernel_is_clean(row_sums):
    with torch.cuda.stream(torch.cuda.Stream()):
        assert row_sums(waits=True).tolist() == [496, 1520, 2544, 3568]


def test_a_race_is_found_in_the_string(row_sums):
    with finds("lockstep-race", "shared `part`", at="sum"):
        row_sums(waits=False)


def test_one_element_past_a_tensor_is_found(row_sums):
    with finds("out-of-bounds", "write past the end of `sums`", at="store"):
        row_sums(waits=True, room=3)
