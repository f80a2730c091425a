// Kernels as they were written for Kepler. All are right in lockstep, and none has a mask to go by.
#include <algorithm>
#include <cassert>

#include "../../programs/harness.h"

// Each row of a block of 8 by 6 scans itself, so a warp holds four rows and the last warp is half full.
__global__ void scan_rows(int *data, int rows) {
  __shared__ volatile int s[6][8];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.x * blockDim.y + y;
  if (row >= rows) return;
  s[y][x] = data[row * 8 + x];
  for (int step = 1; step < blockDim.x; step *= 2)
    if (x >= step) s[y][x] += s[y][x - step];
  data[row * 8 + x] = s[y][x];
}

// Lanes leave the loop at different turns, and those that stay count each other.
__global__ void count_company(const int *turns, int *out) {
  int seen = 0;
  for (int turn = 0; turn < turns[threadIdx.x]; turn++) {
    if (turn == 1 && threadIdx.x % 3 == 0) continue;
    seen += __popc(__ballot(1));
  }
  out[threadIdx.x] = seen + __shfl_xor(seen, 1);
}

__device__ __noinline__ int half_sum(volatile int *s, int lane, int value) {
  assert(lane < 16);
  s[lane] = value;
  for (int step = 8; step > 0; step /= 2)
    if (lane < step) s[lane] += s[lane + step];
  if (lane % 2) return s[0];
  return s[0] + 1000 * __any(value < 0);
}

// Each half of the warp calls the function from a side of its own.
__global__ void sum_halves(int *out) {
  __shared__ int s[32];
  int t = threadIdx.x;
  if (t < 16) out[t] = half_sum(s, t, t);
  else out[t] = 2 * half_sum(s + 16, t - 16, -t);
}

__device__ __noinline__ int depth(int n) { return n == 0 ? 0 : __popc(__ballot(1)) + depth(n - 1); }
__global__ void recurse(int *out) { out[threadIdx.x] = depth(threadIdx.x % 4); }

// The lanes of each case find each other, and all are together again afterwards.
__global__ void by_case(const int *kinds, int *out) {
  __shared__ volatile unsigned s[32];
  unsigned peers;
  switch (kinds[threadIdx.x]) {
    case 0: peers = __ballot(1); break;
    case 1: peers = __ballot(threadIdx.x > 8) + 1; break;
    case 2: peers = __any(threadIdx.x == 2) + 2; break;
    case 3: peers = __all(threadIdx.x > 2) * 3; break;
    case 4: peers = __shfl((int)threadIdx.x, 4); break;
    case 5: peers = __shfl_up((int)threadIdx.x, 8); break;
    case 6: peers = 66; break;
    default: return;
  }
  s[threadIdx.x] = peers;
  out[threadIdx.x] = s[threadIdx.x & ~3];
}

struct Rule { __device__ virtual int apply(int x) const = 0; };
struct Count : Rule { __device__ int apply(int) const override { return __popc(__ballot(1)); } };
struct Twice : Rule { __device__ int apply(int x) const override { return 2 * x; } };
struct Lowest : Rule { __device__ int apply(int x) const override { return __shfl(x, __ffs(__ballot(1)) - 1); } };
__device__ __noinline__ int follow(const Rule *rule, int x) { return rule->apply(x); }

__global__ void by_rule(int *out) {
  Count count; Twice twice; Lowest lowest;
  const Rule *rules[] = {&count, &twice, &lowest};
  out[threadIdx.x] = follow(rules[threadIdx.x % 3], threadIdx.x + 100);
}

// The last warp of a block sum, in a function whose barriers depend on its argument.
__device__ __noinline__ int block_sum(volatile int *s, int n) {
  int t = threadIdx.x;
  for (; n > 64; n /= 2) {
    __syncthreads();
    if (t < n / 2) s[t] += s[t + n / 2];
  }
  __syncthreads();
  if (t < 32)
    for (int step = 32; step > 0; step /= 2) s[t] += s[t + step];
  return t < 32 ? s[0] : 0;
}

__global__ void sum_block(int *out) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = threadIdx.x;
  int sum = block_sum(dynamic, blockDim.x);
  if (threadIdx.x < 32) out[threadIdx.x] = sum + __shfl_down(sum, 1);
}

// A warp walks a tree, with a queue in shared memory.
__global__ void count_nodes(int limit, int *out) {
  __shared__ volatile int queue[256], tail;
  int lane = threadIdx.x, head = 0;
  if (lane == 0) queue[0] = 1, tail = 1;
  while (head < tail) {
    int end = min(tail, head + 32), node = head + lane < end ? queue[head + lane] : limit;
    unsigned parents = __ballot(2 * node + 1 < limit);
    if (2 * node + 1 < limit) {
      int at = tail + 2 * __popc(parents & ((1u << lane) - 1));
      queue[at] = 2 * node, queue[at + 1] = 2 * node + 1;
    }
    if (lane == 0) tail += 2 * __popc(parents);
    head = end;
  }
  out[lane] = tail;
}

// The arguments overlap.
__global__ void copy(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }

template <class F> bool holds(const char *name, const DeviceArray<int> &array, F expected) {
  bool ok = array.read() == table(array.size, [&](int i) -> int { return expected(i); });
  if (!ok) printf("%s is wrong\n", name);
  return ok;
}

int main() {
  bool ok = true;
  DeviceArray<int> rows(std::vector<int>(88, 1)), out(32), line(table(33, [](int i) { return i; }));
  scan_rows<<<2, dim3(8, 6)>>>(rows.ptr, 11);
  ok &= holds("scan_rows", rows, [](int i) { return i % 8 + 1; });

  auto is_in = [](int lane, int turn) { return turn < lane % 5 && !(turn == 1 && lane % 3 == 0); };
  auto seen = [&](int lane) {
    int count = 0;
    for (int i = 0; i < 5 * 32; i++) count += is_in(lane, i / 32) && is_in(i % 32, i / 32);
    return count;
  };
  DeviceArray<int> turns(table(32, [](int i) { return i % 5; }));
  count_company<<<1, 32>>>(turns.ptr, out.ptr);
  ok &= holds("count_company", out, [&](int i) { return seen(i) + seen(i ^ 1); });

  sum_halves<<<1, 32>>>(out.ptr);
  ok &= holds("sum_halves", out, [](int i) { return i < 16 ? 120 : 2 * (i % 2 ? -376 : 624); });
  recurse<<<1, 32>>>(out.ptr);
  ok &= holds("recurse", out, [](int i) { return std::vector<int>{0, 24, 40, 48}[i % 4]; });

  DeviceArray<int> kinds(table(32, [](int i) { return i % 8; })), cases(32);
  by_case<<<1, 32>>>(kinds.ptr, cases.ptr);
  ok &= holds("by_case", cases, [](int i) { return i % 8 == 7 ? 0 : i % 8 < 4 ? 0x01010101 : 4; });
  by_rule<<<1, 32>>>(out.ptr);
  ok &= holds("by_rule", out, [](int i) { return std::vector<int>{11, 2 * (i + 100), 102}[i % 3]; });

  sum_block<<<1, 256, 1024>>>(out.ptr);
  ok &= holds("sum_block", out, [](int) { return 255 * 256; });
  count_nodes<<<1, 32>>>(200, out.ptr);
  ok &= holds("count_nodes", out, [](int) { return 199; });
  copy<<<1, 32>>>(line.ptr + 1, line.ptr);
  ok &= holds("copy", line, [](int i) { return std::max(i - 1, 0); });
  return verdict(ok);
}
