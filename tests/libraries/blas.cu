// cuBLAS against plain loops. With an argument, it makes the calls that must fail.
#include "arrays.h"

cublasHandle_t h;
constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
constexpr int m = 8, n = 5, k = 12, ld = 16, stride = 256;

// `call` gets the operations, alpha, A, B, beta and C.
template <class In, class Out, class Scalar, class Call> bool multiplies(int batch, Call call) {
  bool is_right = true;
  for (auto ta : {N, T, C})
    for (auto tb : {N, T, C}) {
      Array<In> a(2 * stride), b(2 * stride);
      Array<Out> c(2 * stride);
      Scalar alpha = narrow<Scalar>({2, 1}), beta = narrow<Scalar>({tb == T ? 0. : -1., 0});
      for (int first = 0; first < batch * stride; first += stride)
        for (int i = 0; i < m; i++)
          for (int j = 0; j < n; j++) {
            Number &result = c[first + i + j * ld] *= widen(beta);
            for (int l = 0; l < k; l++)
              result += widen(alpha) * a.element(ta, i, l, ld, first) * b.element(tb, l, j, ld, first);
          }
      is_right &= call(ta, tb, &alpha, a, b, &beta, c) == 0 && c.agrees(sizeof(Out) == 2 ? 1e-2 : 1e-4);
    }
  return is_right;
}

#define CALL(...) [](auto ta, auto tb, auto alpha, auto &a, auto &b, auto beta, auto &c) { return __VA_ARGS__; }
#define GEMM(type, function) \
  EXPECT(multiplies<type, type, type>(1, CALL(function(h, ta, tb, m, n, k, alpha, a.data, ld, b.data, ld, beta, c.data, ld))))
#define GEMM_EX(In, in, Out, out, Scalar, compute)                                                               \
  EXPECT(multiplies<In, Out, Scalar>(1, CALL(cublasGemmEx(h, ta, tb, m, n, k, alpha, a.data, in, ld, b.data, in, ld, \
                                                          beta, c.data, out, ld, compute, CUBLAS_GEMM_DEFAULT))))

