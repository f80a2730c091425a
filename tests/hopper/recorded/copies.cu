// `cp.async`, `mbarrier`s, bulk copies, clusters, 128-bit atomics, and tensor maps that a kernel edits.
#include "record.h"

constexpr int THREADS = 64, WORDS = 1024;

__global__ void element_copies(const uint32_t *in, uint32_t *out) {
  __shared__ __align__(16) uint32_t tile[THREADS][12];
  __shared__ Mbarrier bar;
  uint32_t *own = tile[threadIdx.x];
  const uint32_t *from = in + 12 * threadIdx.x;
  if (threadIdx.x == 0) init(&bar, THREADS);
  __syncthreads();
  PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;", "r"(at(own)), "l"(from), "r"(threadIdx.x % 17));
  PTX("cp.async.commit_group;");
  PTX("cp.async.ca.shared.global [%0], [%1], 8, %2;", "r"(at(own + 4)), "l"(from + 4), "r"(threadIdx.x % 9));
  PTX("{.reg .pred p; setp.lt.u32 p, %2, 9; cp.async.ca.shared.global [%0], [%1], 4, p;}", "r"(at(own + 6)), "l"(from + 6), "r"(threadIdx.x));
  PTX("cp.async.commit_group; cp.async.wait_group 1;");
  out[threadIdx.x] = own[0] ^ own[3];
  PTX("cp.async.ca.shared.global.L2::128B [%0], [%1], 4;", "r"(at(own + 7)), "l"(from + 7));
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(at(&bar)));
  wait(&bar, 0);
  for (int i = 0; i < 8; i++) out[(i + 1) * THREADS + threadIdx.x] = tile[THREADS - 1 - threadIdx.x][i];
}

// One thread takes an `mbarrier` through its states, and notes after each step which parity counts as past.
__global__ void barrier_states(const uint32_t *, uint32_t *out) {
  __shared__ Mbarrier bar;
  if (threadIdx.x) return;
  unsigned b = at(&bar);
  uint64_t state;
  auto note = [&] { *out++ = is_past(&bar, 0) + 2 * is_past(&bar, 1); };
  init(&bar, 5), note();
  asm volatile("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;" : "=l"(state) : "r"(b) : "memory");
  asm volatile("mbarrier.pending_count.b64 %0, %1;" : "=r"(*out++) : "l"(state));
  PTX("mbarrier.expect_tx.shared.b64 [%0], 48;", "r"(b));
  PTX("mbarrier.arrive_drop.shared.b64 _, [%0];", "r"(b));
  PTX("mbarrier.arrive.shared.b64 _, [%0], 2;", "r"(b));
  note();
  PTX("mbarrier.complete_tx.shared.b64 [%0], 16;", "r"(b));
  note();
  PTX("mbarrier.complete_tx.shared.b64 [%0], 32;", "r"(b));
  note();
  asm volatile("{.reg .pred p; mbarrier.try_wait.shared.b64 p, [%1], %2; selp.u32 %0, 7, 0, p;}" : "=r"(*out++) : "r"(b), "l"(state) : "memory");
  PTX("mbarrier.complete_tx.shared.b64 [%0], 32;", "r"(b));
  for (int i = 0; i < 3; i++) arrive(&bar), note();
  expect(&bar, 32), note();
  PTX("cp.async.mbarrier.arrive.shared.b64 [%0]; cp.async.wait_all;", "r"(b));
  for (int i = 0; i < 3; i++) arrive(&bar), note();
  arrive(&bar), wait(&bar, 0), note();
  PTX("mbarrier.inval.shared.b64 [%0];", "r"(b));
  init(&bar, 1), note();
}

#define REDUCE(form, part) \
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group." form " [%0], [%1], 256;", "l"(out + 64 * part), "r"(at(tile + 64 * part)))

