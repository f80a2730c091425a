// expect: clean
// The programming guide's way to add doubles, in a function of its own and after a barrier.
#include "../harness.h"

__device__ __noinline__ void add(double *address, double value) {
  auto *bits = (unsigned long long *)address;
  unsigned long long old = *bits, assumed;
  __syncthreads();
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __double_as_longlong(value + __longlong_as_double(assumed)));
  } while (assumed != old);
}

__global__ void total(double *sum) { add(sum, threadIdx.x * 0.5); }

int main() {
  DeviceArray<double> sum(1);
  total<<<6, 96>>>(sum.ptr);
  return verdict(sum.read()[0] == 6 * 95 * 96 / 4.0);
}
