// expect: stream-race
// also: witness
// The event is recorded, but the second stream never waits for it.
#include "../harness.h"

__global__ void produce(int *x) { x[threadIdx.x] = threadIdx.x; }                       // <- here
__global__ void consume(const int *x, int *y) { y[threadIdx.x] = x[threadIdx.x] + 1; }  // <- here

int main() {
  DeviceArray<int> x(64), y(64);
  cudaStream_t a, b;
  cudaEvent_t done;
  cudaStreamCreate(&a), cudaStreamCreate(&b), cudaEventCreate(&done);
  produce<<<1, 64, 0, a>>>(x.ptr);
  cudaEventRecord(done, a);
  consume<<<1, 64, 0, b>>>(x.ptr, y.ptr);
  cudaDeviceSynchronize();
  return verdict(y.read()[63] == 64);
}
