// expect: out-of-bounds
// On a GPU the index lands in the other array.
#include "../harness.h"

__global__ void spill(int *out, int by) {
  __shared__ int first[32], second[32];
  second[threadIdx.x] = 1;
  __syncthreads();
  first[threadIdx.x + by] = 2;  // <- here
  __syncthreads();
  out[threadIdx.x] = first[31 - threadIdx.x] + second[31 - threadIdx.x];
}

int main() {
  DeviceArray<int> out(32);
  spill<<<1, 32>>>(out.ptr, 1);
  return verdict(true);
}
