// One kernel for each repair. `habits.mended.cu` is what `fix` must make of this file.
#include <cstdio>

#define KERNEL(threads) __global__ __launch_bounds__(threads)
#define STEP(s, t, k) s[t] += s[t + k]

template <int BLOCK> __global__ void unrolled(int *data) {
  __shared__ int part[64];
  int t = threadIdx.x, sum = data[t];
  part[t] = sum;
  __syncthreads();
  if (t < 32) {
    volatile int *v = part;
    if (BLOCK >= 64) v[t] = sum = sum + v[t + 32];
    if (BLOCK >= 32) { v[t] += v[t + 16] * 2; }  // a comment stays on its line
    v[t] -= v[t + 8] - 1;
  }
  data[t] = part[t];
}

KERNEL(64) void half_a_warp(int *data) {
  __shared__ volatile int s[64];
  int t = threadIdx.x;
  s[t] = data[t];
  if (t < 16) {
    s[t] += s[t + 16];
    s[t] += s[t + 8];
  }
  data[t] = s[t];
}

__global__ void test_reads_too(int *data) {
  __shared__ volatile int s[96];
  int t = threadIdx.x;
  s[t] = data[t] * 37 % 64;
  if (t < 32) s[64 + t] = 0;
  __syncthreads();
  if (t >= 32) return;
#pragma unroll
  for (int k = 16; k > 0; k /= 2)
    if (s[t] < s[t + k])
      s[t] = s[t + k];
  data[t] = s[t];
}

__global__ void ragged_loop(int *data, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    if (data[i] == 70) break;
    if (data[i] % 5 == 0) continue;
    data[i] = __popc(__ballot(data[i] % 2));
  }
}

__device__ int from_first(int value, int lane = 0);

__global__ void divergent_call(int *data, int n) {
  int t = threadIdx.x;
  if (t % 32 < n) data[t] = from_first(data[t]);
  else data[t] = t > 60 ? __all(t > 61) : 9;
  __syncthreads();
  data[t]++;
}

__device__ int from_first(int value, int lane) { return __shfl(value, lane); }

__global__ void active_mask(int *data, int n) {
  if (threadIdx.x >= n) return;
  unsigned here = __activemask();
  data[threadIdx.x] = __shfl_sync(here, data[threadIdx.x], 3);
}

__global__ void across_warps(int *data, int n) {
  __shared__ int s[64];
  if (threadIdx.x < n) {
    s[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = s[n - 1 - threadIdx.x];
  }
}

__device__ int previous(volatile int *s, int value) {
  s[threadIdx.x + 1] = value;
  return s[threadIdx.x];
}

__global__ void through_calls(int *data) {
  __shared__ int s[65];
  s[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 32) s[threadIdx.x] = previous(s, s[threadIdx.x]);
  __syncthreads();
  data[threadIdx.x] = s[threadIdx.x];
}

__global__ void steps_on_one_line(volatile int *s) {
  int t = threadIdx.x;
  if (t >= 16) return;
  s[t] += s[t + 2]; s[t] += s[t + 1];
}

__global__ void untested(float2 *data) { data[threadIdx.x].x = data[threadIdx.x ^ 1].x; }

template <class T> __device__ T unused(T value) { return __shfl_xor(value, 1); }

// These three get advice, and no edit.
__global__ void in_a_macro(int *data) {
  if (threadIdx.x < 32) STEP(data, threadIdx.x, 1);
}

__global__ void absent_lanes(int *data, int n) {
  if (threadIdx.x >= n) return;
  data[threadIdx.x] += __shfl_down(data[threadIdx.x], 16);
}

__global__ void tagged(int *data) {
  __shared__ volatile unsigned bins[4];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncthreads();
  unsigned bin = data[threadIdx.x] % 4, count;
  do {
    count = threadIdx.x << 27 | ((bins[bin] & 0xffff) + 1);
    bins[bin] = count;
  } while (bins[bin] != count);
}

int main() {
  int *data;
  cudaMallocManaged(&data, 128 * sizeof(int));
  auto fresh = [=] {
    cudaDeviceSynchronize();
    for (int i = 0; i < 128; i++) data[i] = i;
    return data;
  };
  unrolled<64><<<1, 64>>>(fresh());
  half_a_warp<<<1, 64>>>(fresh());
  test_reads_too<<<1, 64>>>(fresh());
  ragged_loop<<<1, 64>>>(fresh(), 100);
  divergent_call<<<1, 64>>>(fresh(), 20);
  active_mask<<<1, 64>>>(fresh(), 50);
  across_warps<<<1, 64>>>(fresh(), 50);
  through_calls<<<1, 64>>>(fresh());
  in_a_macro<<<1, 64>>>(fresh());
  absent_lanes<<<1, 32>>>(fresh(), 20);
  tagged<<<1, 32>>>(fresh());
  return cudaDeviceSynchronize();
}
