// Building blocks for one warp. Its threads run in lockstep, so none of these needs a barrier.
#ifndef WARP_CUH
#define WARP_CUH

#define WARP_SIZE 32

// Leaves the sum of s[0..64) in s[0].
template <class T> __device__ void warpReduce(volatile T *s, int tid)
{
    s[tid] += s[tid + 32];
    s[tid] += s[tid + 16];
    s[tid] += s[tid + 8];
    s[tid] += s[tid + 4];
    s[tid] += s[tid + 2];
    s[tid] += s[tid + 1];
}

template <class T> __device__ T warpScan(volatile T *s, int lane, T value)
{
    s[lane] = value;
    for (int offset = 1; offset < WARP_SIZE; offset *= 2)
        if (lane >= offset) s[lane] += s[lane - offset];
    return s[lane];
}

// Lane 0 gets the sum. Kepler needs no shared memory for it.
__device__ inline float warpSum(float value)
{
    for (int offset = WARP_SIZE / 2; offset > 0; offset /= 2)
        value += __shfl_down(value, offset);
    return value;
}

#endif
