#include "primitives.h"
#include "warp.cuh"

// Each warp takes the next row until none is left.
__global__ void multiplyKernel(const int *rowStart, const int *column, const float *value, int rows, const float *x,
                               float *y, int *nextRow)
{
    __shared__ volatile int taken[4];
    const int warp = threadIdx.x / WARP_SIZE, lane = threadIdx.x % WARP_SIZE;
    for (;;) {
        if (lane == 0) taken[warp] = atomicAdd(nextRow, 1);
        const int row = taken[warp];
        if (row >= rows) return;

        float dot = 0;
        for (int i = rowStart[row] + lane; i < rowStart[row + 1]; i += WARP_SIZE)
            dot += value[i] * x[column[i]];
        dot = warpSum(dot);
        if (lane == 0) y[row] = dot;
    }
}

void multiply(const int *rowStart, const int *column, const float *value, int rows, const float *x, float *y,
              int *nextRow)
{
    multiplyKernel<<<2, 4 * WARP_SIZE>>>(rowStart, column, value, rows, x, y, nextRow);
}

__global__ void markKernel(const float *in, int n, unsigned *words)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        unsigned bits = __ballot(in[i] != 0);
        if (i % WARP_SIZE == 0) words[i / WARP_SIZE] = bits;
    }
}

void markNonzero(const float *in, int n, unsigned *words) { markKernel<<<(n + 127) / 128, 128>>>(in, n, words); }
