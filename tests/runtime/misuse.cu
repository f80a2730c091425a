// Faults between launches that take no second look at the host's memory. The argument names the case.
#include <cstdio>
#include <string>
#include <vector>

__global__ void set(int *x, int value) { x[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void take(int *out, const int *x) { *out = *x; }

int main(int, char **argv) {
  std::string name = argv[1];
  constexpr int LARGE = 1 << 15;
  int *x, *spare, result = 1;
  cudaStream_t stream;
  cudaMalloc(&x, (LARGE + 2) * sizeof(int));
  cudaMemset(x, 0, (LARGE + 2) * sizeof(int));
  cudaDeviceSynchronize();
  set<<<LARGE / 256, 256>>>(x, 1);
  if (name == "ignored" || name == "fetched") {
    for (int i = 0; i < 3; i++) set<<<1, 2048>>>(x, 1);
    if (name == "fetched") cudaGetLastError();
  } else if (name == "probes") {
    cudaMalloc(&spare, 1ull << 45), cudaSetDevice(9), cudaDeviceEnablePeerAccess(1, 0);
  } else if (name == "capture") {
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMalloc(&spare, 4);
    set<<<1, 1, 0, stream>>>(x, 1);
    cudaStreamEndCapture(stream, &graph);
  } else if (name == "describe") {
    cudaDeviceProp device;
    cudaGetDeviceProperties(&device, 0);
    printf("sm_%d%d with %d multiprocessors\n", device.major, device.minor, device.multiProcessorCount);
  } else if (name == "leak") {
    for (int i = 0; i < 3; i++) cudaMalloc(&spare, 100);
  } else if (name == "unwritten") {
    int ignored;
    cudaMalloc(&spare, 4);
    cudaMemcpy(&ignored, spare, 4, cudaMemcpyDeviceToHost);
  } else if (name == "no-opt-in") {
    set<<<1, 1, 64 * 1024>>>(x, 1);
  } else if (name == "reset") {
    cudaDeviceReset();
  } else if (name == "late-stream" || name == "late-stream-beside") {
    // The large launch has listed no bytes, since there was only one stream.
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    take<<<1, 1, 0, stream>>>(x + LARGE + 1, x + LARGE - (name == "late-stream"));
    cudaDeviceSynchronize();
    if (name == "late-stream") cudaMemcpy(&result, x + LARGE + 1, 4, cudaMemcpyDeviceToHost);
  } else if (name == "pageable") {
    std::vector<int> ones(16, 1);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMemcpy(x, ones.data(), 64, cudaMemcpyHostToDevice);
    take<<<1, 1, 0, stream>>>(x + LARGE, x);
  }
  cudaFree(x);
  puts(result == 1 ? "PASS" : "FAIL");
  return result != 1;
}
