// With no argument every thread takes the same way, so a run cannot tell a right mask from one that hangs.
#include <cstdio>
#include <initializer_list>

#define FOR_EACH(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
#define REQUIRE(c) if (!(c)) return 0
#define KEEP(value) __syncthreads(); out[threadIdx.y * blockDim.x + threadIdx.x] = value

__constant__ const int *weights;
struct Item {
  int weight;
  __device__ Item() : weight(weights[threadIdx.x]) {}
};
struct Cursor {
  const int *at;
  __device__ bool more() const { return *at != 0; }
  __device__ int next() { at += 128; return at[-128]; }
};
__device__ void fetch(const int *in, int &value) { value = in[threadIdx.x]; }
__device__ __noinline__ int peers() { return __popc(__ballot(1)); }

__global__ void by_constructor(const int *, int *out) {
  Item item;
  int count = 0;
  if (item.weight > 0) count = __popc(__ballot(1));
  KEEP(count);
}

__global__ void by_pointer(const int *in, int *out) {
  int slots[2] = {1, 1}, count = 0, *cursor = slots;
  *cursor = in[threadIdx.x];
  if (slots[0] > 0) count = __popc(__ballot(1));
  KEEP(count);
}

__global__ void by_reference(const int *in, int *out) {
  int value = 1, count = 0;
  fetch(in, value);
  switch (blockIdx.x) {
    case 0: {
      if (value) count = peers();
    }
  }
  KEEP(count);
}

__global__ void by_method(const int *in, int *out) {
  Cursor cursor{in + threadIdx.x};
  int count = 0;
  while (cursor.more()) {
    if (cursor.next() == 9) break;
    count += __popc(__ballot(1));
  }
  KEEP(count);
}

__global__ void in_a_lambda(const int *in, int *out) {
  auto tally = [&](int bias) {
    return bias + __popc(__ballot(1));
  };
  int count = 0;
  if (in[threadIdx.x]) count = tally(0);
  KEEP(count);
}

__global__ void rows_of_48(const int *, int *out) {
  int count = 0;
  if (threadIdx.x < 32) count = __popc(__ballot(1));
  KEEP(count);
}

__global__ void uniform_by_argument(const int *in, int *out) {
  int count = 0;
  for (int i = 0; i < in[0]; i++) count += __popc(__ballot(i >= 0));
  KEEP(count);
}

// No ballot can follow these.
__global__ void left_macro_loop(const int *in, int *out) {
  int count = 0;
  FOR_EACH(i, 32 * in[2] + 32) {
    count += __popc(__ballot(1));
  }
  KEEP(count);
}

__device__ int checked(int value) {
  REQUIRE(value);
  return __popc(__ballot(1));
}
__global__ void left_macro_return(const int *in, int *out) { int count = checked(in[threadIdx.x]); KEEP(count); }

struct Tally {
  __device__ int operator()() const { return __popc(__ballot(1)); }
};
__global__ void left_operator(const int *in, int *out) {
  int count = 0;
  if (in[threadIdx.x]) count = Tally()();
  KEEP(count);
}

template <class F> __device__ int apply(F f) { return f(); }
__global__ void left_lambda_passed_on(const int *in, int *out) {
  int count = 0;
  if (in[threadIdx.x]) count = apply([] __device__() { return __popc(__ballot(1)); });
  KEEP(count);
}

__global__ void left_goto(const int *in, int *out) {
  int turns = in[threadIdx.x], count = 0;
again:
  count += __popc(__ballot(1));
  if (turns-- > 0) goto again;
  KEEP(count);
}

__global__ void left_continue_then_break(const int *in, int *out) {
  int count = 0;
  for (int i = 0; i < 4; i++) {
    count += __popc(__ballot(1));
    if (in[threadIdx.x] == 0) continue;
    if (i == in[0]) break;
  }
  KEEP(count);
}

__global__ void left_barrier_in_a_varying_loop(const int *, int *out) {
  __shared__ int s[64];
  Item item;
  int sum = 0;
  for (int i = 0; i < item.weight; i++) {
    s[threadIdx.x] = i;
    sum += s[63 - threadIdx.x];
  }
  KEEP(sum);
}

int main(int argc, char **) {
  const bool varies = argc > 1;
  int *in, *out, wrong = 0;
  cudaMallocManaged(&in, 256 * sizeof(int));
  cudaMallocManaged(&out, 128 * sizeof(int));
  for (int i = 0; i < 256; i++) in[i] = i < 64 && !(varies && i % 3 == 2);
  cudaMemcpyToSymbol(weights, &in, sizeof in);
  auto first = [=](void (*kernel)(const int *, int *), dim3 block) {
    kernel<<<1, block>>>(in, out);
    cudaDeviceSynchronize();
    return out[0];
  };
  for (auto kernel : {by_constructor, by_pointer, by_reference, by_method, in_a_lambda})
    wrong += first(kernel, 32) != (varies ? 22 : 32);
  wrong += first(rows_of_48, dim3(varies ? 48 : 64, 2)) != 32;
  wrong += first(uniform_by_argument, 32) != 32;
  if (!varies) {
    for (auto kernel : {left_macro_loop, left_macro_return, left_operator, left_lambda_passed_on, left_goto,
                        left_continue_then_break})
      first(kernel, 32);
    first(left_barrier_in_a_varying_loop, 64);
  }
  puts(wrong ? "FAIL" : "PASS");
  return wrong;
}
