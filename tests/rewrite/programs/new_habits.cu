// Kernels that are right on Volta and later, and that lockstep would hang.
#include "../../programs/harness.h"

__global__ void warp_lock(int *lock, int *total) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *total += threadIdx.x;
  __threadfence();
  atomicExch(lock, 0);
}

// The full mask is right because the lanes that skip the shuffle exit.
__global__ void others_exit(int n, int *data) {
  int t = threadIdx.x, value = data[t];
  if (t < n) value += __shfl_xor_sync(FULL, value, 1);
  data[t + 32] = data[value % 2] + value;
}

// The odd lanes meet the even ones at another call.
__device__ __noinline__ void meet_late(int *s, int t) {
  s[t] = t;
  for (int turn = 0; turn < t % 2; turn++) __syncwarp();
  s[t + 32] = t;
}

__global__ void meet_across(int *out) {
  __shared__ int s[64];
  int t = threadIdx.x;
  meet_late(s, t);
  out[t] = s[t + 32];
  if (t % 2 == 0) __syncwarp();
  out[t] += s[t ^ 1];
}

int main() {
  DeviceArray<int> lock(1), total(1), data(table(64, [](int i) { return 2 * i; })), out(32);
  warp_lock<<<2, 32>>>(lock.ptr, total.ptr);
  others_exit<<<1, 32>>>(20, data.ptr);
  meet_across<<<1, 32>>>(out.ptr);
  auto sums = table(64, [](int i) { return i < 32 ? 2 * i : 2 * (i - 32) + (i < 52 ? 2 * (i - 32 ^ 1) : 0); });
  return verdict(total.read()[0] == 992 && data.read() == sums && out.read() == table(32, [](int i) { return i + (i ^ 1); }));
}
