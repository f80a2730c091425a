// expect: deadlock
// The whole block loops through barriers while one thread polls a flag that stays down.
#include "../harness.h"

__global__ void wait_for(int *flag) {
  while (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(flag, 0) != 0)) {}  // <- here
}

int main() {
  DeviceArray<int> flag(1);
  wait_for<<<1, 96>>>(flag.ptr);
  return verdict(true);
}
