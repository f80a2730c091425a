// expect: lockstep-race | data-race
// The plain read is followed by a compare-and-swap, which does not check it.
#include "../harness.h"

__global__ void claim(int *slot, int *out) {
  int seen = *slot;                             // <- here
  atomicCAS(slot, seen + threadIdx.x, 1 + threadIdx.x);  // <- here
  out[threadIdx.x] = seen;
}

int main() {
  DeviceArray<int> slot(1), out(32);
  claim<<<1, 32>>>(slot.ptr, out.ptr);
  return verdict(out.read()[5] == 0);
}
