// expect: data-race
// help: in 64 bits
#include "../harness.h"

// No fence mends this: the block with the largest value may store its index before one with a smaller value does.
__global__ void find_largest(const int *in, int *best, int *where) {
  int value = in[blockIdx.x];
  if (atomicMax(best, value) < value) *where = blockIdx.x;  // <- here
}

int main() {
  DeviceArray<int> in(table(4, [](int i) { return i + 1; })), best(1), where(1);
  find_largest<<<4, 1>>>(in.ptr, best.ptr, where.ptr);
  return verdict(where.read()[0] == 3);
}
