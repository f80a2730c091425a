// One small kernel for each rule. With no argument all run in their sound forms; an argument names one to run in its faulty form.
#include <cooperative_groups.h>
#include <cstdio>
#include <map>
#include <string>
#include "hopper.h"
namespace cg = cooperative_groups;

struct Case {
  void (*kernel)(int *, bool);
  int blocks, threads;
  // The kernels before it in the stream. All but the first may start early, and so may it.
  void (*earlier[2])(int *, bool);
};
std::map<std::string, Case> cases;

// `data` has 1024 words, each its own index. All the blocks are in one cluster.
#define CASE(name, ...)                                   \
  __global__ void name(int *data, bool is_faulty);        \
  Case listed_##name = cases[#name] = {name, __VA_ARGS__}; \
  __global__ void name(int *data, bool is_faulty)
#define SOUND if (!is_faulty)
#define TILE_AND_BARRIER(arrivals)             \
  __shared__ __align__(128) int tile[64];      \
  __shared__ Mbarrier bar;                     \
  if (threadIdx.x == 0) init(&bar, arrivals);  \
  cluster_sync()

__device__ int *of_block(int *own, int rank) { return cg::this_cluster().map_shared_rank(own, rank); }

CASE(owner_started, 2, 32) {
  __shared__ int cell;
  SOUND cluster_sync();
  if (blockIdx.x == 0 && threadIdx.x == 0) *of_block(&cell, 1) = 1;
  cluster_sync();
}

CASE(owner_stays, 2, 32) {
  __shared__ int cell;
  if (threadIdx.x == 0) cell = 1;
  cluster_sync();
  if (blockIdx.x == 0) data[threadIdx.x] = *of_block(&cell, 1);
  SOUND PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
}

CASE(peers_meet, 2, 32) {
  __shared__ int cells[32];
  cluster_sync();
  of_block(cells, blockIdx.x ^ 1)[threadIdx.x] = 1;
  SOUND cluster_sync();
  __syncthreads();
  data[32 * blockIdx.x + threadIdx.x] = cells[threadIdx.x];
  cluster_sync();
}

CASE(rank_exists, 2, 1) {
  __shared__ int cell;
  cluster_sync();
  *of_block(&cell, blockIdx.x + is_faulty) = 1;
  cluster_sync();
}

CASE(relaxed_arrival, 2, 32) {
  __shared__ int cells[32];
  cells[threadIdx.x] = 1;
  SOUND PTX("fence.release.sync_restrict::shared::cta.cluster;");
  PTX("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  data[32 * blockIdx.x + threadIdx.x] = of_block(cells, blockIdx.x ^ 1)[threadIdx.x];
  cluster_sync();
}

CASE(arrival_scope, 2, 1) {
  TILE_AND_BARRIER(1);
  unsigned theirs = in_block(at(&bar), 1);
  if (blockIdx.x == 0) {
    *of_block(tile, 1) = 1;
    SOUND PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(theirs));
    else PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(theirs));
  } else {
    wait(&bar, 0);
    data[0] = tile[0];
  }
}

CASE(atomic_scope, 2, 1) {
  SOUND PTX("red.relaxed.cluster.add.u32 [%0], 1;", "l"(data));
  else atomicAdd_block(data, 1);
}

CASE(flag_scope, 2, 1) {
  if (blockIdx.x == 0) {
    data[1] = 5;
    SOUND PTX("fence.acq_rel.cluster;");
    else __threadfence_block();
    PTX("st.relaxed.cluster.u32 [%0], 1;", "l"(data));
  } else {
    for (int flag = 0; !flag;) asm volatile("ld.acquire.cluster.u32 %0, [%1];" : "=r"(flag) : "l"(data) : "memory");
    data[2] = data[1];
  }
}

CASE(all_arrive, 2, 32) {
  if (blockIdx.x == 0 || !is_faulty) PTX("barrier.cluster.arrive;");
  PTX("barrier.cluster.wait;");
}

CASE(reported_store, 2, 1) {
  TILE_AND_BARRIER(1);
  expect(&bar, 4);
  PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 7, [%1];", "r"(in_block(at(tile), blockIdx.x ^ 1)),
      "r"(in_block(at(&bar), blockIdx.x ^ 1)));
  SOUND wait(&bar, 0);
  cluster_sync();
  data[blockIdx.x] = tile[0];
  wait(&bar, 0);
}

CASE(source_stays, 2, 1) {
  TILE_AND_BARRIER(1);
  if (blockIdx.x == 0) return expect(&bar, 16), wait(&bar, 0), data[0] = tile[0], cluster_sync();
  tile[0] = tile[1] = tile[2] = tile[3] = 1, proxy_fence();
  PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];", "r"(in_block(at(tile), 0)),
      "r"(at(tile)), "r"(in_block(at(&bar), 0)));
  SOUND cluster_sync();
}

