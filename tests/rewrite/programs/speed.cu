// Times twelve common kernels at full size, and prints the median of each in microseconds.
// With -DAS_PORTED the shuffles and votes name the full warp, which is how such code is usually built for a new GPU.
#include <algorithm>

#include "../../programs/harness.h"

#ifdef AS_PORTED
#define __shfl_down(value, delta) __shfl_down_sync(FULL, value, delta)
#define __shfl(value, lane) __shfl_sync(FULL, value, lane)
#define __ballot(holds) __ballot_sync(FULL, holds)
#endif

constexpr int N = 1 << 24, SIDE = 4096, ROWS = 1 << 18, MATRIX = 1024;

__global__ void block_sum(const float *in, float *out) {
  __shared__ volatile float s[256];
  int t = threadIdx.x, i = blockIdx.x * 512 + t;
  s[t] = in[i] + in[i + 256];
  __syncthreads();
  for (int half = 128; half > 32; half /= 2) {
    if (t < half) s[t] += s[t + half];
    __syncthreads();
  }
  if (t < 32)
    for (int half = 32; half > 0; half /= 2) s[t] += s[t + half];
  if (t == 0) out[blockIdx.x] = s[0];
}

__global__ void warp_scan(const float *in, float *out) {
  __shared__ volatile float s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = in[i];
  for (int step = 1; step < 32; step *= 2)
    if (t % 32 >= step) s[t] += s[t - step];
  out[i] = s[t];
}

__global__ void warp_sort(const int *in, int *out) {
  __shared__ volatile int s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = in[i];
  for (int size = 2; size <= 32; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int mine = s[t], other = s[t ^ stride];
      s[t] = ((t % 32 & size) == 0) == ((t & stride) == 0) ? min(mine, other) : max(mine, other);
    }
  out[i] = s[t];
}

__device__ float row_part(const int *starts, const int *columns, const float *x, int row) {
  float dot = 0;
  for (int i = starts[row] + threadIdx.x % 32; i < starts[row + 1]; i += 32) dot += x[i] * x[columns[i]];
  return dot;
}

__global__ void sparse_by_memory(const int *starts, const int *columns, const float *x, float *y) {
  __shared__ volatile float s[256 + 16];
  int t = threadIdx.x;
  for (int row = (blockIdx.x * 256 + t) / 32; row < ROWS; row += gridDim.x * 8) {
    s[t] = row_part(starts, columns, x, row);
    if (t % 32 < 16)
      for (int half = 16; half > 0; half /= 2) s[t] += s[t + half];
    if (t % 32 == 0) y[row] = s[t];
  }
}

__global__ void sparse_by_shuffle(const int *starts, const int *columns, const float *x, float *y) {
  int row = (blockIdx.x * 256 + threadIdx.x) / 32;
  float dot = row_part(starts, columns, x, row);
  for (int half = 16; half > 0; half /= 2) dot += __shfl_down(dot, half);
  if (threadIdx.x % 32 == 0) y[row] = dot;
}

// Each warp has its own bins. A lane tags its count, and tries again if another's store won.
__global__ void tagged_histogram(const int *in, int *out) {
  __shared__ volatile unsigned bins[8][256];
  int t = threadIdx.x;
  for (int warp = 0; warp < 8; warp++) bins[warp][t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + t; i < N; i += gridDim.x * 256) {
    unsigned bin = in[i] % 256, count;
    do {
      count = (bins[t / 32][bin] & 0x7ffffff) + 1 | t << 27;
      bins[t / 32][bin] = count;
    } while (bins[t / 32][bin] != count);
  }
  __syncthreads();
  int sum = 0;
  for (int warp = 0; warp < 8; warp++) sum += bins[warp][t] & 0x7ffffff;
  out[blockIdx.x * 256 + t] = sum;
}