__global__ void bulk_copies(const uint32_t *in, uint32_t *out) {
  __shared__ __align__(16) uint32_t tile[WORDS];
  __shared__ Mbarrier bar;
  if (threadIdx.x) return;
  init(&bar, 1), proxy_fence();
  PTX("cp.async.bulk.prefetch.L2.global [%0], 64;", "l"(in));
  expect(&bar, sizeof tile), load_bulk(tile, in, sizeof tile, &bar), wait(&bar, 0);
  store_bulk(out, tile + 4, 48);
  REDUCE("add.f32", 1); REDUCE("add.f64", 2); REDUCE("add.noftz.f16", 3); REDUCE("add.noftz.bf16", 4);
  REDUCE("min.f16", 5); REDUCE("max.bf16", 6); REDUCE("add.u64", 7); REDUCE("min.s32", 8); REDUCE("max.s64", 9);
  REDUCE("inc.u32", 10); REDUCE("dec.u32", 11); REDUCE("and.b32", 12); REDUCE("or.b64", 13); REDUCE("xor.b32", 14);
  finish_stores();
}

#define SPECIAL(name) { asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); sum = sum * 7 + value; }
#define AXES(name) SPECIAL(name ".x"); SPECIAL(name ".y"); SPECIAL(name ".z")

// Each block sends to the next of its cluster in every way that there is.
__global__ void cluster_exchange(const uint32_t *in, uint32_t *out) {
  __shared__ __align__(16) uint32_t own[16], got[48];
  __shared__ Mbarrier bar;
  unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z), sum = 0, value;
  SPECIAL("cluster_nctarank");
  unsigned size = value;
  SPECIAL("cluster_ctarank");
  unsigned rank = value, next = (rank + 1) % size;
  AXES("clusterid"); AXES("nclusterid"); AXES("cluster_ctaid"); AXES("cluster_nctaid");
  if (threadIdx.x < 16) own[threadIdx.x] = in[16 * block + threadIdx.x];
  if (threadIdx.x < 48) got[threadIdx.x] = threadIdx.x;
  if (threadIdx.x == 0) init(&bar, 1), expect(&bar, 16 + 16 + 4 + 32 + (rank % 2 ? 0 : 32));
  proxy_fence();
  cluster_sync();
  if (threadIdx.x == 0) {
    unsigned to = in_block(at(got), next), report = in_block(at(&bar), next);
    PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2,%3,%2,%3}, [%1];", "r"(to), "r"(report), "r"(own[0]), "r"(sum));
    PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0+16], %2, [%1];", "r"(to), "r"(report), "r"(own[1]));
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0+32], [%2], 32, [%1];", "r"(to), "r"(report), "r"(at(own)));
    PTX("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.xor.b32 [%0+64], [%2], 16, [%1];", "r"(to), "r"(report), "r"(at(own + 8)));
    if (rank == 1)
      PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0+96], [%2], 32, [%1], %3;",
          "r"(at(got)), "r"(at(&bar)), "l"(in + 8 * block), "h"(uint16_t(0x5555 & ((1 << size) - 1))));
    uint32_t *theirs = static_cast<uint32_t *>(__cluster_map_shared_rank(got, next));
    theirs[32] = __cluster_query_shared_rank(theirs) + 16 * __cluster_query_shared_rank(got);
    theirs[33] = __isShared(theirs) + 2 * __isClusterShared(theirs) + 4 * __isShared(__cluster_map_shared_rank(got, rank));
    atomicAdd(static_cast<uint32_t *>(__cluster_map_shared_rank(got + 34, 0)), own[2]);
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(got[35]) : "r"(in_block(at(own + 15), next)) : "memory");
  }
  wait(&bar, 0);
  cluster_sync();
  if (threadIdx.x < 40) out[40 * block + threadIdx.x] = got[threadIdx.x];
}

// Every other compare-and-swap expects the wrong upper half.
__global__ void wide_atomics(const uint32_t *in, uint32_t *out) {
  uint64_t *cell = reinterpret_cast<uint64_t *>(out) + 6 * threadIdx.x, first = in[threadIdx.x] * 0x100000003, second = ~first * 5;
  asm volatile("{.reg .b128 a, b, old; mov.b128 a, {%4, %5}; atom.exch.b128 old, [%7], a; mov.b128 {%0, %1}, old;"
               "mov.b128 a, {%4, %6}; mov.b128 b, {%5, %4}; atom.acq_rel.gpu.cas.b128 old, [%7], a, b; mov.b128 {%2, %3}, old;}"
               : "=&l"(cell[2]), "=&l"(cell[3]), "=&l"(cell[4]), "=&l"(cell[5])
               : "l"(first), "l"(second), "l"(second + threadIdx.x % 2), "l"(cell) : "memory");
}

