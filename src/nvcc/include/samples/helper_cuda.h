// Toolkits up to 11.5 had a header of this name among their samples. This has the two checks that programs take from it.
#pragma once
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

inline void warpcheckRequire(int status, const char *what, const char *file, int line) {
  if (status == 0) return;
  fprintf(stderr, "%s:%d: %s failed with status %d\n", file, line, what, status);
  exit(EXIT_FAILURE);
}

#define checkCudaErrors(call) warpcheckRequire((int)(call), #call, __FILE__, __LINE__)
#define getLastCudaError(what) warpcheckRequire((int)cudaGetLastError(), what, __FILE__, __LINE__)
