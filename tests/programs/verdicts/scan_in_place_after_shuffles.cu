// A warp reads its slots, scans them with shuffles, and stores each sum one slot on. No lane can store before all have read.
// expect: clean
#include "../harness.h"

__global__ void kernel(int *out) {
  __shared__ int slot[32];
  int lane = threadIdx.x;
  slot[lane] = lane;
  __syncthreads();
  int sum = slot[31 - lane];
  for (int step = 1; step < 32; step *= 2) {
    int lower = __shfl_up_sync(FULL, sum, step);
    if (lane >= step) sum += lower;
  }
  slot[(lane + 1) % 32] = lane == 31 ? 0 : sum;
  __syncthreads();
  out[lane] = slot[lane];
}

int main() {
  DeviceArray<int> out(32);
  kernel<<<1, 32>>>(out.ptr);
  return verdict(out.read() == table(32, [](int i) { return 31 * i - i * (i - 1) / 2; }));
}
