// Kernels whose PTX says little of their types. The last has a race, so that the terminal shows a value too.
#include <cuda_bf16.h>

__global__ void large(unsigned *out) {
  unsigned value = 3000000000u + threadIdx.x;
  out[threadIdx.x] = __shfl_xor_sync(0xffffffff, value, 1);
}

__global__ void wide(double *out) {
  double value = threadIdx.x + 0.125;
  out[threadIdx.x] = __shfl_xor_sync(0xffffffff, value, 1);
}

__global__ void narrow(__nv_bfloat16 *out) {
  __shared__ __nv_bfloat16 slot[32];
  int t = threadIdx.x;
  slot[t] = __float2bfloat16(-0.25f);
  __syncwarp();
  slot[t] = __float2bfloat16(t + 0.5f);
  out[t] = slot[t ^ 1];
}

int main() {
  void *out;
  cudaMalloc(&out, 32 * sizeof(double));
  large<<<1, 32>>>((unsigned *)out);
  wide<<<1, 32>>>((double *)out);
  narrow<<<1, 32>>>((__nv_bfloat16 *)out);
  return cudaFree(out);
}
