// expect: clean
// arch: compute_80
// One tile is on its way while another is used. The last tile is short, and its rest is filled with zeros.
#include "../harness.h"
#include <cuda_pipeline_primitives.h>

constexpr int THREADS = 64, TILE = 4 * THREADS, N = 3 * TILE - 6;

__device__ void fetch(int *tile, const int *in, int start) {
  int at = start + 4 * threadIdx.x, bytes = 4 * max(0, min(4, N - at));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((unsigned)__cvta_generic_to_shared(tile + 4 * threadIdx.x)),
               "l"(in + at), "r"(bytes));
  __pipeline_commit();
}

__global__ void sum(const int *in, int *out) {
  __shared__ alignas(16) int tiles[2][TILE];
  int total = 0;
  fetch(tiles[0], in, 0);
  for (int tile = 0; tile < 3; tile++) {
    if (tile < 2) fetch(tiles[(tile + 1) % 2], in, (tile + 1) * TILE);
    else __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    for (int i = threadIdx.x; i < TILE; i += THREADS) total += tiles[tile % 2][i];
    __syncthreads();
  }
  atomicAdd(out, total);
}

int main() {
  DeviceArray<int> in(table(N, [](int i) { return i + 1; })), out(1);
  sum<<<1, THREADS>>>(in.ptr, out.ptr);
  return verdict(out.read()[0] == N * (N + 1) / 2);
}
