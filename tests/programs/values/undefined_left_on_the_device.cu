// expect: clean
// Undefined values are stored, and then overwritten or never read; another is masked by a false condition.
#include "../harness.h"

__global__ void neighbours(int *next, int *spare, int *rises) {
  int t = threadIdx.x, other = __shfl_down_sync(FULL, 2 * t, 1);
  next[t] = spare[t] = other;
  rises[t] = (t < 19) & (other > 2 * t);
}

int main() {
  DeviceArray<int> next(20), spare(20), rises(20);
  neighbours<<<1, 20>>>(next.ptr, spare.ptr, rises.ptr);
  cudaMemset(next.ptr + 19, 0, sizeof(int));
  return verdict(next.read() == table(20, [](int i) { return i < 19 ? 2 * i + 2 : 0; }) &&
                 rises.read() == table(20, [](int i) { return int(i < 19); }));
}
