// Loops that wait, built with -G so that their variables are on the stack. The argument names the case.
#include <cstdio>
#include <cstring>

__device__ void bump(int &count) { count++; }
__device__ int next(int count) { return count + 1; }

__global__ void count_turns(int *flag, int *out) {
  int turns[2] = {0, 0}, more = 0;
  *out = 0;
  while (atomicAdd(flag, 0) == 0) bump(turns[0]), turns[1] += 2, more = next(more);
  *out = turns[0] + turns[1] + more;
}

// No register shows the count at the top of the loop, since the call's are used again with 0.
__device__ bool has_reached(const int &count, int end) { return count >= end; }
__global__ void give_up(volatile int *flag, int *out) {
  int turns = 0, zero = 0;
  while (*flag == 0 && has_reached(turns, 20000) + has_reached(zero, 1) == 0) bump(turns), bump(zero), zero = 0;
  *out = turns;
}

__global__ void lock(int *flag) {
  while (atomicCAS(flag, 0, 1) != 0) {}
  atomicExch(flag, 0);
}

int main(int, char **argv) {
  auto is = [&](const char *name) { return strstr(argv[1], name) != nullptr; };
  int *flag, *out, turns = 0;
  is("managed") ? cudaMallocManaged(&flag, 4) : is("mapped") ? cudaMallocHost(&flag, 4) : cudaMalloc(&flag, 4);
  cudaMemset(flag, 0, 4);
  cudaMallocManaged(&out, 4);
  cudaStream_t stream = nullptr;
  if (is("stream")) cudaStreamCreate(&stream);
  if (is("count")) count_turns<<<1, 1, 0, stream>>>(flag, out);
  if (is("give-up")) give_up<<<1, 1>>>(flag, out);
  if (is("lock")) lock<<<1, 32>>>(flag);
  cudaMemcpy(&turns, out, 4, cudaMemcpyDeviceToHost);
  puts(turns == 20000 ? "PASS" : "FAIL");
}
