// expect: data-race
// The buffer comes in as a const argument, and is written through a pointer found in memory.
#include "../harness.h"

__global__ void shift(const int *in, int **outs) {
  int v = in[blockIdx.x + 1];  // <- here
  outs[0][blockIdx.x] = v;     // <- here
}

int main() {
  DeviceArray<int> data(table(5, [](int i) { return i; }));
  DeviceArray<int *> outs(std::vector<int *>{data.ptr});
  shift<<<4, 1>>>(data.ptr, outs.ptr);
  return verdict(data.read()[0] == 1);
}
