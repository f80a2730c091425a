// Synchronises a grid through NVIDIA's device runtime, as Numba does.
extern "C" __device__ unsigned long long cudaCGGetIntrinsicHandle(cudaCGScope);
extern "C" __device__ cudaError_t cudaCGSynchronize(unsigned long long, unsigned);

extern "C" __global__ void rotate(int *values, int amount) {
  auto grid = cudaCGGetIntrinsicHandle(cudaCGScopeGrid);
  int own = blockIdx.x * 64 + threadIdx.x;
  values[own] = own;
  cudaCGSynchronize(grid, 0);
  int next = values[(own + 64) % (gridDim.x * 64)];
  cudaCGSynchronize(grid, 0);
  values[own] = next + amount;
}