// A wait by another warp, even one that has come earlier, does not count.
CASE(each_reader_waits, 1, 64) {
  TILE_AND_BARRIER(1);
  if (threadIdx.x == 0) expect(&bar, sizeof tile), load_bulk(tile, data, sizeof tile, &bar);
  __syncthreads();
  if (threadIdx.x < 32) wait(&bar, 0);
  SOUND __syncthreads();
  data[64 + threadIdx.x] = tile[threadIdx.x];
}

CASE(all_bytes_expected, 1, 1) {
  TILE_AND_BARRIER(1);
  expect(&bar, is_faulty ? 128 : 256);
  load_bulk(tile, data, 128, &bar), load_bulk(tile + 32, data + 32, 128, &bar);
  wait(&bar, 0);
  data[64] = tile[40];
}

CASE(expected_in_time, 1, 1) {
  TILE_AND_BARRIER(1);
  load_bulk(tile, data, 128, &bar);
  if (is_faulty) arrive(&bar);
  PTX("mbarrier.expect_tx.shared.b64 [%0], 128;", "r"(at(&bar)));
  SOUND arrive(&bar);
  wait(&bar, 0);
  data[64] = tile[0];
}

CASE(all_bytes_come, 1, 32) {
  TILE_AND_BARRIER(1);
  if (threadIdx.x == 0) expect(&bar, 128), load_bulk(tile, data, 128, &bar);
  wait(&bar, 0);
  __syncwarp();
  if (threadIdx.x == 0) expect(&bar, 128), load_bulk(tile, data, is_faulty ? 80 : 128, &bar);
  wait(&bar, 1);
}

// Reads need no proxy fence before the copy that overwrites them, but they need an order.
CASE(readers_finish, 1, 64) {
  TILE_AND_BARRIER(1);
  for (int turn = 0; turn < 2; turn++) {
    if (threadIdx.x == 63) expect(&bar, sizeof tile), load_bulk(tile, data + 64 * turn, sizeof tile, &bar);
    wait(&bar, turn);
    data[128 + threadIdx.x] += tile[threadIdx.x];
    SOUND __syncthreads();
  }
}

CASE(fence_before_overwriting, 1, 1) {
  TILE_AND_BARRIER(1);
  tile[0] = 0;
  SOUND proxy_fence();
  expect(&bar, 16), load_bulk(tile, data, 16, &bar), wait(&bar, 0);
  data[64] = tile[0];
}

CASE(fence_for_the_space, 1, 32) {
  TILE_AND_BARRIER(1);
  data[threadIdx.x] = 1;
  SOUND PTX("fence.proxy.async.global;");
  PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
  if (threadIdx.x == 0) expect(&bar, 128), load_bulk(tile, data, 128, &bar), wait(&bar, 0);
}

// The fence may be in the thread that copies, if it comes after the barrier.
CASE(fence_on_the_way, 1, 64) {
  __shared__ __align__(16) int tile[64];
  tile[threadIdx.x] = 1;
  if (threadIdx.x == 0 && is_faulty) proxy_fence();
  __syncthreads();
  if (threadIdx.x == 0 && !is_faulty) proxy_fence();
  if (threadIdx.x == 0) store_bulk(data, tile, sizeof tile), finish_stores();
}

CASE(store_lands, 1, 1) {
  __shared__ __align__(16) int tile[4];
  tile[0] = tile[1] = tile[2] = tile[3] = 1, proxy_fence();
  store_bulk(data, tile, 16);
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
  tile[0] = 2;
  SOUND PTX("cp.async.bulk.wait_group 0;");
  data[8] = data[0] + tile[0];
}

CASE(sums_commute, 2, 1) {
  __shared__ __align__(16) int tile[4];
  tile[0] = tile[1] = tile[2] = tile[3] = blockIdx.x, proxy_fence();
  SOUND PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 16;", "l"(data), "r"(at(tile)));
  else store_bulk(data, tile, 16);
  finish_stores();
}

CASE(copy_fits, 1, 1) {
  TILE_AND_BARRIER(1);
  expect(&bar, 64), load_bulk(tile + (is_faulty ? 52 : 48), data, 64, &bar), wait(&bar, 0);
}

CASE(copy_is_aligned, 1, 1) {
  TILE_AND_BARRIER(1);
  expect(&bar, 64), load_bulk(tile, data + (is_faulty ? 2 : 4), 64, &bar), wait(&bar, 0);
}

CASE(source_is_written, 1, 1) {
  __shared__ __align__(16) int tile[4];
  tile[0] = tile[1] = tile[2] = 1;
  SOUND tile[3] = 1;
  proxy_fence(), store_bulk(data, tile, 16), finish_stores();
}

