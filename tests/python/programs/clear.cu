template <class T>
__global__ void clear(T *out) {
  out[threadIdx.x] = 0;
}
