// expect: clean
// arch: compute_80
// Products of matrices through nvcuda::wmma and inline mma, against plain loops. Small integers keep every sum exact.
#include <cstdio>
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;

constexpr int N = 32;

// Each warp has one 16x16 tile of c = 2 * (a * b) + c.
template <class In, class Out> __global__ void tiles(const In *a, const In *b, Out *c) {
  __shared__ __align__(32) In staged[N * N];
  for (int i = threadIdx.x; i < N * N; i += blockDim.x) staged[i] = b[i];
  __syncthreads();
  int row = threadIdx.x / 64 * 16, column = threadIdx.x / 32 % 2 * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Out> sum, old;
  wmma::fill_fragment(sum, 0);
  for (int k = 0; k < N; k += 16) {
    wmma::load_matrix_sync(left, a + row * N + k, N);
    wmma::load_matrix_sync(right, staged + k * N + column, N);
    wmma::mma_sync(sum, left, right, sum);
  }
  wmma::load_matrix_sync(old, c + row * N + column, N, wmma::mem_row_major);
  for (int i = 0; i < sum.num_elements; i++) sum.x[i] = 2 * sum.x[i] + old.x[i];
  wmma::store_matrix_sync(c + row * N + column, sum, N, wmma::mem_row_major);
}

// The top left 16x8 of the product of the top left 16x16 of each.
__global__ void by_hand(const half *a, const half *b, float *c) {
  __shared__ __align__(16) half left[16][16], right[16][8];
  int lane = threadIdx.x;
  for (int i = lane; i < 256; i += 32) left[i / 16][i % 16] = a[i / 16 * N + i % 16];
  for (int i = lane; i < 128; i += 32) right[i / 8][i % 8] = b[i / 8 * N + i % 8];
  __syncwarp();
  unsigned x[4], y[2];
  float z[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "l"(&left[lane % 16][lane / 16 * 8]));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0, %1}, [%2];" : "=r"(y[0]), "=r"(y[1]) : "l"(right[lane % 16]));
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+f"(z[0]), "+f"(z[1]), "+f"(z[2]), "+f"(z[3]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int i = 0; i < 4; i++) c[(lane / 4 + i / 2 * 8) * N + lane % 4 * 2 + i % 2] = z[i];
}

// Only five rows of the left tile hold defined values, and only those rows of the product are used.
__global__ void padded(const half *a, const half *b, float *c) {
  __shared__ __align__(32) half left[16][16];
  __shared__ __align__(32) float product[16][16];
  int lane = threadIdx.x;
  if (lane < 16)
    for (int k = 0; k < 16; k++) left[k][lane] = __shfl_sync(0xffff, a[lane * N + k], lane < 5 ? lane : 31);
  __syncwarp();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::col_major> x;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> y;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> z;
  wmma::fill_fragment(z, 0);
  wmma::load_matrix_sync(x, left[0], 16);
  wmma::load_matrix_sync(y, b, N);
  wmma::mma_sync(z, x, y, z);
  wmma::store_matrix_sync(product[0], z, 16, wmma::mem_row_major);
  __syncwarp();
  for (int i = lane; i < 5 * 16; i += 32) c[i / 16 * N + i % 16] = product[i / 16][i % 16];
}

int left(int row, int k) { return (row * 7 + k * 3) % 11 - 5; }
int right(int k, int column) { return (k * 5 + column * column) % 7 - 3; }

template <class In, class Out>
int errors(void (*kernel)(const In *, const In *, Out *), int threads, int rows, int columns, int depth) {
  In *a, *b;
  Out *c;
  cudaMallocManaged(&a, N * N * sizeof(In));
  cudaMallocManaged(&b, N * N * sizeof(In));
  cudaMallocManaged(&c, N * N * sizeof(Out));
  for (int i = 0; i < N * N; i++) a[i] = In(left(i / N, i % N)), b[i] = In(right(i / N, i % N)), c[i] = i;
  kernel<<<1, threads>>>(a, b, c);
  int wrong = cudaDeviceSynchronize() != cudaSuccess;
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++) {
      int sum = 0, at = row * N + column;
      for (int k = 0; k < depth; k++) sum += left(row, k) * right(k, column);
      wrong += c[at] != (depth == N ? 2 * sum + at : sum);
    }
  return wrong;
}

int main() {
  int wrong = errors(tiles<half, float>, 128, N, N, N) + errors(tiles<signed char, int>, 128, N, N, N) +
        errors(by_hand, 32, 16, 8, 16) + errors(padded, 32, 5, 16, 16);
  puts(wrong ? "FAIL" : "PASS");
  return wrong != 0;
}
