// Modules, libraries, the linker, launches in every form, streams and graphs.
#include "show.h"

__global__ void twice(int *values, int) { values[threadIdx.x] *= 2; }
__global__ void sample(int *out, cudaTextureObject_t texture) { *out = tex1Dfetch<int>(texture, 1); }

const char *CALLER = R"(.version 7.0
.target sm_70
.address_size 64
.extern .func (.param .b32 result) answer();
.visible .entry ask(.param .u64 out, .param .u32 unused) {
  .reg .b32 %r;
  .reg .b64 %a;
  { .param .b32 result; call.uni (result), answer, (); ld.param.b32 %r, [result]; }
  ld.param.u64 %a, [out];
  st.global.u32 [%a], %r;
  ret;
})";
const char *CALLEE = R"(.version 7.0
.target sm_70
.address_size 64
.visible .func (.param .b32 result) answer() { st.param.b32 [result], 42; ret; })";

CUdeviceptr values;

void modules() {
  CUmodule module;
  CUlibrary library;
  CUkernel kernel;
  CUfunction function;
  CUdeviceptr bias;
  size_t bytes, offset;
  unsigned count;
  int attribute;
  SHOW(cuModuleLoad(&module, "no such file"));
  SHOW(cuModuleLoadData(&module, "this is no code"));
  OK(cuModuleLoadData(&module, ADD));
  SHOW(cuModuleGetFunction(&function, module, "subtract"));
  SHOW(cuModuleGetGlobal(&bias, &bytes, module, "offset"));
  VALUE((cuModuleGetFunctionCount(&count, module), count));
  OK(cuModuleGetFunction(&function, module, "add"));
  VALUE((cuFuncGetAttribute(&attribute, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function), attribute));
  VALUE((cuFuncGetAttribute(&attribute, CU_FUNC_ATTRIBUTE_PTX_VERSION, function), attribute));
  VALUE((cuFuncGetParamInfo(function, 1, &offset, &bytes), 10 * offset + bytes));
  VALUE((cuOccupancyMaxActiveBlocksPerMultiprocessor(&attribute, function, 256, 0), attribute));
  int grid, block;
  VALUE((cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, 0, 0), block));
  VALUE((cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, 0, 100), block));
  SHOW(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS, 1));
  OK(cuModuleUnload(module));

  OK(cuLibraryLoadData(&library, ADD, nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "add"));
  VALUE((cuLibraryGetGlobal(&bias, &bytes, library, "bias"), bytes));
  SHOW(cuLibraryGetManaged(&bias, &bytes, library, "offset"));
  OK(cuLibraryGetGlobal(&bias, nullptr, library, "bias"));
  OK(cuMemsetD32(bias, 1000, 1));
  OK(launch((CUfunction)kernel, 32, values, 1));
  // Each API launches the other's kernels.
  int amount = 2;
  void *arguments[] = {&values, &amount};
  VALUE(cudaLaunchKernel((void *)kernel, 1, 32, arguments));
  cudaGetFuncBySymbol(&function, (void *)twice);
  OK(launch(function, 32, values, 0));
  VALUE(fetch(values, 31));
  OK(cuLibraryUnload(library));

  CUlinkState link;
  void *image;
  OK(cuLinkCreate(0, nullptr, nullptr, &link));
  for (auto unit : {CALLER, CALLEE})
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)unit, strlen(unit) + 1, "unit", 0, nullptr, nullptr));
  OK(cuLinkComplete(link, &image, &bytes));
  OK(launch(load(image, "ask"), 1, values, 0));
  OK(cuLinkDestroy(link));
  VALUE(fetch(values));
}

