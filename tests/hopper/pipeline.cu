// A persistent, warp-specialised product of matrices, built as CUTLASS builds its own. In each block of a cluster of two, one
// warp loads tiles through a ring of stages, and shares B with the other block. Two warpgroups multiply, and store each
// result through shared memory. The argument, if there is one, names a wait, an arrival or a fence to leave out.
#include <cstdio>
#include <cstring>
#include <vector>
#include "hopper.h"

constexpr int BLOCKS = 2, GROUPS = 2, STAGES = 2, TILES = 2, STEPS = 3;
constexpr int ROWS = 64 * GROUPS, COLUMNS = 16, DEPTH = 32;
constexpr int M = ROWS * BLOCKS, N = COLUMNS * TILES, K = DEPTH * STEPS;

#define PARTS(X)                                                                                                       \
  X(nothing) X(init_fence) X(first_cluster_sync) X(empty_wait) X(expect_bytes) X(full_wait) X(product_fence)           \
  X(product_commit) X(product_wait) X(last_product_wait) X(own_release) X(peer_release) X(reuse_wait) X(reuse_barrier) \
  X(store_fence) X(store_barrier) X(store_commit) X(last_store_wait) X(tail_wait)
#define LISTED(name) name,
#define QUOTED(name) #name,
enum Part { PARTS(LISTED) };
const char *const NAMES[] = {PARTS(QUOTED)};
#define KEPT(part) if (omitted != part)

struct Shared {
  struct alignas(1024) {
    int8_t a[ROWS][DEPTH], b[COLUMNS][DEPTH];
  } stages[STAGES];
  alignas(128) int results[GROUPS][64][COLUMNS];
  Mbarrier full[STAGES], empty[STAGES];
};
struct Maps {
  CUtensorMap a, b, c;
};

__device__ void produce(Shared &s, const Maps &maps, Part omitted) {
  for (int turn = 0; turn < TILES * STEPS; turn++) {
    int stage = turn % STAGES, k = turn % STEPS * DEPTH, half = blockIdx.x * COLUMNS / 2;
    KEPT(empty_wait) wait(&s.empty[stage], turn / STAGES % 2 ^ 1);
    KEPT(expect_bytes) expect(&s.full[stage], (ROWS + COLUMNS) * DEPTH);
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
        "r"(at(s.stages[stage].a)), "l"(&maps.a), "r"(k), "r"(blockIdx.x * ROWS), "r"(at(&s.full[stage])));
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], 3;",
        "r"(at(s.stages[stage].b[half])), "l"(&maps.b), "r"(k), "r"(turn / STEPS * COLUMNS + half), "r"(at(&s.full[stage])));
  }
  for (int turn = TILES * STEPS; turn < TILES * STEPS + STAGES; turn++)
    KEPT(tail_wait) wait(&s.empty[turn % STAGES], turn / STAGES % 2 ^ 1);
}

// One thread of the warpgroup tells each block, and they are in different warps.
__device__ void release(Shared &s, int turn, Part omitted) {
  unsigned rank = threadIdx.x % 128 / 64;
  if (threadIdx.x % 64 == 0 && omitted != (rank == blockIdx.x ? own_release : peer_release))
    PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(in_block(at(&s.empty[turn % STAGES]), rank)));
}

#define EIGHT(d) "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])

