// expect: clean
// Words that are written only in part travel whole, and only the written parts are used.
#include "../harness.h"

struct alignas(8) Pair { int key; bool valid; };
struct Flags { unsigned low : 3, high : 4; };

__global__ void fill(Pair *pairs, Flags *flags, unsigned *bits) {
  int t = threadIdx.x;
  pairs[t].key = t, pairs[t].valid = t % 2;
  flags[t].high = t % 16;
  atomicAnd(bits, ~(1u << t));
}

__global__ void use(const Pair *pairs, const Flags *flags, const unsigned *bits, int *out) {
  __shared__ unsigned long long copies[16];
  int t = threadIdx.x;
  copies[t] = reinterpret_cast<const unsigned long long *>(pairs)[t];
  __syncthreads();
  unsigned long long pair = copies[15 - t];
  if (pair >> 32 & 0xff && !(*bits >> t & 1)) atomicAdd(out, (int)pair + flags[t].high);
}

int main() {
  Pair *pairs;
  Flags *flags;
  unsigned *bits;
  cudaMalloc(&pairs, 16 * sizeof *pairs), cudaMalloc(&flags, 16 * sizeof *flags), cudaMalloc(&bits, sizeof *bits);
  DeviceArray<int> out(1);
  fill<<<1, 16>>>(pairs, flags, bits);
  use<<<1, 16>>>(pairs, flags, bits, out.ptr);
  return verdict(out.read()[0] == 8 * 15);
}
