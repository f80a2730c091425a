// expect: schedule-dependent
// also: witness
// A smaller value can overwrite a larger one that came between the test and the exchange.
#include "../harness.h"

__global__ void maximum(const int *in, int *best) {
  int own = in[blockIdx.x];
  if (atomicOr(best, 0) < own) atomicExch(best, own);  // <- here
}

int main() {
  DeviceArray<int> in(table(40, [](int i) { return i * 7 % 40 + 1; })), best(1);
  maximum<<<40, 1>>>(in.ptr, best.ptr);
  return verdict(best.read()[0] == 40);
}