__device__ void consume(Shared &s, const Maps &maps, Part omitted) {
  int group = threadIdx.x / 128, thread = threadIdx.x % 128;
  for (int tile = 0; tile < TILES; tile++) {
    int d[8];
#pragma unroll 1
    for (int turn = tile * STEPS; turn < (tile + 1) * STEPS; turn++) {
      auto &stage = s.stages[turn % STAGES];
      KEPT(full_wait) wait(&s.full[turn % STAGES], turn / STAGES % 2);
      KEPT(product_fence) PTX("wgmma.fence.sync.aligned;");
      asm volatile("{.reg .pred p; setp.ne.u32 p, %10, 0;"
                   "wgmma.mma_async.sync.aligned.m64n16k32.s32.s8.s8 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, p;}"
                   : EIGHT(d) : "l"(descriptor(at(stage.a[64 * group]), 16, 256, 3)), "l"(descriptor(at(stage.b), 16, 256, 3)),
                   "r"(turn % STEPS) : "memory");
      KEPT(product_commit) PTX("wgmma.commit_group.sync.aligned;");
      KEPT(product_wait) PTX("wgmma.wait_group.sync.aligned 1;");
      if (turn % STEPS) release(s, turn - 1, omitted);
    }
    KEPT(last_product_wait) PTX("wgmma.wait_group.sync.aligned 0;");
    asm volatile("" : EIGHT(d)::"memory");
    release(s, (tile + 1) * STEPS - 1, omitted);

    if (thread == 0) KEPT(reuse_wait) PTX("cp.async.bulk.wait_group.read 0;");
    KEPT(reuse_barrier) PTX("bar.sync %0, 128;", "r"(1 + group));
    for (int i = 0; i < 8; i++) s.results[group][thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8][i / 4 * 8 + thread % 4 * 2 + i % 2] = d[i];
    KEPT(store_fence) PTX("fence.proxy.async.shared::cta;");
    KEPT(store_barrier) PTX("bar.sync %0, 128;", "r"(1 + group));
    if (thread == 0) {
      PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];", "l"(&maps.c), "r"(tile * COLUMNS),
          "r"(blockIdx.x * ROWS + 64 * group), "r"(at(s.results[group])));
      KEPT(store_commit) PTX("cp.async.bulk.commit_group;");
    }
  }
  if (thread == 0) KEPT(last_store_wait) PTX("cp.async.bulk.wait_group.read 0;");
}

__global__ void __cluster_dims__(BLOCKS, 1, 1) multiply(const __grid_constant__ Maps maps, Part omitted) {
  Shared &s = *reinterpret_cast<Shared *>(tiles());
  if (threadIdx.x == 0)
    for (int stage = 0; stage < STAGES; stage++) init(&s.full[stage], 1), init(&s.empty[stage], GROUPS * BLOCKS);
  KEPT(init_fence) PTX("fence.mbarrier_init.release.cluster;");
  KEPT(first_cluster_sync) PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
  if (threadIdx.x < 128 * GROUPS) consume(s, maps, omitted);
  else if (threadIdx.x == 128 * GROUPS) produce(s, maps, omitted);
}

template <class T> T *map_matrix(CUtensorMap *map, const std::vector<T> &host, cuuint64_t width, cuuint32_t box_rows, cuuint32_t box_width) {
  T *device;
  cudaMalloc(&device, host.size() * sizeof(T));
  cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
  cuuint64_t sizes[] = {width, host.size() / width}, pitch[] = {width * sizeof(T)};
  cuuint32_t box[] = {box_width, box_rows}, steps[] = {1, 1};
  bool is_factor = sizeof(T) == 1;
  tensor_map_encoder()(map, is_factor ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_INT32, 2, device, sizes, pitch, box,
                       steps, CU_TENSOR_MAP_INTERLEAVE_NONE, is_factor ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_NONE,
                       CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return device;
}

int main(int count, char **arguments) {
  int omitted = 0;
  while (count > 1 && strcmp(NAMES[omitted], arguments[1])) omitted++;
  std::vector<int8_t> a(M * K), b(N * K);
  std::vector<int> c(M * N), expected(M * N);
  for (int i = 0; i < M * K; i++) a[i] = i * i % 251;
  for (int i = 0; i < N * K; i++) b[i] = i * 7 % 241;
  for (int i = 0; i < M * N * K; i++) expected[i / K] += a[i / K / N * K + i % K] * b[i % (N * K)];
  Maps maps;
  map_matrix(&maps.a, a, K, ROWS, DEPTH);
  map_matrix(&maps.b, b, K, COLUMNS / 2, DEPTH);
  int *results = map_matrix(&maps.c, c, N, 64, COLUMNS);
  multiply<<<BLOCKS, 128 * GROUPS + 32, sizeof(Shared) + 1024>>>(maps, Part(omitted));
  cudaMemcpy(c.data(), results, c.size() * sizeof(int), cudaMemcpyDeviceToHost);
  puts(c == expected ? "PASS" : "FAIL");
}
