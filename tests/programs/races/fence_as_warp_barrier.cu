// expect: lockstep-race
// A fence after each step makes no lane wait. All the unrolled lines are one fault.
#include "../harness.h"

__global__ void scan(int *data) {
  __shared__ volatile int s[64];
  int t = threadIdx.x + 32, sum = data[threadIdx.x];
  s[t - 32] = 0;
  s[t] = sum; __threadfence_block(); sum += s[t - 1]; __threadfence_block();   // <- here
  s[t] = sum; __threadfence_block(); sum += s[t - 2]; __threadfence_block();   // <- here
  s[t] = sum; __threadfence_block(); sum += s[t - 4]; __threadfence_block();
  s[t] = sum; __threadfence_block(); sum += s[t - 8]; __threadfence_block();
  s[t] = sum; __threadfence_block(); sum += s[t - 16];
  data[threadIdx.x] = sum;
}

int main() {
  DeviceArray<int> data(std::vector<int>(32, 1));
  scan<<<1, 32>>>(data.ptr);
  return verdict(data.read()[31] == 32);
}
