// Races that a `__syncwarp` would only hide. Each is named for what it needs.
#include <cuda_pipeline.h>

__global__ void __launch_bounds__(128) barrier(const int *in, int *out) {
  __shared__ volatile int s[128];
  s[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] = s[(threadIdx.x + 1) % 128];
}

__global__ void other_buffer(int *data) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = data[i + 1];
}

__global__ void atomic(int *out) {
  __shared__ volatile int bins[64];
  int old = bins[threadIdx.x / 4];
  bins[threadIdx.x / 4] = old + 1;
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x / 4];
}

__global__ void wait(const int *in, int *out) {
  __shared__ int s[256];
  __pipeline_memcpy_async(&s[threadIdx.x], &in[threadIdx.x], 4);
  __pipeline_commit();
  __syncthreads();
  out[threadIdx.x] = s[threadIdx.x ^ 1];
}

__global__ void nothing(const int *in, int *out) {
  __shared__ int s[2][256];
  for (int stage = 0; stage < 2; stage++) {
    __pipeline_memcpy_async(&s[stage][threadIdx.x], &in[256 * stage + threadIdx.x], 4);
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  __syncthreads();
  out[threadIdx.x] = s[0][threadIdx.x ^ 1];
  __pipeline_wait_prior(0);
}