#define REPLACE(field, ...) PTX("tensormap.replace.tile." field ";", "r"(at(&draft)), ##__VA_ARGS__)
__device__ CUtensorMap published;

// A map that is made from zeros, as Triton makes them.
__global__ void edited_map(const uint32_t *in, uint32_t *out) {
  __shared__ __align__(128) CUtensorMap draft;
  __shared__ Mbarrier bar;
  if (threadIdx.x >= 32) return;
  reinterpret_cast<uint32_t *>(&draft)[threadIdx.x] = 0;
  __syncwarp();
  if (threadIdx.x == 0) {
    REPLACE("global_address.shared::cta.b1024.b64 [%0], %1", "l"(in));
    REPLACE("rank.shared::cta.b1024.b32 [%0], 1");
    REPLACE("box_dim.shared::cta.b1024.b32 [%0], 0, %1", "r"(32)); REPLACE("box_dim.shared::cta.b1024.b32 [%0], 1, %1", "r"(8));
    REPLACE("global_dim.shared::cta.b1024.b32 [%0], 0, %1", "r"(29)); REPLACE("global_dim.shared::cta.b1024.b32 [%0], 1, %1", "r"(7));
    REPLACE("global_stride.shared::cta.b1024.b64 [%0], 0, %1", "l"(uint64_t(80)));
    REPLACE("element_stride.shared::cta.b1024.b32 [%0], 0, %1", "r"(1)); REPLACE("element_stride.shared::cta.b1024.b32 [%0], 1, %1", "r"(1));
    REPLACE("elemtype.shared::cta.b1024.b32 [%0], 10"); REPLACE("interleave_layout.shared::cta.b1024.b32 [%0], 0");
    REPLACE("swizzle_mode.shared::cta.b1024.b32 [%0], 2"); REPLACE("fill_mode.shared::cta.b1024.b32 [%0], 1");
    init(&bar, 1), proxy_fence();
  }
  __syncwarp();
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;", "l"(&published), "r"(at(&draft)));
  PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(&published));
  if (threadIdx.x == 0) {
    expect(&bar, 512);
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %3}], [%2];", "r"(at(tiles())),
        "l"(&published), "r"(at(&bar)), "r"(0));
  }
  wait(&bar, 0);
  for (int i = threadIdx.x; i < 128; i += 32) out[i] = reinterpret_cast<uint32_t *>(tiles())[i];
}

void test(std::string name, void (*kernel)(const uint32_t *, uint32_t *), Values values = ANY, dim3 grid = 1, dim3 cluster = 1) {
  Words inputs = random_words(WORDS, F32, values), earlier = random_words(WORDS, F32, values);
  OnDevice<uint32_t> in(inputs), out(earlier);
  cudaLaunchAttribute shape{};
  shape.id = cudaLaunchAttributeClusterDimension;
  shape.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  cudaLaunchConfig_t config{grid, THREADS, 2048, nullptr, &shape, 1};
  cudaLaunchKernelEx(&config, kernel, in.pointer, out.pointer);
  keep("input of " + name, inputs);
  keep("memory before " + name, earlier);
  record(name, out.read());
}

int main(int count, char **arguments) {
  begin(count, arguments);
  test("cp.async", element_copies);
  test("the states of an mbarrier", barrier_states);
  test("bulk copies and reductions, any", bulk_copies);
  test("bulk copies and reductions, tiny", bulk_copies, TINY);
  test("clusters of 2", cluster_exchange, ANY, 6, 2);
  test("clusters of 3 by 2", cluster_exchange, ANY, {6, 4}, {3, 2});
  test("clusters of 2 by 2 by 2", cluster_exchange, ANY, {2, 2, 4}, {2, 2, 2});
  test("128-bit atomics", wide_atomics);
  test("a tensor map that a kernel has made", edited_map);
}
