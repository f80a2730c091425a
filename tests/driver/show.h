// The programs that include this print what each call answers. Their `.out` is what they printed on a GPU.
#pragma once
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <string>
#include <vector>

inline const char *name(CUresult result) {
  const char *text = "?";
  cuGetErrorName(result, &text);
  return text;
}

inline void require(CUresult result, const char *call) {
  if (result != CUDA_SUCCESS) printf("%s: %s\n", call, name(result));
}

#define SHOW(...) printf("%s: %s\n", #__VA_ARGS__, name(__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define OK(...) require((__VA_ARGS__), #__VA_ARGS__)

inline int fetch(CUdeviceptr address, int index = 0) {
  int value = -1;
  OK(cuMemcpyDtoH(&value, address + 4 * index, 4));
  return value;
}

inline CUcontext start() {
  CUcontext primary;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuCtxSetCurrent(primary));
  return primary;
}

// add(int *values, int amount) adds `amount + bias` to each thread's element.
inline const char *ADD = R"(.version 7.0
.target sm_70
.address_size 64
.visible .global .align 4 .u32 bias = 100;
.visible .entry add(.param .u64 values, .param .u32 amount) .maxntid 256, 1, 1 {
  .reg .b32 %r<5>;
  .reg .b64 %a<2>;
  ld.param.u64 %a0, [values];
  ld.param.u32 %r0, [amount];
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %ntid.x;
  mov.u32 %r3, %tid.x;
  mad.lo.u32 %r1, %r1, %r2, %r3;
  mad.wide.u32 %a1, %r1, 4, %a0;
  ld.global.u32 %r2, [bias];
  ld.global.u32 %r4, [%a1];
  add.u32 %r0, %r0, %r2;
  add.u32 %r4, %r4, %r0;
  st.global.u32 [%a1], %r4;
  ret;
})";

inline CUfunction load(const void *image, const char *kernel) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  OK(cuModuleLoadData(&module, image));
  OK(cuModuleGetFunction(&function, module, kernel));
  return function;
}

inline CUresult launch(CUfunction function, int threads, CUdeviceptr values, int amount, CUstream stream = nullptr) {
  void *arguments[] = {&values, &amount};
  return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr);
}
