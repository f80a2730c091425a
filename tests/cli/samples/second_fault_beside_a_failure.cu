// expect: schedule-dependent
// Two faults in one program. The first makes its check fail under every schedule, which must not excuse the second.
#include "../../programs/harness.h"
// __syncwarp does not reach other warps.

__global__ void reverse(int *data) {
  __shared__ int s[128];
  s[threadIdx.x] = data[threadIdx.x];
  __syncwarp();
  data[threadIdx.x] = s[127 - threadIdx.x];
}

int test0() {
  DeviceArray<int> data(table(128, [](int i) { return i + 1; }));
  reverse<<<1, 128>>>(data.ptr);
  return verdict(data.read() == table(128, [](int i) { return 128 - i; }));
}

// Every access is atomic, so there is no data race; the test and the update are still two steps.

__global__ void claim(int *owner, int *winners) {
  if (threadIdx.x % 32 == 0 && atomicAdd(owner, 0) == 0) {
    atomicExch(owner, threadIdx.x + 1);
    atomicAdd(winners, 1);
  }
}

int test1() {
  DeviceArray<int> owner(1), winners(1);
  claim<<<1, 64>>>(owner.ptr, winners.ptr);
  return verdict(winners.read()[0] == 1);
}

int main() {
  int bad = 0;
  bad |= test0();
  bad |= test1();
  return bad;
}
