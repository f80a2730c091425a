// Each copy of the library counts its own launches, from when it is loaded.
static __device__ int launches;
static __global__ void count(int *out) { *out += ++launches; }

extern "C" int NAME(int *out) {
  count<<<1, 1>>>(out);
  return cudaDeviceSynchronize();
}
