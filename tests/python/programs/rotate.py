"""Each lane reads what the next one stored."""

import sys

import cupy as cp

SOURCE = r"""
extern "C" __global__ void rotate(int *out, int waits) {
  __shared__ volatile int slot[32];
  int lane = threadIdx.x;
  slot[lane] = lane + 1;
  if (waits) __syncwarp();
  out[lane] = slot[(lane + 1) % 32];
}
"""
rotate = cp.RawKernel(SOURCE, "rotate")


def is_right(waits=0):
    out = cp.empty(32, cp.int32)
    rotate((1,), (32,), (out, cp.int32(waits)))
    return out.tolist() == [(lane + 1) % 32 + 1 for lane in range(32)]


if __name__ == "__main__":
    has_passed = is_right()
    print("PASS" if has_passed else "FAIL")
    sys.exit(not has_passed)
