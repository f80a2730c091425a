// expect: inactive-lane-read
// The undefined value goes through shared memory, global memory, a copy and a second kernel before the host sees it.
#include "../harness.h"

__global__ void produce(int *scratch) {
  __shared__ int s[20];
  s[threadIdx.x] = __shfl_down_sync(FULL, (int)threadIdx.x, 1);  // <- here
  __syncthreads();
  scratch[threadIdx.x] = s[19 - threadIdx.x];
}

__global__ void consume(const int *scratch, int *out) { out[threadIdx.x] = scratch[threadIdx.x] + 1; }

int main() {
  DeviceArray<int> scratch(20), copy(20), out(20);
  produce<<<1, 20>>>(scratch.ptr);
  cudaMemcpy(copy.ptr, scratch.ptr, 20 * sizeof(int), cudaMemcpyDeviceToDevice);
  consume<<<1, 20>>>(copy.ptr, out.ptr);
  return verdict(out.read()[1] == 20);
}
