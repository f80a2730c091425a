// Two streams that run beside each other with no event between them. The argument names the case.
#include <cstdio>
#include <string>
#include <vector>

__global__ void produce(int *data, volatile int *flag, bool writes_after) {
  data[0] = 1;
  __threadfence();
  *flag = 1;
  if (writes_after) data[0] = 2;
}

__global__ void consume(int *data, volatile int *flag, bool reads_before) {
  if (reads_before) data[1] = data[0];
  while (!*flag) {}
  __threadfence();
  data[2] = data[0];
}

// The last block to take a ticket adds up the parts.
__global__ void sum(int *parts, unsigned *tickets, int *total) {
  parts[blockIdx.x] = 1;
  __threadfence();
  if (atomicInc(tickets, 1) == 1) {
    __threadfence();
    *total = parts[0] + parts[1];
  }
}

// nvcc loads all four members.
__global__ void add_three(const int4 *in, int *out) { *out = in->x + in->y + in->z; }
__global__ void set(int *x) { *x = 1; }

__global__ void triple(int *x) {
  for (int seen = *x, guess = ~seen; guess != seen;) guess = seen, seen = atomicCAS(x, guess, 3 * guess + 1);
}

__global__ void raise_to(int *best, int value) {
  if (value > *best) atomicMax(best, value);
}

__global__ void set_byte(char *x) { *x = 1; }
__global__ void count(volatile int *x) { *x += 1; }

int main(int, char **argv) {
  std::string name = argv[1];
  int *x, result = 1;
  cudaStream_t one, other;
  cudaStreamCreate(&one), cudaStreamCreate(&other);
  cudaMalloc(&x, 32);
  cudaMemset(x, 0, 32);
  if (name == "handed-over" || name == "written-after" || name == "read-before") {
    produce<<<1, 1, 0, one>>>(x, x + 4, name == "written-after");
    consume<<<1, 1, 0, other>>>(x, x + 4, name == "read-before");
  } else if (name == "one-scratch") {
    sum<<<2, 1, 0, one>>>(x, (unsigned *)x + 2, x + 3);
    sum<<<2, 1, 0, other>>>(x, (unsigned *)x + 2, x + 4);
  } else if (name == "other-member" || name == "same-member") {
    add_three<<<1, 1, 0, one>>>((int4 *)x, x + 4);
    set<<<1, 1, 0, other>>>(x + 3 - (name == "same-member"));
  } else if (name == "same-constant") {
    for (cudaStream_t stream : {one, other}) set<<<1, 1, 0, stream>>>(x);
  } else if (name == "other-constant") {
    set<<<1, 1, 0, one>>>(x);
    set_byte<<<1, 1, 0, other>>>((char *)x + 1);
  } else if (name == "volatile-update") {
    for (cudaStream_t stream : {one, other}) count<<<1, 1, 0, stream>>>(x);
  } else if (name == "host-function") {
    int *pinned;
    cudaMallocHost(&pinned, 4);
    set<<<1, 1, 0, one>>>(pinned);
    auto print = [](void *word) { printf("%d\n", *(int *)word); };
    cudaLaunchHostFunc(other, print, pinned);
    cudaFreeHost(pinned);
  } else if (name == "guess") {
    for (cudaStream_t stream : {one, other}) triple<<<1, 1, 0, stream>>>(x);
  } else if (name == "optimistic") {
    for (cudaStream_t stream : {one, other}) raise_to<<<1, 1, 0, stream>>>(x, 5);
  } else if (name == "registered" || name == "registered-early") {
    std::vector<int> host(4);
    cudaHostRegister(host.data(), 16, 0);
    set<<<1, 1, 0, one>>>(x);
    cudaMemcpyAsync(host.data(), x, 4, cudaMemcpyDeviceToHost, one);
    if (name == "registered") cudaStreamSynchronize(one);
    result = host[0];
    cudaHostUnregister(host.data());
  }
  cudaFree(x);
  puts(result == 1 ? "PASS" : "FAIL");
  return result != 1;
}
