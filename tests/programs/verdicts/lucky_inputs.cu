// expect: data-race
// Three races between blocks, on inputs that hide them.
#include "../harness.h"

// Every pair is swapped from both of its ends.
__global__ void reverse(int *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int mine = x[i], theirs = x[n - 1 - i];
  x[i] = theirs;  // <- here
  x[n - 1 - i] = mine;
}

// The output's index lacks the block's offset.
__global__ void twice(const int *in, int *out) { out[threadIdx.x] = 2 * in[blockIdx.x * blockDim.x + threadIdx.x]; }

__global__ void last_of_tile(const int *in, int *out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) *out = tile[31];
}

// This is right: what is stored has been tested.
__global__ void any_set(const int *in, int *any) {
  int flag = in[blockIdx.x];
  if (flag) *any = flag;
}

int main() {
  DeviceArray<int> zeros(64), ones(std::vector<int>(64, 1)), out(32);
  reverse<<<2, 32>>>(zeros.ptr, 64);
  twice<<<2, 32>>>(ones.ptr, out.ptr);
  last_of_tile<<<2, 32>>>(ones.ptr, out.ptr);
  any_set<<<2, 1>>>(ones.ptr, out.ptr);
  return verdict(out.read()[0] == 1);
}
