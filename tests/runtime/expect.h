// Each program here prints PASS, or every expectation that failed. They pass on a GPU too.
#pragma once
#include <cstdio>
#include <cuda_runtime.h>

inline int failures = 0;

inline void expect(bool holds, const char *what, int line, const char *instead = "") {
  if (!holds) failures++, printf("line %d: %s %s\n", line, what, instead);
}

inline void expect_status(cudaError_t status, cudaError_t wanted, const char *call, int line) {
  expect(status == wanted, call, line, cudaGetErrorName(status));
  cudaGetLastError();
}

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define OK(...) expect_status((__VA_ARGS__), cudaSuccess, #__VA_ARGS__, __LINE__)
#define FAILS(status, ...) expect_status((__VA_ARGS__), status, #__VA_ARGS__, __LINE__)

template <class T> T fetch(const T *device) {
  T value{};
  OK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault));
  return value;
}

template <class T> T *zeros(size_t count) {
  T *device = nullptr;
  OK(cudaMalloc(&device, count * sizeof(T)));
  OK(cudaMemset(device, 0, count * sizeof(T)));
  OK(cudaDeviceSynchronize());
  return device;
}

inline int verdict() {
  if (!failures) puts("PASS");
  return failures != 0;
}
