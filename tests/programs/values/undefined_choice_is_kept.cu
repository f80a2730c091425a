// expect: uninitialized-read
// The arm that stores is never taken, but an undefined value decided that, so the variable is undefined too.
#include "../harness.h"

__global__ void flag_large(int *out) {
  __shared__ int values[33];
  values[threadIdx.x] = 1;
  __syncwarp();
  int flags[2] = {0, 0};
  if (values[threadIdx.x + 1] == 123456) flags[1] = 1;  // <- here
  int one = 1;
  out[threadIdx.x] = flags[1] + one;
}

int main() {
  DeviceArray<int> out(32);
  flag_large<<<1, 32>>>(out.ptr);
  out.read();
  return verdict(true);
}
