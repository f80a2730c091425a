// Reads the last three of seven shared ints. nvcc makes that one load of four, which ends past the array.
// expect: clean
#include "../harness.h"

__global__ void kernel(const int *in, int *out) {
  extern __shared__ int slot[];
  slot[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = slot[4] * slot[5] + slot[6];
}

int main() {
  DeviceArray<int> in(table(7, [](int i) { return i + 1; })), out(7);
  kernel<<<1, 7, 7 * sizeof(int)>>>(in.ptr, out.ptr);
  return verdict(out.read() == table(7, [](int) { return 37; }));
}
