// expect: clean
// The last lane chooses with a slot that nothing wrote, and drops the result. Under -G each choice is a branch.
#include "../harness.h"

struct Best {
  int value, index;
};

// As std::max is written.
template <class T> __device__ const T &larger(const T &a, const T &b) {
  if (a < b) return b;
  return a;
}

__device__ bool operator<(const Best &a, const Best &b) { return a.value < b.value; }
__device__ int twice(int value) {
  int pair[2] = {value, value};
  return pair[0] + pair[1];
}

__global__ void neighbours(int *out) {
  __shared__ int values[33];
  int lane = threadIdx.x;
  values[lane] = lane;
  __syncwarp();
  Best own = {lane, 0}, next = {values[lane + 1], 1};
  int most = larger(lane, values[lane + 1]), index = larger(own, next).index;
  Best best = next.value > own.value ? next : own;
  if (next.value > lane) own.index = twice(lane);
  if (lane < 31) out[lane] = most + index + best.index + own.index;
}

int main() {
  DeviceArray<int> out(31);
  neighbours<<<1, 32>>>(out.ptr);
  return verdict(out.read() == table(31, [](int lane) { return 3 * lane + 3; }));
}
