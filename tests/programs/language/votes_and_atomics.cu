// expect: clean
// Votes, matches and counting barriers with lanes gone, and one atomic of each kind.
#include "../harness.h"

struct Totals { int least, most; unsigned wrapped, countdown, bits; unsigned long long wide; float real; };

__global__ void tally(unsigned *out, Totals *totals) {
  int t = threadIdx.x, same;
  if (t >= 52) return;
  unsigned *mine = out + 6 * t;
  mine[0] = __ballot_sync(FULL, t % 3 == 0);
  mine[1] = __all_sync(FULL, t < 40) + 2 * __any_sync(FULL, t == 50) + 4 * __uni_sync(FULL, t < 32);
  mine[2] = __match_any_sync(FULL, (long long)(t % 2) << 40);
  mine[3] = __match_all_sync(FULL, t / 32, &same);
  mine[4] = __syncthreads_count(t % 2);
  mine[5] = __syncthreads_and(t < 52) + 2 * __syncthreads_or(t == 60) + 4 * same;
  atomicMin(&totals->least, -t);
  atomicMax(&totals->most, t - 10);
  atomicInc(&totals->wrapped, 9);
  atomicDec(&totals->countdown, 9);
  atomicXor(&totals->bits, 1u << t % 32);
  atomicAdd(&totals->wide, 1ull << 31);
  atomicAdd(&totals->real, 0.25f);
}

int main() {
  DeviceArray<unsigned> out(6 * 52);
  DeviceArray<Totals> totals(1);
  tally<<<1, 64>>>(out.ptr, totals.ptr);
  Totals all = totals.read()[0];
  bool ok = all.least == -51 && all.most == 41 && all.wrapped == 2 && all.countdown == 8 && all.bits == 0xfff00000 &&
            all.wide == 26ull << 32 && all.real == 13;
  return verdict(ok && out.read() == table(6 * 52, [](int i) {
    unsigned t = i / 6, live = t < 32 ? FULL : 0xfffff;
    unsigned wanted[] = {t < 32 ? 0x49249249u : 0x92492u, t < 32 ? 5u : 6u, 0x55555555u << t % 2 & live, live, 26, 5};
    return wanted[i % 6];
  }));
}
