// Prints which code the driver loaded, and whether a lane that waits for a lock lets its holder run.
#include <cstdio>

__device__ int lock, answers[3];

__global__ void probe() {
#ifdef __CUDA_ARCH__
  answers[0] = __CUDA_ARCH__ / 10;
#endif
#ifdef __CUDA_ARCH_SPECIFIC__
  answers[1] = 1;
#endif
  int tries = 0;
  while (atomicCAS(&lock, 0, 1) != 0 && ++tries < 20000) {}
  if (tries == 20000) answers[2] = 1;
  atomicExch(&lock, 0);
}

int main() {
  int host[3];
  probe<<<1, 32>>>();
  cudaError_t error = cudaGetLastError();
  if (!error) error = cudaMemcpyFromSymbol(host, answers, sizeof host);
  if (error) return printf("none %s", cudaGetErrorName(error)), 0;
  printf("compute_%d%s %s", host[0], host[1] ? "a" : "", host[2] ? "starves" : "yields");
}
