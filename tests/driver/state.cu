// Contexts, memory, virtual memory and look-ups.
#include "show.h"
#include <thread>

void contexts() {
  CUcontext primary, created, current;
  CUdevice device;
  CUdeviceptr address;
  unsigned flags;
  int active;
  SHOW(cuDeviceGet(&device, 0));
  SHOW(cuInit(1));
  SHOW(cuInit(0));
  SHOW(cuDeviceGet(&device, 64));
  SHOW(cuCtxGetDevice(&device));
  SHOW(cuCtxSynchronize());
  SHOW(cuMemAlloc(&address, 4));
  SHOW(cuCtxPopCurrent(&current));
  SHOW(cuDevicePrimaryCtxRelease(0));

  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  VALUE((cuDevicePrimaryCtxGetState(0, &flags, &active), active));
  VALUE((cuCtxGetCurrent(&current), current == nullptr));
  OK(cuCtxPushCurrent(primary));
  std::thread([&] { SHOW(cuMemAlloc(&address, 8)); }).join();
#if CUDA_VERSION >= 13000
  OK(cuCtxCreate(&created, nullptr, CU_CTX_SCHED_YIELD, 0));
#else
  OK(cuCtxCreate(&created, CU_CTX_SCHED_YIELD, 0));
#endif
  VALUE((cuCtxGetFlags(&flags), flags & CU_CTX_SCHED_MASK));
  OK(cuMemAlloc(&address, 4));
  VALUE((cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, address), current == created));
  SHOW(cuCtxDestroy(primary));
  OK(cuCtxDestroy(created));
  VALUE((cuCtxGetCurrent(&current), current == primary));
  SHOW(cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, address));
  OK(cuDevicePrimaryCtxRelease(0));
  VALUE((cuDevicePrimaryCtxGetState(0, &flags, &active), active));
  SHOW(cuMemAlloc(&address, 12));
  OK(cuCtxSetCurrent(nullptr));

  // The runtime makes the primary context current, and the two share memory.
  cudaMalloc((void **)&address, 4);
  VALUE((cuCtxGetCurrent(&current), current == primary));
  OK(cuMemsetD32(address, 7, 1));
  VALUE((cudaMemcpy(&active, (void *)address, 4, cudaMemcpyDefault), active));
  SHOW(cuMemFree(address));
  SHOW(cuMemFree(address));
  VALUE(cudaGetLastError());
}

void describe(const char *what, CUdeviceptr address) {
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  int type = 9, managed = 0, ordinal = 9;
  CUdeviceptr on_device = 9, on_host = 9, one;
  void *values[] = {&type, &managed, &ordinal, &on_device, &on_host};
  OK(cuPointerGetAttributes(5, asked, values, address));
  printf("%s: type %d, managed %d, ordinal %d, on the device %d, on the host %d; %s, %s\n", what, type, managed, ordinal,
         on_device == address, on_host == address, name(cuPointerGetAttribute(&one, asked[3], address)),
         name(cuPointerGetAttribute(&one, asked[4], address)));
}

