// expect: data-race
// help: atomicMax
// help: mends both
#include "../harness.h"

// The loop lacks its second barrier. A warp reads only its own rows of `a`, and every row of `b`.
__global__ void product(const int *left, const int *right, int *out) {
  __shared__ int a[8][8], b[8][8];
  int x = threadIdx.x, y = threadIdx.y, sum = 0;
  for (int tile = 0; tile < 16; tile += 8) {
    a[y][x] = left[y * 16 + tile + x];
    b[y][x] = right[(tile + y) * 8 + x];
    __syncthreads();
    for (int i = 0; i < 8; i++) sum += a[y][i] * b[i][x];  // <- here
  }
  out[y * 8 + x] = sum;
}

// No barrier mends this one.
__global__ void largest(const int *in, int *out) {
  __shared__ int best;
  if (threadIdx.x == 0) best = 0;
  __syncthreads();
  if (in[threadIdx.x] > best) best = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = best;
}

int main() {
  DeviceArray<int> in(table(128, [](int i) { return i; })), out(64);
  product<<<1, dim3(8, 8)>>>(in.ptr, in.ptr, out.ptr);
  largest<<<1, 64>>>(in.ptr, out.ptr);
  return verdict(out.read()[0] == 63);
}
