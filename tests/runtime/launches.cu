// Properties, attributes, occupancy, cooperative launches, and launches that fail. With an argument, a kernel traps.
#include "expect.h"
#include <cooperative_groups.h>
#include <cuda_profiler_api.h>

#ifndef STATIC_WORDS
#define STATIC_WORDS 100
#endif

__global__ void __launch_bounds__(128) through_shared(int *out, int last) {
  __shared__ int fixed[STATIC_WORDS];
  extern __shared__ int dynamic[];
  if (threadIdx.x == 0) fixed[last % 100] = 2, dynamic[last] = 40;
  __syncthreads();
  if (threadIdx.x == 1) *out = fixed[last % 100] + dynamic[last];
}

__global__ void pass_around(int *slots, int *out) {
  if (threadIdx.x == 0) slots[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 1) out[blockIdx.x] = slots[(blockIdx.x + 1) % gridDim.x];
}

__global__ void give_up() { __trap(); }

cudaDeviceProp device;

// Picks the programming guide's figure for the generation that the device says it is of.
int figure(int turing, int ampere, int hopper) { return device.major == 7 ? turing : device.major == 8 ? ampere : hopper; }

void properties() {
  auto attribute = [](cudaDeviceAttr name) {
    int value = -1;
    OK(cudaDeviceGetAttribute(&value, name, 0));
    return value;
  };
  OK(cudaGetDeviceProperties(&device, 0));
  EXPECT(device.major * 10 + device.minor == figure(75, 80, 90) && device.warpSize == 32 && device.maxGridSize[2] == 65535);
  EXPECT(device.sharedMemPerBlockOptin == figure(64, 163, 227) << 10 && device.reservedSharedMemPerBlock == figure(0, 1024, 1024));
  EXPECT(device.maxBlocksPerMultiProcessor == figure(16, 32, 32) && device.memoryPoolsSupported && device.cooperativeLaunch);
  EXPECT(attribute(cudaDevAttrMultiProcessorCount) == device.multiProcessorCount);
  EXPECT(attribute(cudaDevAttrMaxThreadsPerMultiProcessor) == figure(1024, 2048, 2048));
  EXPECT(attribute(cudaDevAttrTextureAlignment) == 512);
  FAILS(cudaErrorInvalidDevice, cudaGetDeviceProperties(&device, 99));
  int version;
  OK(cudaRuntimeGetVersion(&version));
  EXPECT(version / 1000 == CUDART_VERSION / 1000);
  OK(cudaProfilerStop());
}

void attributes_and_occupancy() {
  cudaFuncAttributes kernel;
  OK(cudaFuncGetAttributes(&kernel, through_shared));
  EXPECT(kernel.sharedSizeBytes == 400 && kernel.maxThreadsPerBlock == 128);
  EXPECT(kernel.ptxVersion == __CUDA_ARCH_LIST__ / 10 && kernel.binaryVersion == figure(75, 80, 90));
  auto blocks = [](int threads, size_t shared) {
    int count = -1;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, through_shared, threads, shared));
    return count;
  };
  EXPECT(blocks(32, 0) == figure(16, 32, 32) && blocks(100, 0) == figure(8, 16, 16));
  EXPECT(blocks(32, 40000) == figure(1, 4, 5) && blocks(32, 60000) == 0);

  int *out = zeros<int>(1);
  through_shared<<<1, 32, 60000>>>(out, 14999);
  FAILS(cudaErrorInvalidValue, cudaGetLastError());
  FAILS(cudaErrorInvalidValue, cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  OK(cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  cudaLaunchConfig_t configuration = {1, 32, 60000};
  OK(cudaLaunchKernelEx(&configuration, through_shared, out, 14999));
  EXPECT(fetch(out) == 42 && blocks(32, 60000) == figure(1, 2, 3));
}

void cooperative_launch() {
  int blocks, threads;
  OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, pass_around));
  EXPECT(threads == 1024 && blocks == figure(1, 2, 2) * device.multiProcessorCount);
  int *slots = zeros<int>(blocks), *out = zeros<int>(blocks);
  void *arguments[] = {&slots, &out};
  OK(cudaLaunchCooperativeKernel(pass_around, blocks, 32, arguments));
  EXPECT(fetch(out) == 2 && fetch(out + blocks - 1) == 1);
  FAILS(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel(pass_around, blocks + 1, threads, arguments));
}

void bad_configurations() {
  cudaError_t bad_shape = CUDART_VERSION >= 13000 ? cudaErrorInvalidValue : cudaErrorInvalidConfiguration;
  dim3 shapes[][2] = {{0, 1}, {1, 0}, {1, 1025}, {1, {32, 33}}, {1, {1, 1, 65}}, {{1, 65536}, 1}};
  for (auto &[grid, block] : shapes) {
    give_up<<<grid, block>>>();
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaPeekAtLastError() == bad_shape);
    EXPECT(cudaGetLastError() == bad_shape && cudaGetLastError() == cudaSuccess);
  }
  through_shared<<<1, 129, 4>>>(nullptr, 0);
  FAILS(cudaErrorInvalidValue, cudaGetLastError());
}

void sticky_error() {
  int *out = zeros<int>(1), value;
  give_up<<<1, 1>>>();
  FAILS(cudaErrorLaunchFailure, cudaDeviceSynchronize());
  FAILS(cudaErrorLaunchFailure, cudaMemcpy(&value, out, 4, cudaMemcpyDeviceToHost));
  FAILS(cudaErrorLaunchFailure, cudaMalloc(&out, 4));
  OK(cudaGetDeviceCount(&value));
}

int main(int argc, char **) {
  properties();
  attributes_and_occupancy();
  cooperative_launch();
  bad_configurations();
  if (argc > 1) sticky_error();
  return verdict();
}
