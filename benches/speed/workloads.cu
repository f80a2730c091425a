// Usage: workloads NAME ELEMENTS. Prints the time of the workload's launches, and the process's peak memory.
// No launch repeats another, so none is skipped.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <sys/resource.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
#include <vector>

constexpr int BLOCK = 256, TILE = 16;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void reduction(const int *in, int *out) {
  __shared__ int part[BLOCK];
  int t = threadIdx.x;
  part[t] = in[thread()];
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    __syncthreads();
    if (t < step) part[t] += part[t + step];
  }
  if (t == 0) out[blockIdx.x] = part[0];
}

__global__ void matmul(const float *in, float *out, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = in[row * n + start + x];
    right[y][x] = in[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  out[row * n + column] = sum;
}

__global__ void scan(const int *in, int *out) {
  int sum = in[thread()];
  for (int step = 1; step < 32; step *= 2) {
    int before = __shfl_up_sync(0xffffffff, sum, step);
    if (threadIdx.x % 32 >= step) sum += before;
  }
  out[thread()] = sum;
}

__global__ void histogram(const int *in, int *out) {
  __shared__ int bins[BLOCK];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < 8; i++) atomicAdd(&bins[in[(blockIdx.x * 8 + i) * BLOCK + threadIdx.x] % BLOCK], 1);
  __syncthreads();
  atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

__global__ void stencil(const int *in, int *out, int width, int n) {
  int at = thread();
  if (at >= width && at < n - width) out[at] = in[at - width] + in[at - 1] + in[at + 1] + in[at + width] - 4 * in[at];
}

__global__ void gather(const int *in, int *out, int n) {
  int at = thread();
  for (int hop = 0; hop < 4; hop++) at = in[at] % n;
  out[thread()] = at;
}

__global__ void divergent(int *out) {
  int steps = 0;
  for (unsigned value = thread() % 100000 + 1; value != 1; steps++) {
    if (value % 2 == 0) value /= 2;
    else value = 3 * value + 1, out[thread()] = steps;
  }
}

// The count makes blocks interact, so every write must be remembered to the end.
__global__ void scatter(const int *in, int *out, int n) {
  out[BLOCK + thread() * 2654435761ull % (n - BLOCK)] = in[thread()];
  if (threadIdx.x == 0) atomicAdd(out, 1);
}

__global__ void tiny(int *out, int round) { out[threadIdx.x] += round; }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  int n = atoi(argv[2]), blocks = n / BLOCK, side = lround(cbrt(32.0 * n) / TILE) * TILE, *in, *out;
  cudaMalloc(&in, n * sizeof(int)), cudaMalloc(&out, n * sizeof(int));
  std::vector<int> chunk(1 << 16, 0x3f800000);
  for (int start = 0, count = is("matmul") ? 0 : chunk.size(); start < n; start += chunk.size()) {
    for (unsigned i = 0; i < count; i++) chunk[i] = (start + i) * 2654435761u >> 6;
    cudaMemcpy(in + start, chunk.data(), chunk.size() * sizeof(int), cudaMemcpyHostToDevice);
  }
  cudaMemset(out, 0, BLOCK * sizeof(int));

  auto start = std::chrono::steady_clock::now();
  if (is("reduction")) reduction<<<blocks, BLOCK>>>(in, out);
  if (is("matmul")) matmul<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>((float *)in, (float *)out, side);
  if (is("scan")) scan<<<blocks, BLOCK>>>(in, out);
  if (is("histogram")) histogram<<<blocks / 8, BLOCK>>>(in, out);
  if (is("stencil")) stencil<<<blocks, BLOCK>>>(in, out, 2048, n);
  if (is("gather")) gather<<<blocks, BLOCK>>>(in, out, n);
  if (is("scatter")) scatter<<<blocks - 1, BLOCK>>>(in, out, n);
  if (is("divergent")) divergent<<<blocks / 32, BLOCK>>>(out);
  if (is("sort")) thrust::sort(thrust::device, in, in + n / 16);
  if (is("launches"))
    for (int round = 0; round < 10000; round++) tiny<<<1, 64>>>(out, round);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%f %ld\n", time.count(), usage.ru_maxrss >> 10);
}
