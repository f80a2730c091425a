// Built into a library, a cubin or a fat binary. With -DRACE, a barrier is missing.
extern "C" __global__ void reverse(int *values, int amount) {
  __shared__ int staged[64];
  staged[threadIdx.x] = threadIdx.x;
#ifndef RACE
  __syncthreads();
#endif
  values[threadIdx.x] = staged[63 - threadIdx.x] + amount;
}

#ifdef ENTRY
extern "C" int ENTRY(int *values) {
  reverse<<<1, 64>>>(values, 100);
  return cudaGetLastError();
}
#endif