void memory() {
  CUdeviceptr a, b, managed, base;
  size_t pitch, bytes;
  int *pinned, rows[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};
  SHOW(cuMemAlloc(&a, 0));
  SHOW(cuMemFree(0));
  SHOW(cuMemAllocPitch(&b, &pitch, 16, 3, 3));
  OK(cuMemAlloc(&a, 64));
  OK(cuMemAllocPitch(&b, &pitch, 16, 3, 4));
  OK(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
  OK(cuMemHostAlloc((void **)&pinned, 64, CU_MEMHOSTALLOC_DEVICEMAP));
  describe("device", a + 4);
  describe("managed", managed);
  describe("pinned", (CUdeviceptr)pinned);
  describe("pageable", (CUdeviceptr)rows);
  VALUE((cuMemGetAddressRange(&base, &bytes, a + 9), base == a ? bytes : 0));
  SHOW(cuMemGetAddressRange(&base, &bytes, (CUdeviceptr)rows));

  OK(cuMemsetD8(a, 1, 64));
  OK(cuMemsetD16(a + 4, 0x0203, 2));
  SHOW(cuMemsetD32(a + 2, 0, 1));
  SHOW(cuMemsetD32(a, 0, 17));
  SHOW(cuMemcpyHtoD(a + 32, rows, 48));
  VALUE(fetch(a, 0) + fetch(a, 1));
  OK(cuMemsetD2D32(b, pitch, 77, 4, 3));
  CUDA_MEMCPY2D flat{};
  flat.srcMemoryType = CU_MEMORYTYPE_HOST, flat.srcHost = rows, flat.srcPitch = 16, flat.srcXInBytes = 4, flat.srcY = 1;
  flat.dstMemoryType = CU_MEMORYTYPE_DEVICE, flat.dstDevice = b, flat.dstPitch = pitch;
  flat.WidthInBytes = 8, flat.Height = 2;
  OK(cuMemcpy2D(&flat));
  CUDA_MEMCPY3D box{};
  box.srcMemoryType = CU_MEMORYTYPE_DEVICE, box.srcDevice = b, box.srcPitch = pitch, box.srcHeight = 1;
  box.dstMemoryType = CU_MEMORYTYPE_HOST, box.dstHost = pinned, box.dstPitch = 12, box.dstHeight = 1;
  box.WidthInBytes = 12, box.Height = 1, box.Depth = 3;
  OK(cuMemcpy3D(&box));
  for (int i = 0; i < 9; i++) printf("%d%c", pinned[i], i < 8 ? ' ' : '\n');

  CUstream stream;
  CUmemoryPool pool;
  cuuint64_t used;
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  OK(cuMemAllocAsync(&base, 512, stream));
  VALUE((cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used), used));
  OK(cuMemFreeAsync(base, stream));
  OK(cuStreamSynchronize(stream));
  SHOW(cuMemFreeHost((void *)a));
  OK(cuMemFreeHost(pinned));
}

void virtual_memory() {
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle first, second;
  CUdeviceptr range;
  size_t page;
  VALUE((cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM), page));
  SHOW(cuMemCreate(&first, page / 2, &properties, 0));
  OK(cuMemAddressReserve(&range, 32ull << 30, 0, 0, 0));
  OK(cuMemCreate(&first, page, &properties, 0));
  OK(cuMemCreate(&second, page, &properties, 0));
  OK(cuMemMap(range, page, 0, first, 0));
  OK(cuMemRelease(first));
  SHOW(cuMemMap(range, page, 0, second, 0));
  SHOW(cuMemSetAccess(range, 2 * page, &access, 1));
  OK(cuMemSetAccess(range, page, &access, 1));
  CUdeviceptr seam = range + page;
  OK(cuMemsetD32(seam - 8, 5, 2));

  // A buffer across two mappings, of which the second then moves.
  OK(cuMemMap(seam, page, 0, second, 0));
  OK(cuMemSetAccess(seam, page, &access, 1));
  OK(cuMemsetD32(seam - 4, 6, 3));
  OK(launch(load(ADD, "add"), 4, seam - 8, 1));
  VALUE(fetch(seam, -2));
  OK(cuMemUnmap(seam, page));
  OK(cuMemMap(seam + 3 * page, page, 0, second, 0));
  OK(cuMemSetAccess(seam + 3 * page, page, &access, 1));
  VALUE(fetch(seam + 3 * page, 1) + fetch(seam, -1));
  SHOW(cuMemAddressFree(range, 32ull << 30));
  OK(cuMemUnmap(range, page));
  OK(cuMemUnmap(seam + 3 * page, page));
  OK(cuMemRelease(second));
  SHOW(cuMemAddressFree(range, 32ull << 30));
}

void *look_up(const char *function, int version, int flags = CU_GET_PROC_ADDRESS_DEFAULT) {
  void *found = nullptr;
  cuGetProcAddress(function, &found, version, flags, nullptr);
  return found;
}

void look_ups() {
  void *function;
  CUdriverProcAddressQueryResult found;
  int count = 0;
  SHOW(cuGetProcAddress("cuNoSuchFunction", &function, 12000, 0, &found));
  VALUE(found);
  VALUE(look_up("cuMemAlloc", 12000) == (void *)cuMemAlloc);
  VALUE(look_up("cuCtxCreate", 11030) == look_up("cuCtxCreate", 12050));
  VALUE(look_up("cuMemcpy", 12000) == look_up("cuMemcpy", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
  VALUE(look_up("cuGraphicsUnregisterResource", 12000) != nullptr);
  VALUE(cudaGetDriverEntryPointByVersion("cuDeviceGetCount", &function, 12000, cudaEnableDefault, nullptr));
  VALUE((((CUresult(*)(int *))function)(&count), count > 0));
}

int main() {
  contexts();
  memory();
  virtual_memory();
  look_ups();
}
