// expect: out-of-bounds
// prints: untouched
// Wild pointers, one of them into the host's own memory, which must stay as it is.
#include "../harness.h"
#include <cstdlib>

__global__ void scribble(int *host, int *wild) {
  host[threadIdx.x] = 1;  // <- here
  atomicAdd(wild, *wild);
}

int main() {
  static int untouched[32];
  scribble<<<1, 32>>>(untouched, (int *)0xfffffffffffffffc);
  scribble<<<1, 32>>>(nullptr, untouched);
  if (untouched[0] == 0) puts("untouched");
  return verdict(true);
}
