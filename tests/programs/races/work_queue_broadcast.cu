// expect: lockstep-race
// Lane 0 fetches a batch and tells the others through a volatile word. That is read in a loop, yet it is no flag.
#include "../harness.h"

__global__ void persistent(int *next, int n, int *out) {
  __shared__ volatile int batch;
  while (true) {
    if (threadIdx.x == 0) batch = atomicAdd(next, 32);  // <- here
    int job = batch + threadIdx.x;                      // <- here
    if (job >= n) break;
    if (job % 3 == 0) out[job] = job;
  }
}

int main() {
  DeviceArray<int> next(1), out(128);
  persistent<<<1, 32>>>(next.ptr, 128, out.ptr);
  return verdict(out.read()[126] == 126);
}
