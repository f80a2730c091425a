// expect: uninitialized-read
// Nobody clears the totals, and they pass through a copy on their way to the host.
#include "../harness.h"

__global__ void accumulate(int *totals) {
  totals[threadIdx.x] += threadIdx.x;  // <- here
}

int main() {
  int *totals;
  cudaMalloc(&totals, 32 * sizeof(int));
  cudaMemset(totals, 0, 32);
  DeviceArray<int> copy(32);
  accumulate<<<1, 32>>>(totals);
  cudaMemcpy(copy.ptr, totals, 32 * sizeof(int), cudaMemcpyDeviceToDevice);
  return verdict(copy.read()[31] == 31);
}
