// Usage: twins NAME ELEMENTS LAUNCHES < twins.cl. Prints what workloads.cu does, for the last launch.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  assert(argc == 4);
  const char *name = argv[1];
  int n = atoi(argv[2]), is_matmul = !strcmp(name, "matmul"), size = is_matmul ? lround(cbrt(32.0 * n) / 16) * 16 : n;
  size_t threads = size / (!strcmp(name, "histogram") ? 8 : !strcmp(name, "divergent") ? 32 : 1);
  size_t grid[] = {threads, threads}, block[] = {is_matmul ? 16 : 256, 16};

  char *source = NULL;
  size_t room = 0;
  assert(getdelim(&source, &room, 0, stdin) > 0);
  cl_platform_id platform;
  cl_device_id device;
  assert(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
  assert(!clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, name, NULL);

  int *data = calloc(n, sizeof(int));
  cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * sizeof(int), data, NULL);
  for (unsigned i = 0; i < n; i++) data[i] = is_matmul ? 0x3f800000 : i * 2654435761u >> 6;
  cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, n * sizeof(int), data, NULL);
  clSetKernelArg(kernel, 0, sizeof in, &in);
  clSetKernelArg(kernel, 1, sizeof out, &out);
  clSetKernelArg(kernel, 2, sizeof size, &size);

  double seconds = 0;
  for (int launch = 0; launch < atoi(argv[3]); launch++) {
    double start = now();
    assert(!clEnqueueNDRangeKernel(queue, kernel, 1 + is_matmul, NULL, grid, block, 0, NULL, NULL) && !clFinish(queue));
    seconds = now() - start;
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%f %ld\n", seconds, usage.ru_maxrss >> 10);
}
