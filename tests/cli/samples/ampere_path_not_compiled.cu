// expect: data-race
// The host picks the kernel by the device's generation. The one for 8.0 and later lacks a barrier.
#include "../../programs/harness.h"

__global__ void reverse_new(int *x) {
#if __CUDA_ARCH__ >= 800
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];       // <- here
  x[threadIdx.x] = tile[63 - threadIdx.x];  // <- here
#endif
}
__global__ void reverse_old(int *x) {
  int v = x[63 - threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = v;
}

int main() {
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, 0);
  DeviceArray<int> x(table(64, [](int i) { return i; }));
  for (int twice = 0; twice < 2; twice++) (p.major >= 8 ? reverse_new : reverse_old)<<<1, 64>>>(x.ptr);
  return verdict(x.read()[3] == 3);
}
