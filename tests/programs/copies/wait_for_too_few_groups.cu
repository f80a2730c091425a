// expect: data-race
// arch: compute_80
// The wait leaves the latest group in flight, and the thread reads from it.
#include "../harness.h"
#include <cuda_pipeline_primitives.h>

__global__ void add_halves(const int *in, int *out) {
  __shared__ int low[32], high[32];
  int t = threadIdx.x;
  __pipeline_memcpy_async(&low[t], &in[t], sizeof(int));
  __pipeline_commit();
  __pipeline_memcpy_async(&high[t], &in[32 + t], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(1);
  __syncthreads();
  out[t] = low[t] + high[t];  // <- here
}

int main() {
  DeviceArray<int> in(std::vector<int>(64, 1)), out(32);
  add_halves<<<1, 32>>>(in.ptr, out.ptr);
  return verdict(out.read() == std::vector<int>(32, 2));
}
