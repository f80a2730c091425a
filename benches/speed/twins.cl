// Those of workloads.cu that OpenCL 1.2 can express. All take the same arguments.
#define BLOCK 256
#define TILE 16

kernel void reduction(global const int *in, global int *out, int n) {
  local int part[BLOCK];
  int t = get_local_id(0);
  part[t] = in[get_global_id(0)];
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < step) part[t] += part[t + step];
  }
  if (t == 0) out[get_group_id(0)] = part[0];
}

kernel void matmul(global const float *in, global float *out, int n) {
  local float left[TILE][TILE], right[TILE][TILE];
  int x = get_local_id(0), y = get_local_id(1), row = get_global_id(1), column = get_global_id(0);
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = in[row * n + start + x];
    right[y][x] = in[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[row * n + column] = sum;
}

kernel void histogram(global const int *in, global int *out, int n) {
  local int bins[BLOCK];
  int t = get_local_id(0);
  bins[t] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < 8; i++) atomic_add(&bins[in[(get_group_id(0) * 8 + i) * BLOCK + t] % BLOCK], 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&out[t], bins[t]);
}

kernel void stencil(global const int *in, global int *out, int n) {
  int at = get_global_id(0), width = 2048;
  if (at >= width && at < n - width) out[at] = in[at - width] + in[at - 1] + in[at + 1] + in[at + width] - 4 * in[at];
}

kernel void gather(global const int *in, global int *out, int n) {
  int at = get_global_id(0);
  for (int hop = 0; hop < 4; hop++) at = in[at] % n;
  out[get_global_id(0)] = at;
}

kernel void divergent(global const int *in, global int *out, int n) {
  int steps = 0;
  for (uint value = get_global_id(0) % 100000 + 1; value != 1; steps++) {
    if (value % 2 == 0) value /= 2;
    else value = 3 * value + 1, out[get_global_id(0)] = steps;
  }
}
