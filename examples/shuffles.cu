// What a shuffle's mask and width do. The program is correct; step through it to see why.
//
//     warpcheck run examples/shuffles.cu --html shuffles.html
#include <cstdio>

__managed__ int out[3][32];

__global__ void shuffles() {
  int lane = threadIdx.x, value = 100 + lane;

  // The width cuts the warp into segments: every lane reads lane 2 of its own eight.
  out[0][lane] = __shfl_sync(0xffffffff, value, 2, 8);

  // A lane whose source would lie past its segment keeps its own value.
  out[1][lane] = __shfl_down_sync(0xffffffff, value, 3, 16);

  // The mask says who takes part. The vote before the branch finds just those that will enter it.
  unsigned mask = __ballot_sync(0xffffffff, lane < 12);
  if (lane < 12) value = __shfl_xor_sync(mask, value, 1);
  __syncwarp();
  out[2][lane] = value;
}

int main() {
  shuffles<<<1, 32>>>();
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  for (auto &row : out)
    for (int lane = 0; lane < 32; lane++) printf("%d%c", row[lane], lane < 31 ? ' ' : '\n');
}
