// expect: clean
// The host picks the kernel by the device's generation, and the newer kernel has a body only for that generation.
#include "../../programs/harness.h"

__global__ void sum_new(int *out) {
#if __CUDA_ARCH__ >= 800
  *out = __reduce_add_sync(FULL, 1);
#endif
}
__global__ void sum_old(int *out) { atomicAdd(out, 1); }

int main() {
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, 0);
  DeviceArray<int> out(1);
  (p.major >= 8 ? sum_new : sum_old)<<<1, 32>>>(out.ptr);
  return verdict(out.read()[0] == 32);
}
