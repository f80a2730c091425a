// expect: clean
// A barrier across the grid, in which one thread of each block polls while the others wait.
#include "../harness.h"

__global__ void rotate(int *data, unsigned *arrived) {
  int id = blockIdx.x * blockDim.x + threadIdx.x, next = data[(id + blockDim.x) % (gridDim.x * blockDim.x)];
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrived, 1);
    while (*(volatile unsigned *)arrived < gridDim.x) {}
    __threadfence();
  }
  __syncthreads();
  data[id] = next;
}

int main() {
  DeviceArray<int> data(table(40 * 64, [](int i) { return i; }));
  DeviceArray<unsigned> arrived(1);
  rotate<<<40, 64>>>(data.ptr, arrived.ptr);
  return verdict(data.read() == table(40 * 64, [](int i) { return (i + 64) % (40 * 64); }));
}
