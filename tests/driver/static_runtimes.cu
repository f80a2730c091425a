// This file, a library that it links and one that it opens each have a runtime of their own, and share the memory.
#include <cstdio>
#include <dlfcn.h>

extern "C" int linked(int *);

__global__ void show(int *values) { printf("%d\n", values[1]); }

// It is the program's own, whatever its name.
extern "C" int cudaRelease(int *values) { return cudaFree(values); }

int main(int, char **words) {
  int *values;
  cudaMalloc(&values, 256);
  linked(values);
  // The second round finds the library at the same address, as it is in its file.
  for (int round = 0; round < 2; round++) {
    void *library = dlopen(words[1], RTLD_NOW);
    if (((int (*)(int *))dlsym(library, "opened"))(values)) puts("skipped: no GPU");
    dlclose(library);
  }
  show<<<1, 1>>>(values);
  return cudaRelease(values);
}
