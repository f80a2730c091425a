// expect: deadlock
// Nobody raises the flag. The loop's registers keep changing, but not those that could end it.
#include "../harness.h"

__global__ void wait_for(volatile int *flag, long long *out) {
  long long spins = 0;
  unsigned pause = 8;
  while (*flag == 0) {  // <- here
    spins++;
    __nanosleep(pause);
    pause = min(2 * pause, 256u);
  }
  out[threadIdx.x] = spins;
}

int main() {
  DeviceArray<int> flag(1);
  DeviceArray<long long> out(64);
  wait_for<<<3, 64>>>(flag.ptr, out.ptr);
  return verdict(true);
}
