// reduce.cu, mended as warpcheck suggests.
//
//     warpcheck check examples/reduce_mended.cu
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
  if (t < 32) {
    for (int step = 32; step > 0; step /= 2) {
      int sum = part[t] + part[t + step];
      __syncwarp();
      part[t] = sum;
      __syncwarp();
    }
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
