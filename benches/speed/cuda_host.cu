// Runs one kernel of kernels.h as CUDA.
#include "host.h"

#define KERNEL(name) __global__ void name(const float *values, const int *keys, float *out)
#define GLOBAL
#define SHARED __shared__
#define SYNC __syncthreads
#define THREAD int(threadIdx.x)
#define BLOCK int(blockIdx.x)
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MAX atomicMax
#include "kernels.h"

template <class T> T *on_device(const std::vector<T> &data) {
  T *copy;
  cudaMalloc(&copy, Buffers::BYTES);
  cudaMemcpy(copy, data.data(), Buffers::BYTES, cudaMemcpyHostToDevice);
  return copy;
}

int main(int, char **argv) {
  Buffers buffers;
  std::string wanted = argv[1];
  float *values = on_device(buffers.values), *out = on_device(buffers.out);
  int *keys = on_device(buffers.keys);
#define LAUNCH(name, blocks) if (wanted == #name) name<<<blocks, 256>>>(values, keys, out);
  double seconds = seconds_for([&] { LAUNCHES cudaDeviceSynchronize(); });
  if (cudaMemcpy(buffers.out.data(), out, Buffers::BYTES, cudaMemcpyDeviceToHost)) return 1;
  buffers.print(seconds);
}
