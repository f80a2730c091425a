// expect: invalid-mask
// The width does not count the lanes that take part.
#include "../harness.h"

__global__ void next(int *out) {
  out[threadIdx.x] = __shfl_down_sync(0xfff, (int)threadIdx.x, 1, 12);  // <- here
}

int main() {
  DeviceArray<int> out(12);
  next<<<1, 12>>>(out.ptr);
  return verdict(true);
}
