// expect: clean
// Each thread looks before it tries an atomic, several times over. So one thread's later look races with another's earlier atomic.
#include "../harness.h"

__global__ void claim(int *owner, int *claimed) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
  for (int step = 0; step < 3; step++) {
    int *slot = owner + (t + 5 * step) % 40;
    if (*slot == 0 && atomicCAS(slot, 0, t + 1) == 0) atomicAdd(claimed, 1);
  }
}

__device__ bool is_first_visit(unsigned *bits, int node) {
  unsigned bit = 1u << node % 32;
  return !(bits[node / 32] & bit) && !(atomicOr(bits + node / 32, bit) & bit);
}

__global__ void visit(unsigned *bits, int *visited) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  int count = is_first_visit(bits, t % 50);
  count += is_first_visit(bits, 50 + t % 10);
  atomicAdd(visited, count);
}

// One round of shortest paths. How far it gets is up to the schedule, and the host repeats it.
__global__ void relax(unsigned *distance) {
  unsigned own = distance[threadIdx.x];
  if (own != ~0u) atomicMin(distance + (threadIdx.x + 33) % 64, own + 1);
}

int main() {
  DeviceArray<int> owner(40), counts(2);
  DeviceArray<unsigned> bits(2), distance(table(64, [](int i) { return i ? ~0u : 0u; }));
  claim<<<2, 64>>>(owner.ptr, counts.ptr);
  visit<<<2, 64>>>(bits.ptr, counts.ptr + 1);
  for (int round = 0; round < 3; round++) relax<<<1, 64>>>(distance.ptr);
  return verdict(distance.read()[35] == 3 && counts.read() == std::vector<int>{40, 60});
}
