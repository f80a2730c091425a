// Every kind of memory, copies between them, and symbols.
#include "expect.h"
#include <cstdint>
#include <vector>

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total = 100;
__managed__ int shared_with_host = 5;

__global__ void add_index(int *values) { values[threadIdx.x] += threadIdx.x; }
__global__ void weigh() { atomicAdd(&total, weights[threadIdx.x] * shared_with_host); }
__global__ void number_rows(char *rows, size_t pitch) {
  rows[blockIdx.x * pitch + threadIdx.x] = 10 * blockIdx.x + threadIdx.x;
}

cudaMemoryType type_of(const void *pointer) {
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

void device_memory() {
  int *a = zeros<int>(32), *b = zeros<int>(32), host[32];
  EXPECT((uintptr_t)a % 256 == 0 && type_of(a + 5) == cudaMemoryTypeDevice);
  EXPECT(type_of(host) == cudaMemoryTypeUnregistered);
  OK(cudaMemset(a, 0x101, 32 * sizeof(int)));
  add_index<<<1, 32>>>(a);
  OK(cudaMemcpy(b, a + 1, 31 * sizeof(int), cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(host, b, sizeof host, cudaMemcpyDeviceToHost));
  EXPECT(host[30] == 0x01010101 + 31 && host[31] == 0);

  FAILS(cudaErrorInvalidValue, cudaMemcpy(a, host, 1 << 30, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(a, host, 4, (cudaMemcpyKind)9));
  FAILS(cudaErrorInvalidValue, cudaMemset(host, 0, 4));
  FAILS(cudaErrorInvalidValue, cudaFree(host));
  FAILS(cudaErrorInvalidValue, cudaFree(a + 1));
  OK(cudaFree(a));
  FAILS(cudaErrorInvalidValue, cudaFree(a));
  OK(cudaFree(nullptr));
  FAILS(cudaErrorMemoryAllocation, cudaMalloc(&a, 1ull << 45));
  OK(cudaMalloc(&a, 0));
  EXPECT(a == nullptr);
  size_t free, all;
  OK(cudaMemGetInfo(&free, &all));
  EXPECT(0 < free && free < all);
}

void pitched_memory() {
  char *rows, flat[3][5], box[2][2][3];
  size_t pitch;
  OK(cudaMallocPitch(&rows, &pitch, 5, 3));
  number_rows<<<3, 5>>>(rows, pitch);
  OK(cudaMemset2D(rows + 1, pitch, 99, 2, 2));
  OK(cudaMemcpy2D(flat, 5, rows, pitch, 5, 3, cudaMemcpyDeviceToHost));
  EXPECT(pitch == 512 && flat[1][0] == 10 && flat[1][2] == 99 && flat[1][3] == 13 && flat[2][1] == 21);
  FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(flat, 4, rows, pitch, 5, 3, cudaMemcpyDeviceToHost));

  cudaMemcpy3DParms copy = {};
  OK(cudaMalloc3D(&copy.srcPtr, make_cudaExtent(5, 3, 3)));
  OK(cudaMemset3D(copy.srcPtr, 7, make_cudaExtent(5, 3, 3)));
  number_rows<<<6, 5>>>((char *)copy.srcPtr.ptr, copy.srcPtr.pitch);
  copy.srcPos = make_cudaPos(2, 1, 1);
  copy.dstPtr = make_cudaPitchedPtr(box, 3, 3, 2);
  copy.extent = make_cudaExtent(3, 2, 2);
  copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  EXPECT(box[0][0][0] == 42 && box[0][1][2] == 54 && box[1][1][1] == 7);
}

void host_visible_memory() {
  int *pinned, *managed, *mapped;
  OK(cudaHostAlloc(&pinned, 128, cudaHostAllocMapped));
  OK(cudaMallocManaged(&managed, 128));
  std::vector<int> own(32);
  OK(cudaHostRegister(own.data(), 128, cudaHostRegisterMapped));
  FAILS(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(own.data(), 128, 0));
  EXPECT(type_of(pinned) == cudaMemoryTypeHost && type_of(managed) == cudaMemoryTypeManaged);
  for (int *values : {pinned, managed, own.data()}) {
    for (int i = 0; i < 32; i++) values[i] = 1000;
    mapped = values;
    if (values != managed) OK(cudaHostGetDevicePointer(&mapped, values, 0));
    add_index<<<1, 32>>>(mapped);
    OK(cudaDeviceSynchronize());
    EXPECT(values[31] == 1031);
  }
#if CUDART_VERSION >= 13000
  OK(cudaMemPrefetchAsync(managed, 128, {cudaMemLocationTypeDevice, 0}, 0));
#else
  OK(cudaMemPrefetchAsync(managed, 128, 0));
#endif
  OK(cudaHostUnregister(own.data()));
  FAILS(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(own.data()));
  FAILS(cudaErrorInvalidValue, cudaFree(pinned));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(managed));
}

void stream_ordered_memory() {
  cudaMemPool_t pool;
  int *values;
  uint64_t used;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMallocAsync(&values, 1024, 0));
  OK(cudaMemsetAsync(values, 0, 1024));
  add_index<<<1, 32>>>(values);
  EXPECT(fetch(values + 9) == 9);
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT(used == 1024);
  OK(cudaFreeAsync(values, 0));
  OK(cudaDeviceSynchronize());
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT(used == 0);
}

void symbols() {
  int twenty = 20, sum, *address;
  size_t size;
  OK(cudaMemcpyToSymbol(weights, &twenty, 4, 4));
  shared_with_host *= 2;
  weigh<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(&sum, total, 4));
  OK(cudaGetSymbolAddress((void **)&address, total));
  OK(cudaGetSymbolSize(&size, weights));
  EXPECT(sum == 380 && fetch(address) == 380 && size == 16);
  FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(weights, &twenty, 4, 16));
  FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(sum, &twenty, 4));

  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(&sum, total, 4));
  EXPECT(sum == 100);
}

int main() {
  device_memory();
  pitched_memory();
  host_visible_memory();
  stream_ordered_memory();
  symbols();
  return verdict();
}
