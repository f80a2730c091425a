// expect: stream-race
// also: witness
// The host reads managed memory straight after the launch, while the kernel may still be running.
#include "../harness.h"

__global__ void twice(int *x) { x[threadIdx.x] *= 2; }  // <- here

int main() {
  int *x;
  cudaMallocManaged(&x, 64 * sizeof(int));
  for (int i = 0; i < 64; i++) x[i] = i;
  twice<<<1, 64>>>(x);
  bool ok = x[63] == 126;  // <- here
  return verdict(ok);
}
