// Device code in another file, a shared library and a `dlopen`ed one. With an argument, it calls the driver.
#include "../expect.h"
#include <cuda.h>
#include <dlfcn.h>

extern __device__ int factor;
__device__ int scaled(int);
extern "C" int linked(int *);

static __device__ int own = 1;
__global__ void across_files(int *out) { *out = scaled(factor) + own; }

int main(int argc, char **) {
  int *out = zeros<int>(1), five = 5;
  OK(cudaMemcpyToSymbol(factor, &five, 4));
  across_files<<<1, 1>>>(out);
  EXPECT(fetch(out) == 126);
  EXPECT(linked(out) == 0 && linked(out) == 0 && fetch(out) == 126 + 1 + 2);
  for (int round = 1; round <= 2; round++) {
    void *library = dlopen("libopened.so", RTLD_NOW);
    EXPECT(((int (*)(int *))dlsym(library, "opened"))(out) == 0 && fetch(out) == 129 + round);
    dlclose(library);
  }
  if (argc > 1) cuIpcCloseMemHandle((CUdeviceptr)out);
  return verdict();
}
