// One fault to a kernel. The files beside this one were written for it, so it must not change.
#include <cstdio>

__global__ void slide(volatile int *v) {
#if __CUDA_ARCH__ >= 800
  v[100] = 0;
#endif
  v[threadIdx.x] = threadIdx.x + 1;
  v[32 + threadIdx.x] = v[threadIdx.x ^ 1];
}

__global__ void reverse(int *v) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = threadIdx.x;
  v[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void claim(int *v) {
  if (atomicAdd(v, 0) == 0) atomicAdd(v, 1);
}

__global__ void count_active(int *v) { v[threadIdx.x] = __popc(__activemask()); }

__global__ void unwritten(int *v) {
  __shared__ int never[32];
  if (threadIdx.x == 0) never[0] = 1;
  __syncthreads();
  v[threadIdx.x] = never[threadIdx.x];
}

__global__ void overrun(int *v) { v[128] = 1; }

int *v;

// Prints a digest of the buffer, and clears it.
unsigned digest(const char *name) {
  int host[128];
  unsigned sum = 0;
  cudaMemcpy(host, v, sizeof host, cudaMemcpyDeviceToHost);
  cudaMemset(v, 0, sizeof host);
  for (int i = 0; i < 128; i++) sum += (i + 1) * host[i];
  printf("%s %u\n", name, sum);
  return sum;
}

// With an argument, it runs only the kernels that a plain run survives.
int main(int count, char **) {
  cudaMalloc(&v, 512), cudaMemset(v, 0, 512);
  slide<<<1, 32>>>(v), digest("slide");
  reverse<<<1, 64>>>(v), digest("reverse");
  claim<<<2, 1>>>(v), digest("first claim");
  claim<<<2, 1>>>(v);
  unsigned winners = digest("second claim");
  count_active<<<1, 32>>>(v), digest("active");
  if (count == 1) {
    unwritten<<<1, 32>>>(v), digest("unwritten");
    overrun<<<1, 1>>>(v);
  }
  return winners != 1;
}
