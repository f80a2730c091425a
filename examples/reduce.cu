// A block-wide sum in the style of 2010. It prints the right answer on today's GPUs, by luck.
//
//     warpcheck check examples/reduce.cu
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int BLOCK = 128;

__global__ void block_sum(const int *in, int *out) {
  __shared__ int part[BLOCK];
  int t = threadIdx.x;
  part[t] = in[blockIdx.x * BLOCK + t];
  __syncthreads();
  for (int step = BLOCK / 2; step > 32; step /= 2) {
    if (t < step) part[t] += part[t + step];
    __syncthreads();
  }
  // One warp is left, and a warp moves in lockstep: no more barriers needed. Or so it was.
  if (t < 32) {
    volatile int *v = part;
    for (int step = 32; step > 0; step /= 2)
      v[t] += v[t + step];
  }
  if (t == 0) atomicAdd(out, part[0]);
}

int main() {
  std::vector<int> numbers(4 * BLOCK);
  std::iota(numbers.begin(), numbers.end(), 1);
  int *in, *out, sum = 0;
  cudaMalloc(&in, numbers.size() * sizeof(int));
  cudaMalloc(&out, sizeof(int));
  cudaMemcpy(in, numbers.data(), numbers.size() * sizeof(int), cudaMemcpyHostToDevice);
  cudaMemset(out, 0, sizeof(int));
  block_sum<<<numbers.size() / BLOCK, BLOCK>>>(in, out);
  cudaMemcpy(&sum, out, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(in);
  cudaFree(out);
  printf("sum = %d\n", sum);
  return sum == std::accumulate(numbers.begin(), numbers.end(), 0) ? 0 : 1;
}
