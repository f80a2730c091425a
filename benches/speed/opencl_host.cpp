// Runs one kernel of kernels.h as OpenCL, from this folder. The second argument is the number of blocks.
#define CL_TARGET_OPENCL_VERSION 120
#include "host.h"
#include <CL/cl.h>
#include <cassert>

const char *SOURCE = R"(
#define KERNEL(name) kernel void name(global const float *values, global const int *keys, global float *out)
#define GLOBAL global
#define SHARED local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD (int)get_local_id(0)
#define BLOCK (int)get_group_id(0)
#define ATOMIC_ADD atomic_add
#define ATOMIC_MAX atomic_max
#include "kernels.h"
)";

int main(int, char **argv) {
  cl_platform_id platform;
  cl_device_id device;
  assert(!clGetPlatformIDs(1, &platform, nullptr));
  assert(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, nullptr, nullptr);
  assert(!clBuildProgram(program, 1, &device, "-I.", nullptr, nullptr));
  cl_kernel kernel = clCreateKernel(program, argv[1], nullptr);

  Buffers buffers;
  void *data[] = {buffers.values.data(), buffers.keys.data(), buffers.out.data()};
  cl_mem arguments[3];
  for (int i = 0; i < 3; i++) {
    arguments[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, Buffers::BYTES, data[i], nullptr);
    clSetKernelArg(kernel, i, sizeof(cl_mem), &arguments[i]);
  }
  size_t block = 256, threads = block * std::stoi(argv[2]);
  auto launch = [&] {
    assert(!clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &threads, &block, 0, nullptr, nullptr));
    assert(!clFinish(queue));
  };
  // The first launch compiles the kernel.
  launch();
  assert(!clEnqueueWriteBuffer(queue, arguments[2], CL_TRUE, 0, Buffers::BYTES, data[2], 0, nullptr, nullptr));
  double seconds = seconds_for(launch);
  assert(!clEnqueueReadBuffer(queue, arguments[2], CL_TRUE, 0, Buffers::BYTES, data[2], 0, nullptr, nullptr));
  buffers.print(seconds);
}
