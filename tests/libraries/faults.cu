// Each case is a fault in a library's call, or with a second argument its mended twin.
#include "../runtime/expect.h"
#include <cublas_v2.h>
#include <curand.h>
#include <string>

constexpr int n = 8;
constexpr auto N = CUBLAS_OP_N;

__global__ void fill(float *values) { values[threadIdx.x] = threadIdx.x + 1; }

__global__ void count_positive(const float *values, int *count) {
  if (values[threadIdx.x] > 0) atomicAdd(count, 1);
}

float *unwritten(int count) {
  float *values;
  OK(cudaMalloc(&values, count * sizeof(float)));
  return values;
}

int main(int argc, char **argv) {
  std::string name = argv[1];
  bool mended = argc > 2;
  float one = 1, zero = 0, sum, *a = zeros<float>(n * n), *b = zeros<float>(n * n), *c = unwritten(n * n);
  cudaStream_t streams[2];
  for (auto &stream : streams) OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cublasHandle_t h;
  cublasCreate(&h);

  if (name == "short") {
    // The last column needs no room for its padding.
    cublasSgemm(h, N, N, n - 2, n, n, &one, zeros<float>(n * n - 2 - !mended), n, b, n, &zero, c, n);  // short
  } else if (name == "host") {
    float on_host[n] = {};
    cublasSaxpy(h, n, &one, mended ? a : on_host, 1, b, 1);  // host
  } else if (name == "listed") {
    float *pointers[] = {a, b, c}, **list = zeros<float *>(3);
    OK(cudaMemcpy(list, pointers, sizeof pointers, cudaMemcpyHostToDevice));
    if (!mended) OK(cudaFree(b));
    cublasSgemmBatched(h, N, N, n, n, n, &one, list, n, list + 1, n, &zero, list + 2, n, 1);  // listed
  } else if (name == "huge") {
    int size = mended ? n : 2000000000;
    cublasSgemm(h, N, N, size, size, size, &one, a, size, b, size, &zero, c, size);  // huge
  } else if (name == "random") {
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateUniform(generator, c, n * n + !mended);  // random
    fetch(c);
  } else if (name == "beta") {
    cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n, mended ? &zero : &one, c, n);  // beta
    fetch(c);
  } else if (name == "padding") {
    // B's last column is padding, which spoils only the last column of C.
    float *padded = unwritten(n * n);
    fill<<<1, n * (n - 1)>>>(padded);
    cublasSgemm(h, N, N, n, n, n, &one, a, n, padded, n, &zero, c, n);  // padding
    count_positive<<<1, n * (n - 1) + !mended>>>(c, zeros<int>(1));
  } else if (name == "triangle") {
    for (int column = 0; column < n; column++) fill<<<1, column + 1>>>(c + column * n);
    auto half = mended ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    cublasStrsm(h, CUBLAS_SIDE_LEFT, half, N, CUBLAS_DIAG_NON_UNIT, n, n, &one, c, n, b, n);  // triangle
    fetch(b + n - 1);
  } else if (name == "sum") {
    fill<<<1, n>>>(c);
    cublasSasum(h, n + !mended, c, 1, &sum);  // sum
  } else if (name == "stream") {
    fill<<<1, n * n, 0, streams[0]>>>(a);
    if (mended) cublasSetStream(h, streams[0]);
    cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n, &zero, c, n);  // stream
  } else if (name == "rows") {
    // Two streams write the upper and the lower rows of one matrix.
    for (int half : {0, 1}) {
      cublasSetStream(h, streams[half]);
      cublasSgemm(h, N, N, n / 2, n, n, &one, a, n, b, n, &zero, c + half * (n / 2 - !mended), n);  // rows
    }
  } else if (name == "managed") {
    OK(cudaMallocManaged(&c, n * sizeof(float)));
    cublasScopy(h, n, a, 1, c, 1);  // managed
    if (mended) cublasSnrm2(h, n, a, 1, &sum);
    EXPECT(c[0] == 0);
  } else if (name == "leading") {
    cublasSgemm(h, N, N, n, n, n, &one, a, n - !mended, b, n, &zero, c, n);  // leading
    cublasSscal(h, n, &one, a, 1);
  } else if (name == "refused") {
    cublasSsyrk(h, CUBLAS_FILL_MODE_LOWER, N, n, n, &one, a, n, &zero, c, n);  // refused
  }
  cublasDestroy(h);
  return verdict();
}
