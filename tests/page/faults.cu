// Kernels for the page to show. The argument picks one.
#include <string>

__global__ void late_race(int *out, int turns) {
  __shared__ int slot[64];
  int t = threadIdx.x, sum = 0;
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) {
    slot[t] = turn + t;
    if (blockIdx.x != 5 || turn != turns - 7) __syncthreads();
    sum += slot[63 - t];
    __syncthreads();
  }
  out[blockIdx.x * 64 + t] = sum;
}

__global__ void spin_lock(int *lock) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  lock[1]++;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void tail_sum(int *out) {
  int value = threadIdx.x;
  value += __shfl_down_sync(0xffffffff, value, 2);
  out[threadIdx.x] = value;
}

__global__ void branch_on(int *out) {
  if (out[threadIdx.x] > 7) atomicAdd(out + 100, threadIdx.x);
}

__global__ void overrun(int *out) { out[blockIdx.x * 32 + threadIdx.x + 4] = 1; }

int main(int, char **words) {
  std::string which = words[1];
  int *out, host[512];
  cudaMalloc(&out, sizeof host);
  cudaMemset(out, 0, sizeof host);
  if (which == "late_race") late_race<<<8, 64>>>(out, 600);
  if (which == "spin_lock") spin_lock<<<1, 32>>>(out);
  if (which == "tail_sum" || which == "two_launches") tail_sum<<<1, 52>>>(out);
  if (which == "two_launches") branch_on<<<1, 64>>>(out);
  if (which == "overrun") overrun<<<16, 32>>>(out);
  return cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
}
