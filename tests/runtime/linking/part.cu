__device__ int factor = 3;
static __device__ int own = 100;
__device__ int scaled(int value) { return value * factor + own; }
