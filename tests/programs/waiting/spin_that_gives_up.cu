// expect: clean
// These loops change no memory for a long time, and end all the same.
#include "../harness.h"

__global__ void patient(volatile int *flag, int *out) {
  int tries = 0;
  while (*flag == 0 && tries < 20000) tries++;
  for (long long start = clock64(); clock64() - start < 200000;) {}
  out[threadIdx.x] = tries;
}

int main() {
  DeviceArray<int> flag(1), out(64);
  patient<<<1, 64>>>(flag.ptr, out.ptr);
  return verdict(out.read() == std::vector<int>(64, 20000));
}
