// expect: out-of-bounds
#include "../harness.h"

__global__ void fill(int *out) {
  out[threadIdx.x] = 1;  // <- here
}

int main() {
  int *gone;
  cudaMalloc(&gone, 128);
  cudaFree(gone);
  DeviceArray<int> successor(32);
  fill<<<1, 32>>>(gone);
  return verdict(true);
}
