// expect: clean
// arch: compute_80
// Tiles smaller and larger than a warp, and a barrier across the grid.
#include "../harness.h"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__global__ void sums(int *scratch, int *out) {
  auto block = cg::this_thread_block();
  auto grid = cg::this_grid();
  int prefix = cg::inclusive_scan(cg::tiled_partition<8>(block), 1);
  scratch[grid.thread_rank()] = cg::reduce(cg::tiled_partition<64>(block), prefix, cg::plus<int>()) + blockIdx.x;
  grid.sync();
  out[grid.thread_rank()] = scratch[grid.size() - 1 - grid.thread_rank()];
}

int main() {
  DeviceArray<int> scratch(3 * 128), out(3 * 128);
  void *arguments[] = {&scratch.ptr, &out.ptr};
  cudaLaunchCooperativeKernel((void *)sums, 3, 128, arguments);
  return verdict(out.read() == table(3 * 128, [](int i) { return 8 * 36 + 2 - i / 128; }));
}
