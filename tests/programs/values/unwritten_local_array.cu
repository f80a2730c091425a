// expect: uninitialized-read
// The loop that clears the counts stops one short.
#include "../harness.h"

__global__ void commonest(const int *in, int bins, int *out) {
  int counts[64];
  for (int bin = 0; bin < bins - 1; bin++) counts[bin] = 0;
  for (int i = 0; i < 8; i++) counts[in[i]]++;  // <- here
  if (counts[in[7]] > 4) atomicAdd(out, 1);     // <- here
}

int main() {
  DeviceArray<int> in(std::vector<int>(8, 9)), out(1);
  commonest<<<1, 32>>>(in.ptr, 10, out.ptr);
  return verdict(out.read()[0] == 32);
}
