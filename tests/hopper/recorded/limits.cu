// Which tensor maps and which cluster launches CUDA accepts, and with which error it refuses the others.
#include <functional>
#include "record.h"

struct Tensor {
  int type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, rank = 3, interleave = 0, swizzle = 0, promotion = 0, fill = 0;
  int map_offset = 0;
  char *address;
  cuuint64_t sizes[6] = {64, 8, 8, 1, 1, 1}, strides[5] = {128, 1024, 8192, 8192, 8192};
  cuuint32_t box[6] = {16, 4, 4, 1, 1, 1}, steps[6] = {1, 1, 1, 1, 1, 1};
};

void encode(const char *name, Tensor t, std::function<void(Tensor &)> change) {
  alignas(128) char room[256];
  change(t);
  CUresult result = tensor_map_encoder()(
      reinterpret_cast<CUtensorMap *>(room + t.map_offset), CUtensorMapDataType(t.type), t.rank, t.address, t.sizes, t.strides, t.box,
      t.steps, CUtensorMapInterleave(t.interleave), CUtensorMapSwizzle(t.swizzle), CUtensorMapL2promotion(t.promotion),
      CUtensorMapFloatOOBfill(t.fill));
  printf("%d for a map with %s\n", result, name);
}
#define ENCODE(...) encode(#__VA_ARGS__, good, [](Tensor &t) { __VA_ARGS__; })

__global__ void plain() {}
__global__ void __cluster_dims__(2, 1, 1) in_pairs() {}
__global__ void __launch_bounds__(32, 1, 4) at_most_four() {}

cudaError_t launch(void (*kernel)(), dim3 grid, dim3 cluster) {
  cudaLaunchAttribute shape{};
  shape.id = cudaLaunchAttributeClusterDimension;
  shape.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  cudaLaunchConfig_t config{grid, 32, 0, nullptr, &shape, 1};
  return cudaLaunchKernelEx(&config, kernel);
}

cudaError_t launch(void (*kernel)(), dim3 grid) { return cudaLaunchKernel((void *)kernel, grid, 32, nullptr); }

void describe(const char *name, void (*kernel)()) {
  cudaFuncAttributes it;
  cudaFuncGetAttributes(&it, kernel);
  cudaLaunchConfig_t config{16, 32};
  int most = -1, clusters = -1;
  cudaError_t first = cudaOccupancyMaxPotentialClusterSize(&most, kernel, &config);
  cudaError_t second = cudaOccupancyMaxActiveClusters(&clusters, kernel, &config);
  printf("%s: must be set %d, %d by %d by %d, policy %d, non-portable %d; at most %d (%s); any clusters %d (%s)\n", name,
         it.clusterDimMustBeSet, it.requiredClusterWidth, it.requiredClusterHeight, it.requiredClusterDepth,
         it.clusterSchedulingPolicyPreference, it.nonPortableClusterSizeAllowed, most, cudaGetErrorName(first), clusters > 0,
         cudaGetErrorName(second));
}
#define CALL(...) printf("%s for %s\n", cudaGetErrorName(__VA_ARGS__), #__VA_ARGS__)

int main() {
  Tensor good;
  cudaMalloc(&good.address, 1 << 16);
  ENCODE(t.rank = 5); ENCODE(t.rank = 0); ENCODE(t.rank = 6); ENCODE(t.map_offset = 32); ENCODE(t.map_offset = 64);
  ENCODE(t.type = 12); ENCODE(t.type = 13); ENCODE(t.type = 16); ENCODE(t.address += 8); ENCODE(t.address += 16);
  ENCODE(t.address = nullptr); ENCODE(t.sizes[1] = 0); ENCODE(t.sizes[2] = 1ull << 32); ENCODE(t.sizes[2] = (1ull << 32) + 1);
  ENCODE(t.strides[0] = 136); ENCODE(t.strides[0] = 0); ENCODE(t.strides[0] = 16); ENCODE(t.strides[1] = 1ull << 40);
  ENCODE(t.box[1] = 0); ENCODE(t.box[1] = 256); ENCODE(t.box[1] = 257); ENCODE(t.box[0] = 12);
  ENCODE(t.box[0] = 256, t.box[1] = 256, t.box[2] = 1); ENCODE(t.box[0] = 256, t.box[1] = 228, t.box[2] = 2);
  ENCODE(t.box[0] = 256, t.box[1] = 229, t.box[2] = 2); ENCODE(t.box[0] = 256, t.box[1] = 256, t.box[2] = 256);
  ENCODE(t.steps[1] = 0); ENCODE(t.steps[1] = 8); ENCODE(t.steps[1] = 9); ENCODE(t.steps[0] = 0); ENCODE(t.steps[0] = 3);
  ENCODE(t.swizzle = 1); ENCODE(t.swizzle = 1, t.box[0] = 24); ENCODE(t.swizzle = 3, t.box[0] = 64);
  ENCODE(t.swizzle = 3, t.box[0] = 72); ENCODE(t.swizzle = 4); ENCODE(t.swizzle = 7); ENCODE(t.promotion = 3); ENCODE(t.promotion = 4);
  ENCODE(t.fill = 1); ENCODE(t.fill = 2); ENCODE(t.fill = 1, t.type = 1); ENCODE(t.interleave = 1); ENCODE(t.interleave = 1, t.rank = 2);
  ENCODE(t.interleave = 2); ENCODE(t.interleave = 2, t.swizzle = 1); ENCODE(t.interleave = 2, t.swizzle = 1, t.address += 16);
  ENCODE(t.interleave = 3);

  int has_clusters;
  cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0);
  printf("clusters %d\n", has_clusters);
  describe("plain", plain), describe("in pairs", in_pairs), describe("at most four", at_most_four);
  CALL(launch(plain, 8, 8)); CALL(launch(plain, 9, 2)); CALL(launch(plain, {4, 3}, {2, 2})); CALL(launch(plain, 9, 9));
  CALL(launch(plain, 4, 0)); CALL(launch(plain, 4, {0, 0, 0})); CALL(launch(in_pairs, 4)); CALL(launch(in_pairs, 3));
  CALL(launch(in_pairs, 4, 2)); CALL(launch(in_pairs, 4, 4)); CALL(launch(at_most_four, 8, 4)); CALL(launch(at_most_four, 8, 8));
  CALL(cudaFuncSetAttribute(plain, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  CALL(launch(plain, 16, 16)); CALL(launch(plain, 17, 17));
  describe("plain", plain);
  CALL(cudaFuncSetAttribute(plain, cudaFuncAttributeClusterDimMustBeSet, 1));
  CALL(cudaFuncSetAttribute(in_pairs, cudaFuncAttributeRequiredClusterWidth, 4));
  CALL(cudaFuncSetAttribute(plain, cudaFuncAttributeRequiredClusterWidth, 4));
  CALL(cudaFuncSetAttribute(plain, cudaFuncAttributeRequiredClusterHeight, 1));
  CALL(cudaFuncSetAttribute(plain, cudaFuncAttributeRequiredClusterDepth, 1));
  CALL(launch(plain, 8)); CALL(launch(plain, 6)); CALL(launch(plain, 8, 2));
  describe("plain", plain);
  CALL(cudaDeviceSynchronize());
}
