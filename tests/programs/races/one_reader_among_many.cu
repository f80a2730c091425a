// expect: data-race
// Hundreds of threads read a word and sign off; one of them signs off first and reads after.
#include "../harness.h"

__global__ void recycle(int *word, unsigned *done, int *out) {
  int id = blockIdx.x * blockDim.x + threadIdx.x, seen = 0;
  if (id != 333) seen = *word;
  __threadfence();
  bool last = atomicAdd(done, 1) == gridDim.x * blockDim.x - 1;
  __threadfence();
  if (id == 333) seen = *word;  // <- here
  if (last) *word = 7;          // <- here
  out[id] = seen;
}

int main() {
  DeviceArray<int> word(1), out(64 * 64);
  DeviceArray<unsigned> done(1);
  recycle<<<64, 64>>>(word.ptr, done.ptr, out.ptr);
  return verdict(out.read()[333] == 0);
}
