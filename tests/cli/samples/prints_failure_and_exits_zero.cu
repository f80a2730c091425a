// expect: schedule-dependent
// The test and the update are two steps, and the program reports a mismatch in words only.
#include "../../programs/harness.h"

__global__ void claim(int *owner, int *winners) {
  if (threadIdx.x % 32 == 0 && atomicAdd(owner, 0) == 0) {  // <- here
    atomicExch(owner, threadIdx.x + 1);                     // <- here
    atomicAdd(winners, 1);
  }
}

int main() {
  DeviceArray<int> owner(1), winners(1);
  claim<<<1, 64>>>(owner.ptr, winners.ptr);
  verdict(winners.read()[0] == 1);
}
