// expect: clean
// Constant, global, dynamic shared, local and parameter memory, through generic pointers, in a 3D launch.
#include "../harness.h"

struct Table { short entries[10]; signed char bias; };
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ long long start = -5;
__device__ const int *third_prime = primes + 2;

__device__ __noinline__ int through(const int *pointer) { return *pointer; }

__global__ void mix(Table table, longlong2 *out) {
  extern __shared__ int dynamic[];
  int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, block = blockIdx.y * gridDim.x + blockIdx.x;
  int local[5];
  for (int i = 0; i < 5; i++) local[i] = t * i;
  dynamic[t] = t + block;
  __syncthreads();
  const int *choices[] = {&primes[t % 4], &dynamic[59 - t], &local[t % 5], third_prime};
  out[block * 60 + t] = {through(choices[t % 4]) + start, table.entries[t % 10] + table.bias};
}

int main() {
  DeviceArray<longlong2> out(4 * 60);
  mix<<<dim3(2, 2), dim3(5, 4, 3), 60 * sizeof(int)>>>({{0, -1, -2, -3, -4, -5, -6, -7, -8, -9}, -100}, out.ptr);
  bool ok = true;
  auto got = out.read();
  for (int i = 0; i < 4 * 60; i++) {
    int t = i % 60, choices[] = {2, 59 - t + i / 60, t * (t % 5), 5};
    ok &= got[i].x == choices[t % 4] - 5 && got[i].y == -(t % 10) - 100;
  }
  return verdict(ok);
}