void products() {
  GEMM(float, cublasSgemm);
  GEMM(float, cublasSgemm_64);
  GEMM(double, cublasDgemm);
  GEMM(__half, cublasHgemm);
  GEMM(cuComplex, cublasCgemm);
  GEMM(cuDoubleComplex, cublasZgemm);
  GEMM_EX(__half, CUDA_R_16F, __half, CUDA_R_16F, __half, CUBLAS_COMPUTE_16F);
  GEMM_EX(__half, CUDA_R_16F, float, CUDA_R_32F, float, CUBLAS_COMPUTE_32F);
  GEMM_EX(__nv_bfloat16, CUDA_R_16BF, __nv_bfloat16, CUDA_R_16BF, float, CUBLAS_COMPUTE_32F);
  GEMM_EX(float, CUDA_R_32F, float, CUDA_R_32F, float, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT(multiplies<__half, float, float>(1, CALL(cublasSgemmEx(
      h, ta, tb, m, n, k, alpha, a.data, CUDA_R_16F, ld, b.data, CUDA_R_16F, ld, beta, c.data, CUDA_R_32F, ld))));
  EXPECT(multiplies<float, float, float>(2, CALL(cublasSgemmStridedBatched(
      h, ta, tb, m, n, k, alpha, a.data, ld, stride, b.data, ld, stride, beta, c.data, ld, stride, 2))));
  EXPECT(multiplies<double, double, double>(2, CALL(cublasDgemmBatched(
      h, ta, tb, m, n, k, alpha, Pointers(a, stride).data, ld, Pointers(b, stride).data, ld,
      beta, Pointers(c, stride).data, ld, 2))));
  EXPECT(multiplies<__half, float, float>(2, CALL(cublasGemmStridedBatchedEx(
      h, ta, tb, m, n, k, alpha, a.data, CUDA_R_16F, ld, stride, b.data, CUDA_R_16F, ld, stride,
      beta, c.data, CUDA_R_32F, ld, stride, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP))));
  EXPECT(multiplies<__half, __half, __half>(2, CALL(cublasGemmBatchedEx(
      h, ta, tb, m, n, k, alpha, (void **)Pointers(a, stride).data, CUDA_R_16F, ld,
      (void **)Pointers(b, stride).data, CUDA_R_16F, ld, beta, (void **)Pointers(c, stride).data, CUDA_R_16F, ld,
      2, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT))));

  Array<signed char> a(ld * ld), b(ld * ld);
  Array<int> c(ld * ld);
  int one = 1;
  for (int i = 0; i < ld * ld; i++)
    for (int l = 0; l < ld; l++) c[i] += a.element(T, i % ld, l, ld) * b.element(N, l, i / ld, ld);
  WORKS(cublasGemmEx(h, T, N, ld, ld, ld, &one, a.data, CUDA_R_8I, ld, b.data, CUDA_R_8I, ld, &one, c.data, CUDA_R_32I,
                     ld, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
  EXPECT(c.agrees());
}

// Where element `i` of `count` is.
int at(int i, int count, int increment) { return increment < 0 ? (i + 1 - count) * increment : i * increment; }

void matrices_and_vectors() {
  cuComplex alpha{2, 1}, beta{0, -1};
  for (auto op : {N, T, C}) {
    Array<cuComplex> a(stride), x(32), y(32), b(stride), c(stride);
    int rows = op == N ? m : n, columns = op == N ? n : m;
    for (int i = 0; i < rows; i++) {
      Number &result = y[at(i, rows, -3)] *= widen(beta);
      for (int j = 0; j < columns; j++) result += widen(alpha) * a.element(op, i, j, ld) * x[2 * j];
    }
    WORKS(cublasCgemv(h, op, m, n, &alpha, a.data, ld, x.data, 2, &beta, y.data, -3));
    EXPECT(y.agrees());

    for (int i = 0; i < m; i++)
      for (int j = 0; j < n; j++) {
        c[i + j * ld] = widen(alpha) * a.element(op, i, j, ld) + widen(beta) * b[i + j * ld];
        b[i + j * ld] += widen(alpha) * x[i] * (op == C ? conj(y[2 * j]) : y[2 * j]);
      }
    WORKS(cublasCgeam(h, op, N, m, n, &alpha, a.data, ld, &beta, b.data, ld, c.data, ld));
    WORKS((op == C ? cublasCgerc : cublasCgeru)(h, m, n, &alpha, x.data, 1, y.data, 2, b.data, ld));
    EXPECT(c.agrees() && b.agrees());
  }
  Array<__half> a(2 * stride), x(32);
  Array<float> y(32);
  float one = 1;
  for (int i = 0; i < 2 * m; i++)
    for (int j = 0; j < n; j++) y[i] += a.element(N, i % m, j, ld, i / m * stride) * x[j];
  WORKS(cublasHSSgemvStridedBatched(h, N, m, n, &one, a.data, ld, stride, x.data, 1, 0, &one, y.data, 1, m, 2));
  EXPECT(y.agrees());
}

// B is made from the solution that is expected.
void triangular_systems() {
  for (int form = 0; form < 24; form++) {
    auto side = cublasSideMode_t(form & 1);
    auto fill = cublasFillMode_t(form >> 1 & 1);
    auto diagonal = cublasDiagType_t(form >> 2 & 1);
    auto op = cublasOperation_t(form >> 3);
    Array<cuDoubleComplex> a(2 * stride), b(2 * stride);
    for (int i = 0; i < m; i++) a[i * (ld + 1)] = a[stride + i * (ld + 1)] = {4, 1};
    a.send();
    auto triangle = [&](int i, int j, int first) -> Number {
      if (i == j) return diagonal == CUBLAS_DIAG_UNIT ? 1 : a.element(op, i, j, ld, first);
      return ((i > j) == (op == N)) == (fill == CUBLAS_FILL_MODE_LOWER) ? a.element(op, i, j, ld, first) : 0;
    };
    auto x = b.twin;
    int batch = 1 + form % 5 % 2;
    for (int first = 0; first < batch * stride; first += stride)
      for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
          Number &given = b[first + i + j * ld] = 0;
          if (side == CUBLAS_SIDE_LEFT)
            for (int l = 0; l < m; l++) given += triangle(i, l, first) * x[first + l + j * ld] / 2.;
          else
            for (int l = 0; l < n; l++) given += x[first + i + l * ld] * triangle(l, j, first) / 2.;
        }
    b.send();
    b.twin = x;
    cuDoubleComplex two{2, 0};
    if (batch == 1) WORKS(cublasZtrsm(h, side, fill, op, diagonal, m, n, &two, a.data, ld, b.data, ld));
    else WORKS(cublasZtrsmBatched(h, side, fill, op, diagonal, m, n, &two, Pointers(a, stride).data, ld,
                                  Pointers(b, stride).data, ld, 2));
    EXPECT(b.agrees());
  }
  Array<float> a(4), x(2);
  a.twin = {2, 1, 9, 4}, x.twin = {6, 11};
  a.send(), x.send();
  x.twin = {3, 2};
  WORKS(cublasStrsv(h, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_NON_UNIT, 2, a.data, 2, x.data, 1));
  EXPECT(x.agrees());
}

void level_one() {
  Array<cuComplex> x(32), y(32);
  cuComplex alpha{2, -1}, plain, conjugated;
  float three = 3, norm, sum;
  for (int i = 0; i < k; i++) y[at(i, k, -2)] += widen(alpha) * x[i];
  WORKS(cublasCaxpy(h, k, &alpha, x.data, 1, y.data, -2));
  for (int i = 0; i < k; i++) x[2 * i] *= 3;
  WORKS(cublasCsscal(h, k, &three, x.data, 2));
  WORKS(cublasCscal(h, k, &alpha, x.data, -1));
  for (int i = 0; i < n; i++) swap(x[3 * i], y[i]), y[20 + i] = x[3 * i];
  WORKS(cublasCswap(h, n, x.data, 3, y.data, 1));
  WORKS(cublasCcopy(h, n, x.data, 3, y.data + 20, 1));
  EXPECT(x.agrees() && y.agrees());

  Number dots[2];
  double squares = 0, magnitudes = 0;
  for (int i = 0; i < k; i++) {
    dots[0] += x[i] * y[2 * i], dots[1] += conj(x[i]) * y[2 * i];
    squares += std::norm(x[i]), magnitudes += fabs(x[i].real()) + fabs(x[i].imag());
  }
  WORKS(cublasCdotu(h, k, x.data, 1, y.data, 2, &plain));
  WORKS(cublasCdotc(h, k, x.data, 1, y.data, 2, &conjugated));
  WORKS(cublasScnrm2(h, k, x.data, 1, &norm));
  WORKS(cublasScasum(h, k, x.data, 1, &sum));
  EXPECT(near(widen(plain), dots[0]) && near(widen(conjugated), dots[1]));
  EXPECT(near(norm, sqrt(squares)) && near(sum, magnitudes));

  Array<double> v(6);
  v.twin = {2, -5, 1, 5, -1, 3};
  v.send();
  int largest, smallest, none = 7;
  int64_t wide = -1;
  WORKS(cublasIdamax(h, 6, v.data, 1, &largest));
  WORKS(cublasIdamin(h, 6, v.data, 1, &smallest));
  WORKS(cublasIdamax(h, 0, v.data, 1, &none));
  WORKS(cublasIdamax_64(h, 3, v.data, 2, &wide));
  EXPECT(largest == 2 && smallest == 3 && none == 0 && wide == 1);

  Array<__half> u(k), w(k);
  Number expected;
  __half dot;
  for (int i = 0; i < k; i++) expected += (w[i] += 3. * u[i]) * u[i];
  WORKS(cublasAxpyEx(h, k, &three, CUDA_R_32F, u.data, CUDA_R_16F, 1, w.data, CUDA_R_16F, 1, CUDA_R_32F));
  WORKS(cublasDotEx(h, k, u.data, CUDA_R_16F, 1, w.data, CUDA_R_16F, 1, &dot, CUDA_R_16F, CUDA_R_32F));
  EXPECT(w.agrees() && near(widen(dot), expected));
}

// Each rotation is made for one pair, and must turn its second number to zero.
void rotations() {
  for (auto [first, second] : {std::pair{3., 4.}, {-4., 3.}, {0., 2.}, {1e-3, 7.}}) {
    Array<double> x(1), y(1);
    double a = first, b = second, c, s;
    x[0] = first, y[0] = second, x.send(), y.send();
    WORKS(cublasDrotg(h, &a, &b, &c, &s));
    WORKS(cublasDrot(h, 1, x.data, 1, y.data, 1, &c, &s));
    x[0] = a, y[0] = 0;
    EXPECT(x.agrees() && y.agrees() && near(fabs(a), hypot(first, second)));
    EXPECT(near(b, fabs(first) > fabs(second) ? s : c ? 1 / c : 1));

    for (double weight : {2., 1e-9}) {
      double d1 = weight, d2 = 3 * weight, x1 = first, parameters[5] = {};
      x[0] = first, y[0] = second, x.send(), y.send();
      WORKS(cublasDrotmg(h, &d1, &d2, &x1, &second, parameters));
      WORKS(cublasDrotm(h, 1, x.data, 1, y.data, 1, parameters));
      x[0] = x1, y[0] = 0;
      EXPECT(x.agrees() && y.agrees() && near(d1 * x1 * x1 / weight, first * first + 3 * second * second));
    }
  }
  Array<cuComplex> x(1), y(1);
  cuComplex a{1, 2}, b{-3, 1}, s;
  float c;
  x[0] = widen(a), y[0] = widen(b), x.send(), y.send();
  WORKS(cublasCrotg(h, &a, &b, &c, &s));
  WORKS(cublasCrot(h, 1, x.data, 1, y.data, 1, &c, &s));
  x[0] = widen(a), y[0] = 0;
  EXPECT(x.agrees() && y.agrees());
}

// A graph reads its scalars from the device each time that it runs.
void handles_and_graphs() {
  Array<float> x(k), y(k), scalar(1);
  cudaStream_t stream, told;
  cublasMath_t math;
  void *workspace = zeros<char>(4 << 20);
  OK(cudaStreamCreate(&stream));
  WORKS(cublasSetStream(h, stream));
  WORKS(cublasSetWorkspace(h, workspace, 4 << 20));
  WORKS(cublasSetMathMode(h, CUBLAS_TF32_TENSOR_OP_MATH));
  WORKS(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE));
  EXPECT(cublasGetStream(h, &told) == 0 && told == stream);
  EXPECT(cublasGetMathMode(h, &math) == 0 && math == CUBLAS_TF32_TENSOR_OP_MATH);

  cudaGraph_t graph;
  cudaGraphExec_t instance;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  WORKS(cublasSdot(h, k, x.data, 1, y.data, 1, scalar.data));
  WORKS(cublasSaxpy(h, k, scalar.data, x.data, 1, y.data, 1));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&instance, graph, 0));
  for (int round = 0; round < 2; round++) {
    EXPECT(y.agrees());
    OK(cudaGraphLaunch(instance, stream));
    scalar[0] = 0;
    for (int i = 0; i < k; i++) scalar[0] += x[i] * y[i];
    for (int i = 0; i < k; i++) y[i] += scalar[0] * x[i];
  }
  EXPECT(y.agrees() && scalar.agrees());

  float matrix[] = {1, 2, 0, 3, 4, 0}, back[4];
  WORKS(cublasSetMatrixAsync(2, 2, 4, matrix, 3, x.data, 5, stream));
  WORKS(cublasGetMatrix(2, 2, 4, x.data, 5, back, 2));
  x[0] = 1, x[1] = 2, x[5] = 3, x[6] = 4;
  EXPECT(x.agrees() && back[1] == 2 && back[2] == 3);
  OK(cudaFree(workspace));
}