void launches(CUfunction add) {
  struct {
    CUdeviceptr values;
    int amount;
  } packed{values, 1};
  size_t size = 12;
  void *each[] = {&packed.values, &packed.amount};
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CUlaunchAttribute cooperative{CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  CUlaunchConfig configuration;
  memset(&configuration, 0xff, sizeof configuration);
  configuration.gridDimX = 2, configuration.gridDimY = configuration.gridDimZ = 1;
  configuration.blockDimX = 16, configuration.blockDimY = configuration.blockDimZ = 1;
  configuration.sharedMemBytes = 0, configuration.hStream = nullptr;
  configuration.attrs = &cooperative, configuration.numAttrs = 1;

  OK(cuMemsetD32(values, 0, 32));
  OK(cuLaunchKernel(add, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
  OK(cuLaunchKernelEx(&configuration, add, each, nullptr));
  OK(cuLaunchCooperativeKernel(add, 4, 1, 1, 8, 1, 1, 0, nullptr, each));
  OK(cuFuncSetBlockShape(add, 16, 1, 1));
  OK(cuParamSetv(add, 0, &values, 8));
  OK(cuParamSeti(add, 8, 5));
  OK(cuParamSetSize(add, 12));
  OK(cuLaunchGrid(add, 2, 1));
  VALUE(fetch(values, 31));

  SHOW(launch(add, 0, values, 0));
  SHOW(launch(add, 257, values, 0));
  SHOW(launch(nullptr, 1, values, 0));
  SHOW(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 1 << 20, nullptr, each, nullptr));
  SHOW(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, each, extra));
  SHOW(cuLaunchCooperativeKernel(add, 1 << 20, 1, 1, 32, 1, 1, 0, nullptr, each));

  CUDA_RESOURCE_DESC resource{CU_RESOURCE_TYPE_LINEAR};
  resource.res.linear = {values, CU_AD_FORMAT_SIGNED_INT32, 1, 128};
  CUDA_TEXTURE_DESC sampling{};
  CUtexObject texture;
  OK(cuTexObjectCreate(&texture, &resource, &sampling, nullptr));
  sample<<<1, 1>>>((int *)values + 32, texture);
  VALUE(fetch(values, 32));
  OK(cuTexObjectDestroy(texture));
}

void graphs(CUcontext context, CUfunction add) {
  CUstream first, second;
  CUevent event;
  CUgraph graph;
  CUgraphExec instance;
  CUcontext owner;
  int *result, calls = 0;
  OK(cuMemAllocHost((void **)&result, 4));
  OK(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
  OK(cuStreamCreateWithPriority(&second, CU_STREAM_NON_BLOCKING, -1));
  VALUE((cuStreamGetCtx(first, &owner), owner == context));
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  OK(cuCtxSynchronize());

  OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemsetD32Async(values, 1, 32, first));
  OK(launch(add, 32, values, 2, first));
  OK(cuStreamEndCapture(first, &graph));
  OK(cuGraphInstantiate(&instance, graph, 0));
  OK(cuGraphLaunch(instance, first));
  OK(cuEventRecord(event, first));
  OK(cuStreamWaitEvent(second, event, 0));
  OK(cuMemcpyDtoHAsync(result, values, 4, second));
  OK(cuLaunchHostFunc(second, [](void *calls) { ++*(int *)calls; }, &calls));
  OK(cuStreamSynchronize(second));
  VALUE(*result + 1000 * calls);

  CUgraphNode fill, kernel, copy;
  int amount = 3;
  void *arguments[] = {&values, &amount};
  CUDA_MEMSET_NODE_PARAMS fills{values, 0, 7, 4, 32, 1};
  CUDA_KERNEL_NODE_PARAMS call{add, 1, 1, 1, 32, 1, 1, 0, arguments}, told;
  CUDA_MEMCPY3D copies{}, copied;
  copies.srcMemoryType = CU_MEMORYTYPE_DEVICE, copies.srcDevice = values;
  copies.dstMemoryType = CU_MEMORYTYPE_HOST, copies.dstHost = result;
  copies.WidthInBytes = 4, copies.Height = copies.Depth = 1;
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddMemsetNode(&fill, graph, nullptr, 0, &fills, context));
  OK(cuGraphAddKernelNode(&kernel, graph, &fill, 1, &call));
  OK(cuGraphAddMemcpyNode(&copy, graph, &kernel, 1, &copies, context));
  VALUE((cuGraphKernelNodeGetParams(kernel, &told), told.func == add ? *(int *)told.kernelParams[1] : 0));
  VALUE((cuGraphMemcpyNodeGetParams(copy, &copied), copied.srcDevice == values && copied.dstHost == result));
  OK(cuGraphInstantiate(&instance, graph, 0));
  amount = 4;
  OK(cuGraphExecKernelNodeSetParams(instance, kernel, &call));
  OK(cuGraphLaunch(instance, first));
  OK(cuStreamSynchronize(first));
  VALUE(*result);
  float time;
  SHOW(cuEventElapsedTime(&time, event, event));
}

int main() {
  CUcontext context = start();
  OK(cuMemAlloc(&values, 256));
  OK(cuMemsetD32(values, 0, 64));
  modules();
  CUfunction add = load(ADD, "add");
  launches(add);
  graphs(context, add);
}
