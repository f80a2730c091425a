// expect: stream-race
// also: witness
// Two kernel nodes share a buffer, and no edge joins them.
#include "../harness.h"

__global__ void produce(int *x, int *) { x[threadIdx.x] = 5; }               // <- here
__global__ void consume(int *x, int *y) { y[threadIdx.x] = x[threadIdx.x]; }  // <- here

int main() {
  DeviceArray<int> x(32), y(32);
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  void *args[] = {&x.ptr, &y.ptr};
  cudaGraphNode_t node;
  for (void *kernel : {(void *)produce, (void *)consume}) {
    cudaKernelNodeParams p{kernel, dim3(1), dim3(32), 0, args, nullptr};
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &p);
  }
  cudaGraphExec_t exec;
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphLaunch(exec, 0);
  return verdict(y.read()[0] == 5);
}
