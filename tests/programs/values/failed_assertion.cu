// expect: assertion
#include "../harness.h"
#include <cassert>

__global__ void bounded(int n) {
  assert(threadIdx.x < n);  // <- here
}

int main() {
  bounded<<<1, 32>>>(30);
  return verdict(true);
}
