// expect: data-race
// An atomic of block scope on a counter that all blocks share.
#include "../harness.h"

__global__ void count(int *total) {
  atomicAdd_block(total, 1);  // <- here
}

int main() {
  DeviceArray<int> total(1);
  count<<<2, 32>>>(total.ptr);
  return verdict(total.read()[0] == 64);
}
