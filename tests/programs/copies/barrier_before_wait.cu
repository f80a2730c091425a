// expect: data-race
// arch: compute_80
// Each thread waits for its own copy only after the barrier, so nothing orders another thread's.
#include "../harness.h"
#include <cuda_pipeline_primitives.h>

__global__ void from_first_warp(const int *in, int *out) {
  __shared__ int tile[64];
  int t = threadIdx.x;
  __pipeline_memcpy_async(&tile[t], &in[t], sizeof(int));
  __pipeline_commit();
  __syncthreads();
  __pipeline_wait_prior(0);
  out[t] = tile[t % 32];  // <- here
}

int main() {
  DeviceArray<int> in(std::vector<int>(64, 1)), out(64);
  from_first_warp<<<1, 64>>>(in.ptr, out.ptr);
  return verdict(out.read() == std::vector<int>(64, 1));
}
