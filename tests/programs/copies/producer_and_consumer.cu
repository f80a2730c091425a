// expect: clean
// arch: compute_90
// libcu++'s barriers and pipelines: one warp fills a buffer for another, by stores and by each kind of copy.
#include "../harness.h"
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init
using Barrier = cuda::barrier<cuda::thread_scope_block>;
constexpr int ROUNDS = 6;

__global__ void relay(const int *in, int *out) {
  __shared__ Barrier filled, emptied;
  __shared__ alignas(16) int buffer[32];
  int lane = threadIdx.x % 32, total = 0;
  if (threadIdx.x == 0) init(&filled, 64), init(&emptied, 64);
  __syncthreads();
  for (int round = 0; round < ROUNDS; round++) {
    const int *source = in + 32 * round;
    if (threadIdx.x >= 32) {
      (void)emptied.arrive();
      filled.arrive_and_wait();
      total += buffer[31 - lane];
      continue;
    }
    emptied.arrive_and_wait();
    if (round % 3 == 0) buffer[lane] = source[lane];
    if (round % 3 == 1) cuda::memcpy_async(buffer + lane, source + lane, sizeof(int), filled);
    if (round % 3 == 2 && lane == 0) cuda::memcpy_async(buffer, source, cuda::aligned_size_t<16>(sizeof buffer), filled);
    (void)filled.arrive();
  }
  atomicAdd(out, total);
}

__global__ void staged(const int *in, int *out) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ int stages[2][64];
  auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int used = 0, fetched = 0; used < ROUNDS / 2; used++) {
    for (; fetched < min(ROUNDS / 2, used + 2); fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[fetched % 2], in + 64 * fetched, sizeof stages[0], pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    atomicAdd(out, stages[used % 2][63 - threadIdx.x]);
    pipeline.consumer_release();
  }
}

int main() {
  int n = 32 * ROUNDS;
  DeviceArray<int> in(table(n, [](int i) { return i + 1; })), out(2);
  relay<<<1, 64>>>(in.ptr, out.ptr);
  staged<<<1, 64>>>(in.ptr, out.ptr + 1);
  return verdict(out.read() == std::vector<int>(2, n * (n + 1) / 2));
}
