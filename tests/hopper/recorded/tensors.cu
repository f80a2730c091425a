// Tensor copies in both directions: every rank, type, swizzle and reduction, with boxes that reach outside the tensor.
#include "record.h"

constexpr int TILE_BYTES = 6 * 1024, TENSOR_BYTES = 24 * 1024, THREADS = 128;

enum Way { LOAD, STORE, ADD, MIN, MAX, INC, DEC, AND, OR, XOR };
const char *const NAMES_OF_WAYS[] = {"load", "store", "add", "min", "max", "inc", "dec", "and", "or", "xor"};

struct Copy {
  Way way;
  int rank, corner[5];
  unsigned offset, bytes;
};

#define CORNER "r"(c.corner[0]), "r"(c.corner[1]), "r"(c.corner[2]), "r"(c.corner[3]), "r"(c.corner[4])
#define COPY(text) PTX(text, "r"(at(tiles() + c.offset)), "l"(&map), "r"(at(&bar)), CORNER)
#define MOVE(rank, corner)                                                                                                  \
  case rank:                                                                                                                \
    if (c.way == LOAD) COPY("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " corner "], [%2];"); \
    if (c.way == STORE) COPY("cp.async.bulk.tensor." #rank "d.global.shared::cta.tile.bulk_group [%1, " corner "], [%0];"); \
    break
#define REDUCE(way_, name) \
  if (c.way == way_) COPY("cp.reduce.async.bulk.tensor.2d.global.shared::cta." name ".bulk_group [%1, {%3,%4}], [%0];")

// The word after the tile says whether a load brought as many bytes as were expected.
__global__ void move(const __grid_constant__ CUtensorMap map, Copy c, uint32_t *tile) {
  __shared__ Mbarrier bar;
  uint32_t *words = reinterpret_cast<uint32_t *>(tiles());
  for (int i = threadIdx.x; i < TILE_BYTES / 4; i += THREADS) words[i] = tile[i];
  if (threadIdx.x == 0) init(&bar, 1);
  proxy_fence();
  __syncthreads();
  if (threadIdx.x == 0) {
    expect(&bar, c.way == LOAD ? c.bytes : 0);
    switch (c.rank) {
      MOVE(1, "{%3}");
      MOVE(2, "{%3,%4}");
      MOVE(3, "{%3,%4,%5}");
      MOVE(4, "{%3,%4,%5,%6}");
      MOVE(5, "{%3,%4,%5,%6,%7}");
    }
    REDUCE(ADD, "add"); REDUCE(MIN, "min"); REDUCE(MAX, "max"); REDUCE(INC, "inc");
    REDUCE(DEC, "dec"); REDUCE(AND, "and"); REDUCE(OR, "or"); REDUCE(XOR, "xor");
    finish_stores();
    int tries = 0;
    while (!is_past(&bar, 0) && tries < 20000) tries++;
    tile[TILE_BYTES / 4] = tries < 20000;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < TILE_BYTES / 4; i += THREADS) tile[i] = words[i];
}

// By `CUtensorMapDataType`.
const struct {
  const char *name;
  unsigned bytes;
  Format format;
} TYPES[] = {{"u8", 1, INTEGER}, {"u16", 2, INTEGER}, {"u32", 4, INTEGER}, {"s32", 4, INTEGER}, {"u64", 8, INTEGER},
             {"s64", 8, INTEGER}, {"f16", 2, F16}, {"f32", 4, F32}, {"f64", 8, F32}, {"bf16", 2, BF16},
             {"f32.ftz", 4, F32}, {"tf32", 4, F32}, {"tf32.ftz", 4, F32}};
enum Type { U8, U16, U32, S32, U64, S64, HALF, SINGLE, DOUBLE, BRAIN, SINGLE_FTZ, TF32, TF32_FTZ };

struct Axis {
  unsigned size, box;
  int start;
  unsigned step = 1;
};
struct Options {
  int swizzle = 0;
  unsigned offset = 0;
  bool fills_with_nan = false;
  Values values = ANY;
};

void test(Way way, Type type, std::vector<Axis> axes, Options options = {}) {
  Copy copy{way, int(axes.size()), {}, options.offset, TYPES[type].bytes};
  cuuint64_t sizes[5], strides[5], stride = TYPES[type].bytes;
  cuuint32_t box[5], steps[5];
  std::string name = std::string(NAMES_OF_WAYS[way]) + " " + TYPES[type].name;
  for (int i = 0; i < copy.rank; i++) {
    Axis axis = axes[i];
    sizes[i] = axis.size, box[i] = axis.box, steps[i] = axis.step, copy.corner[i] = axis.start;
    strides[i] = stride = (stride * axis.size + 31) / 16 * 16;
    copy.bytes *= i ? (axis.box + axis.step - 1) / axis.step : axis.box;
    name += ", " + std::to_string(axis.box) + "/" + std::to_string(axis.step) + " of " + std::to_string(axis.size) +
            " from " + std::to_string(axis.start);
  }
  name += ", swizzle " + std::to_string(options.swizzle) + " at " + std::to_string(options.offset) +
          (options.fills_with_nan ? ", NaN, " : ", ") + NAMES_OF_VALUES[options.values];
  Words in_tensor = random_words(std::min<size_t>(stride, TENSOR_BYTES) / 4, TYPES[type].format, options.values);
  Words in_tile = random_words(TILE_BYTES / 4 + 1, TYPES[type].format, options.values);
  OnDevice<uint32_t> tensor(in_tensor), tile(in_tile);
  CUtensorMap map;
  if (stride > TENSOR_BYTES ||
      tensor_map_encoder()(&map, CUtensorMapDataType(type), copy.rank, tensor.pointer, sizes, strides, box, steps,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(options.swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                           CUtensorMapFloatOOBfill(options.fills_with_nan)))
    return void(printf("no map for %s\n", name.c_str()));
  move<<<1, THREADS, TILE_BYTES + 1024>>>(map, copy, tile.pointer);
  keep("tensor of " + name, in_tensor);
  keep("tile of " + name, in_tile);
  record(name, (way == LOAD ? tile : tensor).read());
}

int main(int count, char **arguments) {
  begin(count, arguments);
  for (Way way : {LOAD, STORE}) {
    int before = way == LOAD ? -1 : 0;
    test(way, U8, {{203, 64, 160}});
    test(way, U16, {{37, 16, 24}, {9, 5, 6}});
    test(way, U32, {{20, 8, 4 * before}, {5, 3, before}, {4, 2, 3}});
    test(way, U64, {{5, 4, 2}, {4, 3, 1}, {3, 2, before}, {3, 2, 2}});
    test(way, S32, {{9, 4, 4}, {3, 2, 0}, {3, 2, 1}, {2, 3, before}, {3, 2, 1}});
    test(way, U32, {{16, 8, 32}, {4, 4, 9}});
    test(way, U32, {{16, 8, 4}, {20, 7, 1, 3}, {6, 4, 3, 2}});
    test(way, U32, {{40, 16, 4, 2}, {6, 4, 1}});
    test(way, U16, {{40, 32, 16, 2}, {6, 4, 1}});
    for (int swizzle = 1; swizzle < 4; swizzle++)
      for (unsigned offset : {0, 384}) {
        test(way, HALF, {{75, 8u << swizzle, 24}, {20, 19, 3}}, {swizzle, offset});
        test(way, U8, {{64, 8u << swizzle, 16}, {12, 5, 1}, {3, 3, 0}}, {swizzle, offset});
      }
    for (Type type : {HALF, SINGLE, DOUBLE, BRAIN, SINGLE_FTZ, TF32, TF32_FTZ})
      for (Values values : {TINY, ANY}) test(way, type, {{61, 64, 0}, {11, 10, 2}}, {0, 0, true, values});
  }
  const std::vector<Axis> edge = {{29, 32, 0}, {9, 8, 2}};
  for (Type type : {U32, S32, U64, HALF, SINGLE, DOUBLE, BRAIN, SINGLE_FTZ})
    for (Values values : {TINY, ANY}) test(ADD, type, edge, {0, 0, false, values});
  for (Way way : {MIN, MAX})
    for (Type type : {U32, S32, U64, S64, HALF, BRAIN}) test(way, type, edge);
  for (Way way : {INC, DEC, AND, OR, XOR}) test(way, U32, edge, {3});
}