// B is 8 columns of 32 bytes, and A is in registers.
__device__ void begin_product(int (&d)[4], const int *b) {
  asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0,%1,%2,%3}, {%4,%4,%4,%4}, %5, 0;"
               "wgmma.commit_group.sync.aligned;"
               : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]) : "r"(threadIdx.x), "l"(descriptor(at(b), 128, 256, 0)) : "memory");
}
__device__ void finish_products(int (&d)[4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])::"memory");
}

CASE(product_sees_writes, 1, 128) {
  __shared__ __align__(128) int b[64];
  int d[4];
  if (threadIdx.x < 64) b[threadIdx.x] = 1;
  SOUND proxy_fence();
  __syncthreads();
  begin_product(d, b), finish_products(d);
  data[threadIdx.x] = d[0];
}

// The second warp copies for all four.
__device__ void multiply_copied(int *data, bool waits, bool meets) {
  __shared__ __align__(128) int b[64];
  int d[4];
  if (threadIdx.x / 16 == 2) PTX("cp.async.ca.shared.global [%0], [%1], 16;", "r"(at(b + threadIdx.x % 16 * 4)), "l"(data + 512));
  if (waits) PTX("cp.async.wait_all;");
  proxy_fence();
  if (meets) __syncthreads();
  begin_product(d, b), finish_products(d);
  data[threadIdx.x] = d[0];
}
CASE(operand_lands, 1, 128) { multiply_copied(data, !is_faulty, true); }
CASE(operand_is_handed_on, 1, 128) { multiply_copied(data, true, !is_faulty); }

CASE(own_warpgroup_only, 1, 256) {
  __shared__ __align__(128) int b[64];
  int d[4];
  if (threadIdx.x < 64) b[threadIdx.x] = 1;
  proxy_fence(), __syncthreads();
  begin_product(d, b);
  if (threadIdx.x < 128 || !is_faulty) finish_products(d);
  __syncthreads();
  if (threadIdx.x == 0) b[0] = 2;
  finish_products(d);
  data[threadIdx.x] = d[0];
}

// The last column of B is never written, and only the last lanes of every four hold it.
CASE(column_is_written, 1, 128) {
  __shared__ __align__(128) int b[64];
  int d[4];
  if (threadIdx.x < 64 && threadIdx.x % 32 < 28) b[threadIdx.x] = 1;
  proxy_fence(), __syncthreads();
  begin_product(d, b), finish_products(d);
  data[threadIdx.x] = is_faulty || threadIdx.x % 4 < 3 ? d[1] : d[0];
}

CASE(whole_warpgroup, 1, 128) {
  __shared__ __align__(128) int b[64];
  int d[4];
  if (threadIdx.x < 64) b[threadIdx.x] = 1;
  proxy_fence(), __syncthreads();
  if (threadIdx.x < 96 || !is_faulty) begin_product(d, b), finish_products(d);
}

CASE(within_reach, 2, 1) {
  __shared__ int cell;
  cluster_sync();
  SOUND PTX("st.shared::cluster.u32 [%0], 1;", "r"(in_block(at(&cell), blockIdx.x ^ 1)));
  else PTX("st.shared.u32 [%0], 1;", "r"(in_block(at(&cell), blockIdx.x ^ 1)));
  cluster_sync();
}

CASE(report_follows_copy, 2, 1) {
  TILE_AND_BARRIER(1);
  expect(&bar, 16);
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];", "r"(in_block(at(tile), blockIdx.x ^ 1)),
      "l"(data), "r"(in_block(at(&bar), blockIdx.x ^ !is_faulty)));
  wait(&bar, 0), cluster_sync();
}

// The arrival hands on what came before it, and the copy only its own bytes.
CASE(report_releases_nothing, 1, 64) {
  __shared__ int label;
  TILE_AND_BARRIER(1);
  if (threadIdx.x == 0) {
    SOUND label = data[1];
    expect(&bar, 16);
    if (is_faulty) label = data[1];
    load_bulk(tile, data, 16, &bar);
  }
  wait(&bar, 0);
  if (threadIdx.x == 32) data[64] = tile[0] + label;
}

// Many threads copy from one line, and only the first does not wait.
CASE(first_of_many_readers, 1, 16) {
  __shared__ __align__(16) int tiles[16][4];
  __shared__ Mbarrier bars[16];
  Mbarrier *bar = bars + threadIdx.x;
  init(bar, 1), expect(bar, 16), load_bulk(tiles[threadIdx.x], data, 16, bar);
  if (threadIdx.x > 0 || !is_faulty) wait(bar, 0);
  __syncthreads();
  if (threadIdx.x == 15) data[0] = 5;
  wait(bar, 0);
}