__global__ void compact(const int *in, int *counts, int *out) {
  int i = blockIdx.x * 256 + threadIdx.x, lane = i % 32, first;
  unsigned kept = __ballot(in[i] % 4 == 0);
  if (lane == 0) first = atomicAdd(&counts[blockIdx.x], __popc(kept));
  first = __shfl(first, 0) % 128 + blockIdx.x * 256;
  if (in[i] % 4 == 0) out[first + __popc(kept & (1u << lane) - 1)] = in[i];
}

__global__ void row_maximum(const float *in, int *best) {
  int i = blockIdx.x * 256 + threadIdx.x, *own = best + i / 8, seen = *own, guess;
  do {
    guess = seen;
    seen = atomicCAS(own, guess, __float_as_int(fmaxf(in[i], __int_as_float(guess))));
  } while (seen != guess);
}

__global__ void scale_and_add(int n, float a, const float *x, float *y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
}

__global__ void stencil(const float *in, float *out) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, i = y * SIDE + x;
  if (x > 0 && y > 0 && x < SIDE - 1 && y < SIDE - 1) out[i] = in[i - 1] + in[i + 1] + in[i - SIDE] + in[i + SIDE];
}

__global__ void transpose(const float *in, float *out) {
  __shared__ float tile[32][33];
  int x = threadIdx.x;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(blockIdx.y * 32 + y) * SIDE + blockIdx.x * 32 + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(blockIdx.x * 32 + y) * SIDE + blockIdx.y * 32 + x] = tile[x][y];
}

__global__ void matrix_product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

template <class Launch> void measure(const char *name, Launch launch) {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  auto times = table(21, [&](int) {
    float milliseconds;
    cudaEventRecord(start);
    for (int round = 0; round < 5; round++) launch();
    cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&milliseconds, start, end);
    return milliseconds * 1000 / 5;
  });
  std::sort(times.begin(), times.end());
  printf("%s %.1f\n", name, times[10]);
}
#define MEASURE(kernel, grid, block, ...) measure(#kernel, [&] { kernel<<<grid, block>>>(__VA_ARGS__); })

int main() {
  auto scrambled = [](int i) { return int((i * 2654435761u ^ i * 40503u >> 3) * 2246822519u >> 12); };
  DeviceArray<int> keys(table(N, scrambled)), numbers(N), counts(N / 256);
  DeviceArray<int> starts(table(ROWS + 1, [&](int i) { return 60 * i + scrambled(i) % 50; }));
  DeviceArray<float> in(table(N, [&](int i) { return scrambled(i) / 1e6f; })), out(N);
  MEASURE(block_sum, N / 512, 256, in.ptr, out.ptr);
  MEASURE(warp_scan, N / 256, 256, in.ptr, out.ptr);
  MEASURE(warp_sort, N / 256, 256, keys.ptr, numbers.ptr);
  MEASURE(sparse_by_memory, 2048, 256, starts.ptr, keys.ptr, in.ptr, out.ptr);
  MEASURE(sparse_by_shuffle, ROWS / 8, 256, starts.ptr, keys.ptr, in.ptr, out.ptr);
  MEASURE(tagged_histogram, 2048, 256, keys.ptr, numbers.ptr);
  MEASURE(compact, N / 256, 256, keys.ptr, counts.ptr, numbers.ptr);
  MEASURE(row_maximum, N / 256, 256, in.ptr, numbers.ptr);
  MEASURE(scale_and_add, 2048, 256, N, 0.5f, in.ptr, out.ptr);
  MEASURE(stencil, dim3(SIDE / 32, SIDE / 8), dim3(32, 8), in.ptr, out.ptr);
  MEASURE(transpose, dim3(SIDE / 32, SIDE / 32), dim3(32, 8), in.ptr, out.ptr);
  MEASURE(matrix_product, dim3(MATRIX / 16, MATRIX / 16), dim3(16, 16), in.ptr, in.ptr + N / 2, out.ptr, MATRIX);
  return cudaDeviceSynchronize() != cudaSuccess;
}