void failing_calls() {
  Array<float> a(stride);
  float one = 1, *p = a.data;
  GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasSgemm(h, N, N, m, n, k, &one, p, m - 1, p, k, &one, p, m));
  GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasSgemm(h, T, N, m, n, k, &one, p, m, p, k, &one, p, m));
  GIVES(CUBLAS_STATUS_INVALID_VALUE, cublasSgemm(h, N, N, -1, n, k, &one, p, m, p, k, &one, p, m));
  GIVES(CUBLAS_STATUS_MAPPING_ERROR, cublasSetVector(1, 4, &one, 1, nullptr, 1));
  GIVES(CUBLAS_STATUS_NOT_INITIALIZED, cublasSgemm(nullptr, N, N, m, n, k, &one, p, m, p, k, &one, p, m));
  GIVES(CUBLAS_STATUS_NOT_SUPPORTED, cublasGemmEx(h, N, N, m, n, k, &one, p, CUDA_R_16F, m, p, CUDA_R_32F, k, &one, p,
                                                  CUDA_R_32F, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  WORKS(cublasSgemm(h, N, N, 0, n, k, &one, nullptr, 1, nullptr, k, &one, nullptr, 1));
  EXPECT(a.agrees() && std::string(cublasGetStatusName(CUBLAS_STATUS_INVALID_VALUE)) == "CUBLAS_STATUS_INVALID_VALUE");
}

int main(int argc, char **) {
  int version;
  WORKS(cublasCreate(&h));
  EXPECT(cublasGetVersion(h, &version) == 0 && version / 10000 == CUBLAS_VER_MAJOR);
  if (argc > 1) failing_calls();
  else products(), matrices_and_vectors(), triangular_systems(), level_one(), rotations(), handles_and_graphs();
  WORKS(cublasDestroy(h));
  return verdict();
}
