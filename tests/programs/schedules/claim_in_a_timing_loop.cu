// expect: schedule-dependent
// also: witness
// The test and the update come after a long loop, and the program looks only at the last of many launches.
#include "../harness.h"

__global__ void claim(const int *in, int n, int *state) {
  int sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += in[i];
  if (threadIdx.x % 32 == 0 && atomicAdd(&state[0], sum) == 0) {
    atomicExch(&state[0], 1);  // <- here
    atomicAdd(&state[1], 1);
  }
}

int main() {
  DeviceArray<int> in(1 << 19), state(2);
  for (int round = 0; round < 5; round++) {
    cudaMemset(state.ptr, 0, 2 * sizeof(int));
    claim<<<1, 64>>>(in.ptr, in.size, state.ptr);
  }
  return verdict(state.read()[1] == 1);
}
