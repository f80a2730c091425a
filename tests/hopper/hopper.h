// Hopper's instructions as functions, for the programs in this folder.
#pragma once
#include <cstdint>
#include <cuda.h>
#include <cuda_runtime.h>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

using Mbarrier = unsigned long long;

__device__ inline unsigned at(const volatile void *p) { return __cvta_generic_to_shared((const void *)p); }
__device__ inline unsigned in_block(unsigned address, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}
// Dynamic shared memory, from a multiple of 1024 on. A launch asks for that much more than it uses.
__device__ inline char *tiles() {
  extern __shared__ __align__(16) char dynamic[];
  return dynamic + (-at(dynamic) & 1023);
}

__device__ inline void init(Mbarrier *bar, unsigned count) { PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(at(bar)), "r"(count)); }
__device__ inline void arrive(Mbarrier *bar) { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(at(bar))); }
__device__ inline void expect(Mbarrier *bar, unsigned bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(bar)), "r"(bytes));
}
__device__ inline bool is_past(Mbarrier *bar, unsigned parity) {
  unsigned done;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
               : "=r"(done) : "r"(at(bar)), "r"(parity) : "memory");
  return done;
}
__device__ inline void wait(Mbarrier *bar, unsigned parity) {
  while (!is_past(bar, parity)) {}
}

__device__ inline void proxy_fence() { PTX("fence.proxy.async;"); }
__device__ inline void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;"); }
__device__ inline void load_bulk(void *to, const void *from, unsigned bytes, Mbarrier *bar) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", "r"(at(to)), "l"(from),
      "r"(bytes), "r"(at(bar)));
}
__device__ inline void store_bulk(void *to, const void *from, unsigned bytes) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;", "l"(to), "r"(at(from)), "r"(bytes));
}
__device__ inline void finish_stores() { PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"); }

// Offsets are in bytes. `swizzle` is 0 for none, and 1, 2 or 3 for spans of 128, 64 or 32 bytes.
__host__ __device__ inline uint64_t descriptor(uint64_t start, uint64_t leading, uint64_t stride, uint64_t swizzle, uint64_t phase = 0) {
  return (start & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | phase << 49 | swizzle << 62;
}

inline decltype(&cuTensorMapEncodeTiled) tensor_map_encoder() {
  void *entry = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &entry, 12000, cudaEnableDefault);
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(entry);
}
