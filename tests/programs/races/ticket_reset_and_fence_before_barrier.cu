// expect: clean
// All threads fence, one takes the ticket after a barrier, and the last block resets it with a plain store.
#include "../harness.h"

__global__ void gather(int *partial, unsigned *ticket, int *out) {
  __shared__ bool last;
  partial[blockIdx.x * blockDim.x + threadIdx.x] = 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicAdd(ticket, 1) == gridDim.x - 1;
  __syncthreads();
  if (!last) return;
  __threadfence();
  for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) atomicAdd(out, partial[i]);
  if (threadIdx.x == 0) *ticket = 0;
}

int main() {
  DeviceArray<int> partial(100 * 64), out(1);
  DeviceArray<unsigned> ticket(1);
  for (int launch = 0; launch < 2; launch++) gather<<<100, 64>>>(partial.ptr, ticket.ptr, out.ptr);
  return verdict(out.read()[0] == 12800);
}
