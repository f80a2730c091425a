// expect: clean
// Volatile is enough for a flag, even between lanes of one warp; the fences order the message.
#include "../harness.h"

__global__ void hand_over(int *out) {
  __shared__ volatile int ready;
  __shared__ int message;
  if (threadIdx.x == 0) ready = 0;
  __syncwarp();
  if (threadIdx.x == 31) {
    message = 42;
    __threadfence_block();
    ready = 1;
  } else {
    while (!ready) __nanosleep(20);
    __threadfence_block();
    out[threadIdx.x] = message;
  }
}

int main() {
  DeviceArray<int> out(31);
  hand_over<<<1, 32>>>(out.ptr);
  return verdict(out.read() == std::vector<int>(31, 42));
}
