// expect: lockstep-race
// Lanes write a count with their own tag, and read it back to see who won.
#include "../harness.h"

__global__ void histogram(const int *in, unsigned *out) {
  __shared__ volatile unsigned bins[32];
  bins[threadIdx.x] = 0;
  __syncwarp();
  unsigned count, bin = in[threadIdx.x];
  do {
    count = threadIdx.x << 27 | ((bins[bin] & 0x7ffffff) + 1);  // <- here
    bins[bin] = count;                                          // <- here
  } while (bins[bin] != count);                                 // <- here
  __syncwarp();
  out[threadIdx.x] = bins[threadIdx.x] & 0x7ffffff;
}

int main() {
  DeviceArray<int> in(table(32, [](int i) { return i % 4; }));
  DeviceArray<unsigned> out(32);
  histogram<<<1, 32>>>(in.ptr, out.ptr);
  return verdict(out.read()[0] == 8);
}
