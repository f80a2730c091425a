// Usage: growth JOB SIZE. Does a job of that size, and prints the process's peak memory in KiB.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/resource.h>
#include <utility>
#include <vector>

constexpr int MOST_KERNELS = 1000;

__global__ void set(int *word, int value) { *word = value; }

template <int N> __global__ void racy(int *out) {
  __shared__ int words[64];
  words[threadIdx.x] = threadIdx.x + N;
  out[threadIdx.x] = words[63 - threadIdx.x];
}

template <int N> __global__ void sound(int *out) { out[threadIdx.x] = N; }

template <int... N> void launch_kernels(int count, bool have_races, int *out, std::integer_sequence<int, N...>) {
  void (*kernels[][2])(int *) = {{sound<N>, racy<N>}...};
  for (int i = 0; i < count; i++) kernels[i][have_races]<<<1, 64>>>(out);
}

// The last block reads what the others wrote, so the race check must remember every write.
__global__ void scatter(unsigned *out, unsigned words, unsigned *tickets) {
  out[(blockIdx.x * blockDim.x + threadIdx.x) * 40503u % words] = 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicAdd(tickets, 1) == gridDim.x - 1) __threadfence(), tickets[1] = out[0];
}

__global__ void allocate(int **all) {
  int *own = all[blockIdx.x * blockDim.x + threadIdx.x] = (int *)malloc(16);
  *own = 1;
}

int main(int, char **argv) {
  std::string job = argv[1];
  int size = atoi(argv[2]), *out;
  cudaMalloc(&out, 256);
  cudaMemset(out, 0, 256);
  if (job == "allocations" || job == "streams") {
    std::vector<int *> words(size);
    for (int i = 0; i < size; i++) {
      cudaStream_t stream = 0;
      if (job == "streams") cudaStreamCreate(&stream);
      cudaMalloc(&words[i], 256);
      set<<<1, 1, 0, stream>>>(words[i], i);
    }
    for (int *word : words) cudaFree(word);
  } else if (job == "kernels" || job == "findings") {
    launch_kernels(size, job == "findings", out, std::make_integer_sequence<int, MOST_KERNELS>());
  } else if (job == "scatter") {
    unsigned *words;
    cudaMalloc(&words, size);
    scatter<<<size / 1024, 256>>>(words, size / 4, (unsigned *)out);
  } else if (job == "malloc") {
    int **all;
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1 << 30);
    cudaMalloc(&all, size * sizeof(int *));
    allocate<<<size / 100, 100>>>(all);
  }
  cudaDeviceSynchronize();
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss);
}
