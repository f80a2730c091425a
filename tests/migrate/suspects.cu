// What `scan` must say, line by line. A line with no mark must be in no error, and the kernels at the end in no finding.
#define FULL 0xffffffffu

template <class T, int STEP> __global__ void instances(T *out) {
  __shared__ volatile T s[256 + STEP];
  s[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  s[threadIdx.x] += s[threadIdx.x + STEP];  // error: data-race
}
template __global__ void instances<int, 1>(int *);
template __global__ void instances<float, 8>(float *);

__global__ void behind_arguments(int *rows, int pitch, int mode, float scale, size_t count) {
  int *row = rows + blockIdx.x * pitch;
  if (mode == 7 && scale < 0 && count < 100) row[threadIdx.x] = row[threadIdx.x + 1];  // error: lockstep-race
}

__global__ void halves_an_argument(int *data, int n) {
  for (int half = n / 2; half > 0; half /= 2)
    if (threadIdx.x < half) data[threadIdx.x] += data[threadIdx.x + half];  // error: lockstep-race
}

__device__ __noinline__ int neighbour(volatile int *s, int t) { return s[t ^ 1]; }  // error: lockstep-race

__global__ void after_a_long_loop(const int *starts, int *out) {
  extern __shared__ int dynamic[];
  int sum = 0;
  for (int i = starts[blockIdx.x] + threadIdx.x; i < starts[blockIdx.x + 1]; i += 32) sum += out[i];
  dynamic[threadIdx.x] = sum;  // error: lockstep-race
  out[threadIdx.x] = neighbour(dynamic, threadIdx.x);
}

__global__ void index_by_funnel_shift(int *out) {
  __shared__ volatile int s[512];
  s[threadIdx.x] = out[threadIdx.x];  // error: lockstep-race
  out[threadIdx.x] = s[__funnelshift_r(threadIdx.x, 0, 1)];  // error: lockstep-race
}

__global__ void index_by_byte_permute(int *out) {
  __shared__ volatile int s[512];
  s[threadIdx.x] = out[threadIdx.x];  // error: lockstep-race
  out[threadIdx.x] = s[__byte_perm(threadIdx.x + 1, 0, 0x4440)];  // error: lockstep-race
}

__global__ void index_by_floats(int *out) {
  __shared__ volatile int s[256];
  s[threadIdx.x] = out[threadIdx.x];  // error: lockstep-race
  out[threadIdx.x] = s[int(threadIdx.x * 0.75f)];  // error: lockstep-race
}

__global__ void rows_of_a_warp(int *out) {
  __shared__ volatile int s[8][32];
  s[threadIdx.y][threadIdx.x] = threadIdx.x;  // error: lockstep-race
  __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
  out[threadIdx.y * 32 + threadIdx.x] = s[threadIdx.y][threadIdx.x ^ 16];  // error: lockstep-race
}

__global__ void maskless(int *out) { out[threadIdx.x] = __any(out[threadIdx.x]); }  // error: convergence-assumed

__global__ void membership(int *out) {
  if (threadIdx.x % 32 < 20) out[threadIdx.x] = __shfl_sync(__activemask(), out[threadIdx.x], 0);  // error: convergence-assumed
}

__global__ void narrow_mask(int *out) { out[threadIdx.x] = __shfl_xor_sync(0xffff, threadIdx.x, 1); }  // error: invalid-mask

__global__ void wide_mask(int *out) {
  if (threadIdx.x % 32 < 8) out[threadIdx.x] = __ballot_sync(FULL, out[threadIdx.x]);  // error: invalid-mask
  __syncthreads();
  out[threadIdx.x]++;
}

__global__ void barrier_for_some(int *out) {
  if (threadIdx.x < 64) {
    out[threadIdx.x] = 1;
    __syncthreads();  // error: barrier-divergence
  }
  out[256 + threadIdx.x] = 2;
  __syncthreads();  // error: barrier-divergence
}

__global__ void barrier_in_a_large_block(int *out, bool skip, char mode) {
  if (threadIdx.x >= 512) {
    out[threadIdx.x] = 1;
    __syncthreads();  // error: barrier-divergence
  }
  if (!skip && mode == 'x') out[threadIdx.x] = out[threadIdx.x + 1];  // error: data-race
  __syncthreads();  // error: barrier-divergence
}

__global__ void barrier_in_a_strided_loop(int *out) {
  for (int i = threadIdx.x; i < 192; i += blockDim.x) {
    out[i]++;
    __syncthreads();  // warning: barrier-divergence
  }
  out[256 + threadIdx.x] = 2;
  __syncthreads();
}

__global__ void loaded_branch(int *data) {
  if (data[1000 + threadIdx.x] > 0) data[threadIdx.x] = data[threadIdx.x + 1];  // warning: lockstep-race
}

__global__ void loaded_index(const unsigned char *in, int *out) {
  __shared__ volatile int bins[256];
  bins[in[threadIdx.x]]++;  // warning: data-race
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x];
}

