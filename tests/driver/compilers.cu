// Kernels that NVRTC compiles and nvJitLink links, always to a cubin. With an argument, the first lacks a barrier.
#include "show.h"
#include <nvJitLink.h>
#include <nvrtc.h>

const char *REVERSE = R"(#include "barrier.h"
extern "C" __global__ void reverse(int *values, int amount) {
  __shared__ int staged[64];
  staged[threadIdx.x] = threadIdx.x;
  BARRIER;
  values[threadIdx.x] = staged[63 - threadIdx.x] + amount;
})";
const char *CALLER = R"(__device__ int scale(int);
extern "C" __global__ void call(int *values, int amount) { values[threadIdx.x] = scale(amount); })";
const char *CALLEE = "__device__ int scale(int value) { return 3 * value; }";

std::string architecture;

std::string compile(const char *source, const char *option, const char *header = "") {
  nvrtcProgram program;
  const char *header_name = "barrier.h", *options[] = {architecture.c_str(), option};
  nvrtcCreateProgram(&program, source, nullptr, 1, &header, &header_name);
  printf("compiled with %s: %s\n", option, nvrtcGetErrorString(nvrtcCompileProgram(program, 2, options)));
  bool is_ir = !strcmp(option, "-dlto");
  size_t size = 0;
  (is_ir ? nvrtcGetLTOIRSize : nvrtcGetCUBINSize)(program, &size);
  std::string code(size, 0);
  (is_ir ? nvrtcGetLTOIR : nvrtcGetCUBIN)(program, code.data());
  nvrtcDestroyProgram(&program);
  return code;
}

std::string link(bool optimizes, std::vector<std::string> inputs) {
  nvJitLinkHandle link;
  const char *options[] = {architecture.c_str(), "-lto"};
  nvJitLinkCreate(&link, 1 + optimizes, options);
  for (auto &input : inputs)
    nvJitLinkAddData(link, optimizes ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_CUBIN, input.data(), input.size(), "input");
  printf("linked: %d\n", nvJitLinkComplete(link) == NVJITLINK_SUCCESS);
  size_t size = 0;
  nvJitLinkGetLinkedCubinSize(link, &size);
  std::string code(size, 0);
  nvJitLinkGetLinkedCubin(link, code.data());
  nvJitLinkDestroy(&link);
  return code;
}

int main(int argc, char **) {
  start();
  int major, minor;
  CUdeviceptr values;
  OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  architecture = "-arch=sm_" + std::to_string(10 * major + minor);
  OK(cuMemAlloc(&values, 256));

  auto reverse = compile(REVERSE, "-std=c++17", argc > 1 ? "#define BARRIER" : "#define BARRIER __syncthreads()");
  OK(launch(load(reverse.data(), "reverse"), 64, values, 100));
  VALUE(fetch(values, 1));
  if (argc > 1) return 0;

  compile("no program", "-std=c++17");
  for (auto option : {"-dlto", "-rdc=true"}) {
    auto linked = link(option[1] == 'd', {compile(CALLER, option), compile(CALLEE, option)});
    OK(launch(load(linked.data(), "call"), 1, values, strlen(option)));
    VALUE(fetch(values));
  }
  link(false, {compile(CALLER, "-rdc=true")});
  OK(cuMemFree(values));
}
