// `wgmma` in every type and layout, and the sparse and 8-bit-float forms of `mma`.
#include "record.h"

constexpr int TILE_BYTES = 12 * 1024, THREADS = 128, RESULTS = 18;

// What one thread brings.
struct Operands {
  uint32_t d[RESULTS], a[4], b[4], metadata;
};
// The descriptors count from the start of their tiles.
struct Layout {
  uint64_t descriptor;
  uint32_t accumulates;
};

#define D2 "{%0,%1}"
#define D4 "{%0,%1,%2,%3}"
#define D6 "{%0,%1,%2,%3,%4,%5}"
#define D12 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11}"
#define D18 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17}"
#define A2 "{%18,%19}"
#define A4 "{%18,%19,%20,%21}"
#define B1 "{%22}"
#define B2 "{%22,%23}"
#define B4 "{%22,%23,%24,%25}"
#define METADATA "%26"
#define SHARED_A "%27"
#define SHARED_B "%28"
#define SIX(n) "+r"(o.d[n]), "+r"(o.d[n + 1]), "+r"(o.d[n + 2]), "+r"(o.d[n + 3]), "+r"(o.d[n + 4]), "+r"(o.d[n + 5])
#define FOUR(x) "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])

// A type whose `run` is the PTX in `text`, where `p` says whether to accumulate.
#define FORM(name, text)                                                                                  \
  struct name {                                                                                           \
    static __device__ void run(Operands &o, uint64_t a, uint64_t b, uint32_t accumulates) {               \
      asm volatile("{.reg .pred p; setp.ne.u32 p, %29, 0; " text "}" : SIX(0), SIX(6), SIX(12)            \
                   : FOUR(o.a), FOUR(o.b), "r"(o.metadata), "l"(a), "l"(b), "r"(accumulates) : "memory"); \
    }                                                                                                     \
  }

template <class Form> __global__ void multiply(const uint4 *factors, const Operands *in, const Layout *layouts, uint32_t *out) {
  if (layouts)
    for (int i = threadIdx.x; i < 2 * TILE_BYTES / 16; i += THREADS) reinterpret_cast<uint4 *>(tiles())[i] = factors[i];
  proxy_fence();
  __syncthreads();
  Operands own = in[threadIdx.x];
  Layout layout = layouts ? layouts[blockIdx.x] : Layout{};
  uint64_t a = layout.descriptor + descriptor(at(tiles()), 0, 0, 0);
  Form::run(own, a, a + TILE_BYTES / 16, layout.accumulates);
  for (int i = 0; i < RESULTS; i++) out[(blockIdx.x * RESULTS + i) * THREADS + threadIdx.x] = own.d[i];
}

// Every swizzle: at the start of its pattern, further along a row, and from a later row with and without a base offset.
const std::vector<Layout> EVERY_LAYOUT = [] {
  std::vector<Layout> layouts = {{descriptor(0, 128, 256, 0), 0}, {descriptor(48, 400, 144, 0), 1}};
  for (int swizzle = 1; swizzle < 4; swizzle++) {
    layouts.push_back({descriptor(0, 512, 1024, swizzle), 1});
    layouts.push_back({descriptor(swizzle == 3 ? 256 : 32, 1024, 1024 >> (swizzle - 1), swizzle), 1});
    layouts.push_back({descriptor(384, 256, 1024, swizzle), 1});
    layouts.push_back({descriptor(384, 256, 1024, swizzle, 3), 1});
  }
  return layouts;
}();
const std::vector<Layout> ONE_LAYOUT = {{descriptor(0, 16, 1024, 1), 1}}, NO_LAYOUT;

template <class Form> void test(std::string name, Format d, Format a, Format b, const std::vector<Layout> &layouts) {
  for (Values values : {NEAR_ONE, TINY, ANY}) {
    if (values != NEAR_ONE && !a.exponent) break;
    Words factors = random_words(layouts.empty() ? 4 : TILE_BYTES / 4, a, values);
    for (uint32_t word : random_words(factors.size(), b, values == TINY ? NEAR_ONE : values)) factors.push_back(word);
    std::vector<Operands> operands(THREADS);
    for (Operands &own : operands) {
      memcpy(own.d, random_words(RESULTS, d, values).data(), sizeof own.d);
      memcpy(own.a, random_words(4, a, values).data(), sizeof own.a);
      memcpy(own.b, random_words(4, b, values == TINY ? NEAR_ONE : values).data(), sizeof own.b);
      // Some sums of integers overflow.
      if (!d.exponent) own.d[1] = 0x7ffff000, own.d[2] = 0x80001000;
      for (int nibble = 0; nibble < 8; nibble++)
        own.metadata = own.metadata << 4 | "\x4\xe\x8\x9\xc\xd"[random_word() % (a.exponent && a.bits == 32 ? 2 : 6)];
    }
    const std::vector<Layout> &used = values == NEAR_ONE || layouts.empty() ? layouts : ONE_LAYOUT;
    int blocks = used.empty() ? 1 : used.size();
    OnDevice<uint32_t> in_shared(factors), out(Words(blocks * RESULTS * THREADS));
    OnDevice<Operands> in(operands);
    OnDevice<Layout> where(used.empty() ? ONE_LAYOUT : used);
    multiply<Form><<<blocks, THREADS, 2 * TILE_BYTES + 1024>>>(
        (const uint4 *)in_shared.pointer, in.pointer, used.empty() ? nullptr : where.pointer, out.pointer);
    std::string title = name + ", " + NAMES_OF_VALUES[values];
    keep("operands of " + title, Words((uint32_t *)operands.data(), (uint32_t *)(operands.data() + THREADS)));
    keep("factors of " + title, factors);
    record(title, out.read());
  }
}

