// expect: misaligned
#include "../harness.h"

__global__ void copy(const int *in, int4 *out, int skip) {
  *out = *(const int4 *)(in + skip);  // <- here
}

int main() {
  DeviceArray<int> in(8);
  DeviceArray<int4> out(1);
  copy<<<1, 1>>>(in.ptr, out.ptr, 1);
  return verdict(true);
}
