// expect: deadlock
// arch: compute_80
// The barrier counts a warp that has left. Its wait reads the clock, to decide how long to sleep.
#include "../harness.h"
#include <cuda/barrier>

#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void meet(int *out, int n) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x >= n) return;
  barrier.arrive_and_wait();  // <- here
  out[threadIdx.x] = 1;
}

int main() {
  DeviceArray<int> out(32);
  meet<<<1, 64>>>(out.ptr, 32);
  return verdict(out.read()[0] == 1);
}
