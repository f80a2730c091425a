// Reaches CUDA only through `dlopen`, as Python does. The first argument says what to do, and the rest are files.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CALL(library, function, ...) ((int (*)())dlsym(library, #function))(__VA_ARGS__)
#define DRIVER(function, ...) ((__typeof__(function) *)dlsym(driver, #function))(__VA_ARGS__)

static void *driver;

// `cudaGraphAddDependencies` has one more parameter in CUDA 13.
static void use_runtime(const char *file) {
  void *runtime = dlopen(file, RTLD_NOW), *graph, *from, *to;
  int version = 0;
  size_t roots = 0, one = 1;
  CALL(runtime, cudaRuntimeGetVersion, &version);
  CALL(runtime, cudaGraphCreate, &graph, 0);
  CALL(runtime, cudaGraphAddEmptyNode, &from, graph, NULL, 0L);
  CALL(runtime, cudaGraphAddEmptyNode, &to, graph, NULL, 0L);
  if (version < 13000) CALL(runtime, cudaGraphAddDependencies, graph, &from, &to, one, 0L);
  else CALL(runtime, cudaGraphAddDependencies, graph, &from, &to, NULL, one);
  CALL(runtime, cudaGraphGetRootNodes, graph, NULL, &roots);
  printf("CUDA %d: %zu root\n", version / 1000, roots);
}

static void print_capability(void) {
  int major = 0;
  DRIVER(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  printf("capability %d\n", major);
}

static void launch(CUmodule module, const char *name, int blocks) {
  CUfunction kernel;
  CUdeviceptr values;
  int amount = 100, result = 0;
  void *arguments[] = {&values, &amount};
  DRIVER(cuModuleGetFunction, &kernel, module, name);
  DRIVER(cuMemAlloc_v2, &values, 1024);
  DRIVER(cuLaunchCooperativeKernel, kernel, blocks, 1, 1, 64, 1, 1, 0, NULL, arguments);
  DRIVER(cuMemcpyDtoH_v2, &result, values + 4, 4);
  DRIVER(cuMemFree_v2, values);
  printf("%d\n", result);
}

int main(int count, char **words) {
  CUcontext context;
  CUmodule module;
  driver = dlopen("libcuda.so", RTLD_NOW);
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  if (!strcmp(words[1], "runtimes")) {
    for (int index = 2; index < count; index++) use_runtime(words[index]);
  } else if (!strcmp(words[1], "load")) {
    print_capability();
    DRIVER(cuModuleLoad, &module, words[2]);
    launch(module, "reverse", 1);
    print_capability();
  } else if (!strcmp(words[1], "link")) {
    CUlinkState link;
    void *image;
    DRIVER(cuLinkCreate_v2, 0, NULL, NULL, &link);
    DRIVER(cuLinkAddFile_v2, link, CU_JIT_INPUT_PTX, words[2], 0, NULL, NULL);
    DRIVER(cuLinkAddFile_v2, link, CU_JIT_INPUT_LIBRARY, words[3], 0, NULL, NULL);
    DRIVER(cuLinkComplete, link, &image, NULL);
    DRIVER(cuModuleLoadData, &module, image);
    launch(module, "rotate", 3);
  } else {
    void (*function)(void) = NULL;
    DRIVER(cuGetProcAddress_v2, words[2], (void **)&function, 14000, 0, NULL);
    puts(function ? "found" : "not found");
    function();
  }
}