#define JOIN(a, b) a##b
#define NUMBERED(stem, line) JOIN(stem, line)
std::vector<void (*)()> tests;
#define TEST(d, a, b, layouts, name, text) \
  FORM(NUMBERED(Form, __LINE__), text);    \
  int NUMBERED(listed, __LINE__) = (tests.push_back([] { test<NUMBERED(Form, __LINE__)>(name, d, a, b, layouts); }), 0);
#define WGMMA(d, a, b, layouts, form, remark, operands)             \
  TEST(d, a, b, layouts, "wgmma" form ", " remark,                  \
       "wgmma.fence.sync.aligned; wgmma.mma_async" form " " operands \
       "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
#define MMA(d, a, b, form, remark, operands) TEST(d, a, b, NO_LAYOUT, "mma" form ", " remark, "mma" form " " operands ";")

WGMMA(F16, F16, F16, EVERY_LAYOUT, ".sync.aligned.m64n72k16.f16.f16.f16", "A in shared 1 1 0 0", D18 "," SHARED_A "," SHARED_B ",p,1,1,0,0")
WGMMA(F32, BF16, BF16, EVERY_LAYOUT, ".sync.aligned.m64n24k16.f32.bf16.bf16", "A in shared 1 1 0 1", D12 "," SHARED_A "," SHARED_B ",p,1,1,0,1")
WGMMA(F32, BF16, BF16, EVERY_LAYOUT, ".sync.aligned.m64n24k16.f32.bf16.bf16", "A in shared 1 1 1 0", D12 "," SHARED_A "," SHARED_B ",p,1,1,1,0")
WGMMA(F16, F16, F16, EVERY_LAYOUT, ".sync.aligned.m64n72k16.f16.f16.f16", "A in shared 1 1 1 1", D18 "," SHARED_A "," SHARED_B ",p,1,1,1,1")
WGMMA(F32, F16, F16, ONE_LAYOUT, ".sync.aligned.m64n24k16.f32.f16.f16", "A in registers -1 1 0", D12 "," A4 "," SHARED_B ",p,-1,1,0")
WGMMA(F32, F16, F16, ONE_LAYOUT, ".sync.aligned.m64n8k16.f32.f16.f16", "A in shared -1 -1 0 0", D4 "," SHARED_A "," SHARED_B ",p,-1,-1,0,0")
WGMMA(F32, F32, F32, EVERY_LAYOUT, ".sync.aligned.m64n24k8.f32.tf32.tf32", "A in shared 1 1", D12 "," SHARED_A "," SHARED_B ",p,1,1")
WGMMA(F32, F32, F32, ONE_LAYOUT, ".sync.aligned.m64n24k8.f32.tf32.tf32", "A in registers 1 -1", D12 "," A4 "," SHARED_B ",p,1,-1")
WGMMA(F32, E4M3, E4M3, EVERY_LAYOUT, ".sync.aligned.m64n24k32.f32.e4m3.e4m3", "A in shared 1 1", D12 "," SHARED_A "," SHARED_B ",p,1,1")
WGMMA(F32, E5M2, E4M3, ONE_LAYOUT, ".sync.aligned.m64n24k32.f32.e5m2.e4m3", "A in registers 1 1", D12 "," A4 "," SHARED_B ",p,1,1")
WGMMA(F32, E5M2, E5M2, ONE_LAYOUT, ".sync.aligned.m64n24k32.f32.e5m2.e5m2", "A in registers 1 1", D12 "," A4 "," SHARED_B ",p,1,1")
WGMMA(F16, E4M3, E5M2, ONE_LAYOUT, ".sync.aligned.m64n24k32.f16.e4m3.e5m2", "A in registers 1 1", D6 "," A4 "," SHARED_B ",p,1,1")
WGMMA(INTEGER, INTEGER, INTEGER, EVERY_LAYOUT, ".sync.aligned.m64n24k32.s32.s8.s8", "A in shared", D12 "," SHARED_A "," SHARED_B ",p")
WGMMA(INTEGER, INTEGER, INTEGER, ONE_LAYOUT, ".sync.aligned.m64n24k32.s32.u8.s8.satfinite", "A in registers", D12 "," A4 "," SHARED_B ",p")
WGMMA(INTEGER, INTEGER, INTEGER, ONE_LAYOUT, ".sync.aligned.m64n24k32.s32.s8.u8", "A in registers", D12 "," A4 "," SHARED_B ",p")
WGMMA(INTEGER, INTEGER, INTEGER, ONE_LAYOUT, ".sync.aligned.m64n24k256.s32.b1.b1.and.popc", "A in registers", D12 "," A4 "," SHARED_B ",p")
WGMMA(F32, F16, F16, EVERY_LAYOUT, ".sp.sync.aligned.m64n24k32.f32.f16.f16", "A in shared selector 0 1 1 0 0", D12 "," SHARED_A "," SHARED_B "," METADATA ",0,p,1,1,0,0")
WGMMA(F32, BF16, BF16, EVERY_LAYOUT, ".sp.sync.aligned.m64n24k32.f32.bf16.bf16", "A in shared selector 1 1 1 1 1", D12 "," SHARED_A "," SHARED_B "," METADATA ",1,p,1,1,1,1")
WGMMA(F16, F16, F16, ONE_LAYOUT, ".sp.sync.aligned.m64n24k32.f16.f16.f16", "A in registers selector 1 1 1 0", D6 "," A4 "," SHARED_B "," METADATA ",1,p,1,1,0")
WGMMA(F32, F32, F32, ONE_LAYOUT, ".sp.sync.aligned.m64n24k16.f32.tf32.tf32", "A in registers selector 1 1 1", D12 "," A4 "," SHARED_B "," METADATA ",1,p,1,1")
WGMMA(F32, E4M3, E4M3, ONE_LAYOUT, ".sp.sync.aligned.m64n24k64.f32.e4m3.e4m3", "A in registers selector 0 1 1", D12 "," A4 "," SHARED_B "," METADATA ",0,p,1,1")
WGMMA(INTEGER, INTEGER, INTEGER, ONE_LAYOUT, ".sp.sync.aligned.m64n24k64.s32.s8.s8", "A in shared selector 0", D12 "," SHARED_A "," SHARED_B "," METADATA ",0,p")
MMA(F32, E4M3, E4M3, ".sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", "dense", D4 "," A4 "," B2 "," D4)
MMA(F32, E5M2, E4M3, ".sync.aligned.m16n8k32.row.col.f32.e5m2.e4m3.f32", "dense", D4 "," A4 "," B2 "," D4)
MMA(F16, E4M3, E5M2, ".sync.aligned.m16n8k32.row.col.f16.e4m3.e5m2.f16", "dense", D2 "," A4 "," B2 "," D2)
MMA(F32, E4M3, E5M2, ".sync.aligned.m16n8k16.row.col.f32.e4m3.e5m2.f32", "dense", D4 "," A2 "," B1 "," D4)
MMA(F16, E5M2, E4M3, ".sync.aligned.m16n8k16.row.col.f16.e5m2.e4m3.f16", "dense", D2 "," A2 "," B1 "," D2)
MMA(F32, F16, F16, ".sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", "selector 3", D4 "," A2 "," B2 "," D4 "," METADATA ",3")
MMA(F16, F16, F16, ".sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", "selector 0", D2 "," A2 "," B2 "," D2 "," METADATA ",0")
MMA(F32, F16, F16, ".sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", "selector 0", D4 "," A4 "," B4 "," D4 "," METADATA ",0")
MMA(F32, BF16, BF16, ".sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32", "selector 1", D4 "," A4 "," B4 "," D4 "," METADATA ",1")
MMA(F32, F32, F32, ".sp::ordered_metadata.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", "selector 2", D4 "," A2 "," B2 "," D4 "," METADATA ",2")
MMA(F32, F32, F32, ".sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.tf32.tf32.f32", "selector 1", D4 "," A4 "," B4 "," D4 "," METADATA ",1")
MMA(INTEGER, INTEGER, INTEGER, ".sp::ordered_metadata.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32", "selector 1", D4 "," A2 "," B2 "," D4 "," METADATA ",1")
MMA(INTEGER, INTEGER, INTEGER, ".sp::ordered_metadata.sync.aligned.m16n8k64.row.col.satfinite.s32.u8.s8.s32", "selector 0", D4 "," A4 "," B4 "," D4 "," METADATA ",0")
MMA(INTEGER, INTEGER, INTEGER, ".sp::ordered_metadata.sync.aligned.m16n8k64.row.col.s32.s4.u4.s32", "selector 1", D4 "," A2 "," B2 "," D4 "," METADATA ",1")
MMA(INTEGER, INTEGER, INTEGER, ".sp::ordered_metadata.sync.aligned.m16n8k128.row.col.s32.s4.s4.s32", "selector 0", D4 "," A4 "," B4 "," D4 "," METADATA ",0")
MMA(F32, E4M3, E5M2, ".sp::ordered_metadata.sync.aligned.m16n8k64.row.col.f32.e4m3.e5m2.f32", "selector 0", D4 "," A4 "," B4 "," D4 "," METADATA ",0")

int main(int count, char **arguments) {
  begin(count, arguments);
  for (auto test : tests) test();
}
