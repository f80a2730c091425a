// expect: deadlock
// Each block takes its own lock first. That ends well unless both start together.
#include "../harness.h"

__global__ void transfer(int *locks, int *done) {
  int own = blockIdx.x, other = 1 - own;
  while (atomicCAS(&locks[own], 0, 1) != 0) {}
  while (atomicCAS(&locks[other], 0, 1) != 0) {}  // <- here
  atomicAdd(done, 1);
  atomicExch(&locks[other], 0);
  atomicExch(&locks[own], 0);
}

int main() {
  DeviceArray<int> locks(2), done(1);
  transfer<<<2, 1>>>(locks.ptr, done.ptr);
  return verdict(done.read()[0] == 2);
}
