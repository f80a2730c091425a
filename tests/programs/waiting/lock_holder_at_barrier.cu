// expect: deadlock
// The thread that holds the lock waits at a barrier for those that want it.
#include "../harness.h"

__global__ void stuck(int *lock) {
  while (atomicCAS(lock, 0, 1) != 0) {}  // <- here
  __syncthreads();                       // <- here
  atomicExch(lock, 0);
}

int main() {
  DeviceArray<int> lock(1);
  stuck<<<1, 64>>>(lock.ptr);
  return verdict(true);
}