__global__ void one_address(int *total) { *total += threadIdx.x; }  // warning: lockstep-race

__global__ void barrier_below_a_count(int *out, int n) {
  if (threadIdx.x < n) {
    out[threadIdx.x] = 1;
    __syncthreads();  // warning: barrier-divergence
  }
  out[256 + threadIdx.x] = 2;
  __syncthreads();
}

__global__ void mask_for_rows_of_16(int *out) {
  unsigned row = threadIdx.y % 2 ? 0xffff0000u : 0xffffu;
  out[threadIdx.y * blockDim.x + threadIdx.x] = __shfl_xor_sync(row, threadIdx.x, 1, 16);  // warning: invalid-mask
}

__global__ void planes(int *out) {
  __shared__ volatile int s[4][8][8];
  s[threadIdx.z][threadIdx.y][threadIdx.x] = threadIdx.x;  // error: lockstep-race
  if (threadIdx.z == 3) out[threadIdx.y * 8 + threadIdx.x] = s[3][threadIdx.y ^ 1][threadIdx.x];  // error: lockstep-race
}

__global__ void sync_too_narrow(int *out) {
  __shared__ int s[256];
  s[threadIdx.x] = out[threadIdx.x];  // warning: data-race
  __syncwarp();
  out[threadIdx.x] = s[255 - threadIdx.x];
}

__global__ void right_hoisted_load(const float *in, float *out, int tiles) {
  __shared__ float part[64];
  float total = 0;
  for (int tile = 0; tile < tiles; tile++) {
    part[threadIdx.x] = in[tile * 64 + threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0) part[0] += part[1];
    __syncthreads();
    if (threadIdx.x == 0) total += part[0];
  }
  if (threadIdx.x == 0) *out = total;
}

__global__ void right_dropped_load(float *v) {
  float held = v[min(202, threadIdx.x)];
  if (threadIdx.x < 203) v[threadIdx.x] = held * 0.5f + threadIdx.x;
}

__global__ void right_widened_load(int *out) {
  __shared__ int4 s[32];
  s[threadIdx.x] = make_int4(1, 2, threadIdx.x, 4);
  __syncwarp();
  int4 next = s[threadIdx.x ^ 1];
  s[threadIdx.x].w = 5;
  __syncwarp();
  out[threadIdx.x] = next.x + next.y + next.z + s[threadIdx.x].w;
}

__global__ void right_strides(int *a, int n, int m, int stride) {
  for (int k = 0; k < m; k++) a[threadIdx.x * n + k] += k;
  __syncwarp();
  int position = 2 * threadIdx.x - (threadIdx.x & (stride - 1)), low = a[position];
  a[position] = a[position + stride];
  a[position + stride] = low;
}

__global__ void right_halo(const int *in, int *out) {
  __shared__ int tile[17][16];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 16 + threadIdx.x];
  if (threadIdx.y == 0) tile[threadIdx.y + 1 + 15][threadIdx.x] = 0;
  __syncthreads();
  out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.y + 1][threadIdx.x];
  out[(threadIdx.y + 16) * 16 + threadIdx.x] = threadIdx.x;
}

__global__ void right_half_warp(int *out) {
  __shared__ int s[16];
  s[threadIdx.x] = out[threadIdx.x];
  __syncwarp(0xffff);
  out[threadIdx.x] = s[15 - threadIdx.x];
}

__global__ void right_ballot(const float *in, int n, float *out) {
  __shared__ float s[256];
  bool taken = threadIdx.x < n && in[threadIdx.x] > 0.5f;
  unsigned mask = __ballot_sync(FULL, taken);
  if (taken) {
    s[threadIdx.x] = in[threadIdx.x];
    __syncwarp(mask);
    out[threadIdx.x] = s[threadIdx.x / 32 * 32 + __ffs(mask) - 1];
  }
}

__global__ void right_active_mask(const int *in, int *list, int *length) {
  if (in[threadIdx.x] == 0) return;
  unsigned here = __activemask(), lane = threadIdx.x % 32, leader = __ffs(here) - 1, start = 0;
  if (lane == leader) start = atomicAdd(length, __popc(here));
  list[__shfl_sync(here, start, leader) + __popc(here & ((1 << lane) - 1))] = threadIdx.x;
}
