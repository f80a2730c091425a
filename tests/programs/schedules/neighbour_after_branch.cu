// expect: lockstep-race
// also: witness
// runs: tesla=PASS pascal=PASS
// core/early_return_prev.cu in plain C++, where the compiler chooses which side of the branch is the taken one.
#include "../harness.h"

__global__ void neighbour(volatile int *a, volatile int *b, int low, int mid, int high) {
  int t = threadIdx.x, x;
  if (t < mid) {
    if (t < low) return;
    x = t;
  } else {
    if (t >= high) return;
    x = -t;
  }
  a[t] = x;         // <- here
  b[t] = a[t - 1];  // <- here
}

int main() {
  auto value = [](int i) { return i < 4 || i >= 28 ? 0 : i < 16 ? i : -i; };
  DeviceArray<int> a(32), b(32);
  neighbour<<<1, 32>>>(a.ptr, b.ptr, 4, 16, 28);
  return verdict(b.read() == table(32, [&](int i) { return value(i) ? value(i - 1) : 0; }));
}
