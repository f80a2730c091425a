// expect: invalid-mask
// Each half of the warp names lanes of the other half, which comes with another mask.
#include "../harness.h"

__global__ void vote(unsigned *out) {
  out[threadIdx.x] = __ballot_sync(threadIdx.x < 16 ? 0x00ffffffu : 0xffffff00u, 1);  // <- here
}

int main() {
  DeviceArray<unsigned> out(32);
  vote<<<1, 32>>>(out.ptr);
  return verdict(true);
}