__device__ CUtensorMap edited_map;
__constant__ CUtensorMap map_of_data;

__device__ void load_by_edited_map(int *data, bool releases, bool acquires) {
  TILE_AND_BARRIER(1);
  edited_map = map_of_data;
  PTX("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;", "l"(&edited_map), "l"(data + 64));
  if (releases) PTX("fence.proxy.tensormap::generic.release.gpu;");
  if (acquires) PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(&edited_map));
  expect(&bar, sizeof tile);
  PTX("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];", "r"(at(tile)),
      "l"(&edited_map), "r"(0), "r"(at(&bar)));
  wait(&bar, 0);
  data[0] = tile[0];
}
CASE(map_is_released, 1, 1) { load_by_edited_map(data, !is_faulty, true); }
CASE(map_is_acquired, 1, 1) { load_by_edited_map(data, true, !is_faulty); }

// ptxas starts each of the three warpgroups with 168 registers, and 40 + 2 * 232 is just three times that.
__global__ void __launch_bounds__(384, 1) registers_suffice(int *, bool is_faulty) {
  if (threadIdx.x >= 256) PTX("setmaxnreg.dec.sync.aligned.u32 40;");
  else if (is_faulty) PTX("setmaxnreg.inc.sync.aligned.u32 240;");
  else PTX("setmaxnreg.inc.sync.aligned.u32 232;");
}
Case listed_registers = cases["registers_suffice"] = {registers_suffice, 1, 384};

__global__ void writes_first_word(int *data, bool) {
  cudaTriggerProgrammaticLaunchCompletion();
  data[0] = data[1] + 1;
}
__global__ void reads_to_its_end(int *data, bool) {
  data[0] = data[1] + 1;
}
__global__ void waits_first(int *, bool) { cudaGridDependencySynchronize(), cudaTriggerProgrammaticLaunchCompletion(); }
__global__ void waits_last(int *, bool) { cudaTriggerProgrammaticLaunchCompletion(), cudaGridDependencySynchronize(); }

// One thread may wait for all, and what the kernel before does not write may be read at once.
CASE(early_read, 1, 64, {writes_first_word}) {
  int constant = data[1];
  if (threadIdx.x == 0) cudaGridDependencySynchronize();
  SOUND __syncthreads();
  data[64 + threadIdx.x] = data[0] + constant;
}

CASE(early_write, 1, 1, {writes_first_word}) {
  SOUND cudaGridDependencySynchronize();
  data[1] = 0;
}

// A kernel that never lets the next start has done its reads by then, although its writes may not be visible.
CASE(no_trigger, 1, 1, {reads_to_its_end}) { data[1] = is_faulty ? data[0] : 0; }

CASE(two_back, 1, 1, {writes_first_word, waits_last}) {
  SOUND cudaGridDependencySynchronize();
  data[64] = data[0];
}

// That has no faulty form: the kernel between waits before it lets this one start.
CASE(held_back, 1, 1, {writes_first_word, waits_first}) { data[64] = data[0]; }

void launch(void (*kernel)(int *, bool), unsigned blocks, unsigned threads, bool starts_early, int *data, bool is_faulty) {
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeClusterDimension}, {cudaLaunchAttributeProgrammaticStreamSerialization}};
  attributes[0].val.clusterDim = {blocks, 1, 1};
  attributes[1].val.programmaticStreamSerializationAllowed = starts_early;
  cudaLaunchConfig_t config{blocks, threads, 0, nullptr, attributes, 2};
  cudaLaunchKernelEx(&config, kernel, data, is_faulty);
}

void run(const Case &it, bool is_faulty) {
  int host[1024], *data;
  for (int i = 0; i < 1024; i++) host[i] = i;
  cudaMalloc(&data, sizeof host);
  cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);
  CUtensorMap map;
  cuuint64_t size = 64, no_pitch = 0;
  cuuint32_t box = 64, step = 1;
  tensor_map_encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, data, &size, &no_pitch, &box, &step, CU_TENSOR_MAP_INTERLEAVE_NONE,
                       CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  cudaMemcpyToSymbol(map_of_data, &map, sizeof map);
  for (int i = 0; i < 2 && it.earlier[i]; i++) launch(it.earlier[i], 1, 1, i > 0, data, is_faulty);
  launch(it.kernel, it.blocks, it.threads, it.earlier[0], data, is_faulty);
  cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
  cudaFree(data);
}

int main(int count, char **arguments) {
  if (count > 1) run(cases.at(arguments[1]), true);
  else for (auto &[name, it] : cases) run(it, false);
  puts(cudaGetLastError() ? "FAIL" : "PASS");
}
