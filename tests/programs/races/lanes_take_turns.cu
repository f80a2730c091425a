// expect: clean
// A ticket lock on one volatile word, with the critical section inside the polling loop.
#include "../harness.h"

__global__ void in_order(volatile int *turn, int *log) {
  for (bool done = false; !done;) {
    if (*turn == threadIdx.x) {
      __threadfence();
      *log = *log * 3 % 1009 + threadIdx.x;
      __threadfence();
      *turn = threadIdx.x + 1;
      done = true;
    }
  }
}

int main() {
  DeviceArray<int> turn(1), log(1);
  in_order<<<1, 64>>>(turn.ptr, log.ptr);
  int expected = 0;
  for (int t = 0; t < 64; t++) expected = expected * 3 % 1009 + t;
  return verdict(log.read()[0] == expected);
}
