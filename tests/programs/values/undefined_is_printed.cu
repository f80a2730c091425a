// expect: inactive-lane-read
#include "../harness.h"

__global__ void show() {
  if (threadIdx.x < 16) {
    float v = __shfl_sync(0xffff, 1.5f, 20);  // <- here
    if (threadIdx.x == 0) printf("%f\n", v);
  }
}

int main() {
  show<<<1, 32>>>();
  return verdict(true);
}
