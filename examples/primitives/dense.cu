#include "primitives.h"
#include "warp.cuh"

// The block that finishes last adds up what the others left.
template <class T> __global__ void sumKernel(const T *in, int n, T *partial, unsigned *ticket, T *total)
{
    __shared__ T s[128];
    const int tid = threadIdx.x;
    T mine = 0;
    for (int i = blockIdx.x * 128 + tid; i < n; i += gridDim.x * 128)
        mine += in[i];
    s[tid] = mine;
    __syncthreads();
    if (tid < 64) s[tid] += s[tid + 64];
    __syncthreads();
    if (tid < 32) warpReduce(s, tid);

    if (tid == 0) {
        partial[blockIdx.x] = s[0];
        __threadfence();
        if (atomicInc(ticket, gridDim.x) == gridDim.x - 1) {
            T all = 0;
            for (int block = 0; block < gridDim.x; block++)
                all += partial[block];
            *total = all;
        }
    }
}

template <class T> void sum(const T *in, int n, T *partial, unsigned *ticket, T *total)
{
    sumKernel<<<8, 128>>>(in, n, partial, ticket, total);
}

template void sum(const int *, int, int *, unsigned *, int *);
template void sum(const float *, int, float *, unsigned *, float *);

__global__ void scanKernel(int *data)
{
    __shared__ int s[WARP_SIZE];
    int *row = data + blockIdx.x * WARP_SIZE;
    row[threadIdx.x] = warpScan(s, threadIdx.x, row[threadIdx.x]);
}

void scanRows(int *data, int rows) { scanKernel<<<rows, WARP_SIZE>>>(data); }

// A bitonic network, in which each thread keeps one of the pair that it compares.
__global__ void sortKernel(int *data)
{
    __shared__ volatile int s[WARP_SIZE];
    const int lane = threadIdx.x;
    s[lane] = data[blockIdx.x * WARP_SIZE + lane];
    for (int size = 2; size <= WARP_SIZE; size *= 2) {
        for (int stride = size / 2; stride > 0; stride /= 2) {
            int mine = s[lane], other = s[lane ^ stride];
            bool keepsLess = ((lane & size) == 0) == ((lane & stride) == 0);
            s[lane] = keepsLess ? min(mine, other) : max(mine, other);
        }
    }
    data[blockIdx.x * WARP_SIZE + lane] = s[lane];
}

void sortRows(int *data, int rows) { sortKernel<<<rows, WARP_SIZE>>>(data); }
