// CUB at the level of a warp and of the device, and libcu++'s atomics. With an argument, CUB is given a bad count.
#include "expect.h"
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>

constexpr int COUNT = 20000;

__global__ void number(int *values) { values[blockIdx.x * 100 + threadIdx.x] = (blockIdx.x * 100 + threadIdx.x) / 4; }

struct ByLastDigit {
  __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

__global__ void in_warps(int *out) {
  __shared__ cub::WarpReduce<int>::TempStorage reduce;
  // A width that is no power of two goes through shared memory, not shuffles.
  __shared__ cub::WarpScan<int, 7>::TempStorage scan;
  int sum = cub::WarpReduce<int>(reduce).Sum(threadIdx.x, 20), before;
  if (threadIdx.x < 7) cub::WarpScan<int, 7>(scan).ExclusiveSum(threadIdx.x + 1, before);
  if (threadIdx.x == 0) out[0] = sum;
  if (threadIdx.x == 6) out[1] = before;
}

__global__ void hand_over(int *out) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(out[0]), largest(out[3]);
  largest.fetch_max(blockIdx.x * 32 + threadIdx.x, cuda::memory_order_relaxed);
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) {
    out[1] = 42;
    flag.store(1, cuda::memory_order_release);
  } else {
    flag.wait(0, cuda::memory_order_acquire);
    out[2] = out[1];
  }
}

int main(int argc, char **) {
  int *values = zeros<int>(COUNT), *distinct = zeros<int>(COUNT), *out = zeros<int>(4);
  hand_over<<<2, 32>>>(out);
  EXPECT(fetch(out + 2) == 42 && fetch(out + 3) == 63);
  in_warps<<<1, 32>>>(out);
  EXPECT(fetch(out) == 190 && fetch(out + 1) == 21);

  number<<<COUNT / 100, 100>>>(values);
  size_t bytes = 1 << 20;
  void *scratch;
  OK(cudaMalloc(&scratch, bytes));
  if (argc > 1) return cub::DeviceReduce::Sum(scratch, bytes, values + COUNT - 8, out, 9);  // one too many
  OK(cub::DeviceReduce::Sum(scratch, bytes, values, out, COUNT));
  OK(cub::DeviceSelect::Unique(scratch, bytes, values, distinct, out + 1, COUNT));
  EXPECT(fetch(out) == 4 * (4999 * 5000 / 2) && fetch(out + 1) == 5000 && fetch(distinct + 4321) == 4321);
  OK(cub::DeviceMergeSort::StableSortKeys(scratch, bytes, distinct, 5000, ByLastDigit()));
  EXPECT(fetch(distinct + 501) == 11);
  // In place, a block writes where earlier ones have read.
  OK(cub::DeviceSelect::Unique(scratch, bytes, values, values, out, COUNT));
  EXPECT(fetch(values + 4321) == 4321);
  return verdict();
}
