// cuBLASLt against plain loops.
#include "arrays.h"
#include <cublasLt.h>

cublasLtHandle_t light;
void *workspace;
constexpr size_t WORKSPACE = 32 << 20;
constexpr int m = 32, n = 16, k = 48, size = 64 * 64;
constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;

// Its descriptors are structures of the program's own.
struct Matmul {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t layouts[3];

  Matmul(cudaDataType type, cublasOperation_t ta, cublasOperation_t tb, bool is_by_rows = false) {
    WORKS(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, ta), set(CUBLASLT_MATMUL_DESC_TRANSB, tb);
    int sizes[3][2] = {{m, k}, {k, n}, {m, n}};
    bool transposes[] = {ta == T, tb == T, false};
    for (int i = 0; i < 3; i++) {
      int rows = sizes[i][transposes[i]], columns = sizes[i][!transposes[i]];
      WORKS(cublasLtMatrixLayoutInit(&layouts[i], type, rows, columns, is_by_rows ? columns : rows));
    }
    set(CUBLASLT_MATRIX_LAYOUT_ORDER, is_by_rows ? CUBLASLT_ORDER_ROW : CUBLASLT_ORDER_COL);
  }

  template <class V> void set(cublasLtMatmulDescAttributes_t attribute, V value) {
    WORKS(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
  }

  template <class V> void set(cublasLtMatrixLayoutAttribute_t attribute, V value) {
    for (auto &layout : layouts) WORKS(cublasLtMatrixLayoutSetAttribute(&layout, attribute, &value, sizeof value));
  }

  bool run(float alpha, void *a, void *b, float beta, void *c, void *d) {
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t found;
    int count = 0;
    auto *l = layouts;
    WORKS(cublasLtMatmulPreferenceCreate(&preference));
    WORKS(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &WORKSPACE, 8));
    WORKS(cublasLtMatmulAlgoGetHeuristic(light, &operation, l, l + 1, l + 2, l + 2, preference, 1, &found, &count));
    WORKS(cublasLtMatmulPreferenceDestroy(preference));
    return count == 1 && cublasLtMatmul(light, &operation, &alpha, a, l, b, l + 1, &beta, c, l + 2, d, l + 2,
                                        &found.algo, workspace, WORKSPACE, 0) == 0;
  }
};

void layouts_and_batches() {
  for (int form = 0; form < 8; form++) {
    auto ta = form & 1 ? T : N, tb = form & 2 ? T : N;
    bool is_by_rows = form & 4;
    Array<float> a(2 * size), b(2 * size), c(2 * size), d(2 * size);
    Matmul matmul(CUDA_R_32F, ta, tb, is_by_rows);
    matmul.set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2);
    matmul.set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, (int64_t)size);
    auto place = [&](bool transposes, int i, int j, int rows, int columns) {
      return transposes != is_by_rows ? i * columns + j : i + j * rows;
    };
    for (int first : {0, size})
      for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
          Number &result = d[first + place(false, i, j, m, n)] = -c[first + place(false, i, j, m, n)];
          for (int l = 0; l < k; l++)
            result += 2. * a[first + place(ta == T, i, l, m, k)] * b[first + place(tb == T, l, j, k, n)];
        }
    EXPECT(matmul.run(2, a.data, b.data, -1, c.data, d.data) && d.agrees() && c.agrees());
  }
}

double gelu(double x) { return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

template <class E> bool has_epilogue(cudaDataType type, cublasLtEpilogue_t epilogue) {
  // Only this form has sums of its inputs on a GPU.
  auto tb = epilogue >= CUBLASLT_EPILOGUE_BGRADA ? T : N;
  bool has_mask = epilogue & 128 && epilogue & (2 | 8);
  Array<E> a(m * k), b(k * n), d(m * n), bias(m), kept(m * n);
  Array<signed char> mask(16 * n);
  Matmul matmul(type, N, tb);
  matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (epilogue & (4 | 16 | 256 | 512)) matmul.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
  if (epilogue & 128) {
    matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, has_mask ? (void *)mask.data : kept.data);
    matmul.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, (int64_t)(has_mask ? 128 : m));
  }
  // No sum is then 0, where it would not be settled what ReLU keeps.
  if (epilogue & 4)
    for (auto &value : bias.twin) value += 1. / 32;
  bias.send();

  if (epilogue & (16 | 256 | 512)) std::fill_n(bias.twin.begin(), epilogue & 512 ? n : m, 0);
  for (int j = 0; j < n; j++)
    for (int i = 0; i < m; i++) {
      double x = epilogue & 4 ? bias[i].real() : 0, input = kept[i + j * m].real();
      for (int l = 0; l < k; l++) {
        Number left = a[i + l * m], right = b.element(tb, l, j, tb == T ? n : k);
        x += (left * right).real() / 16;
        if (epilogue & 256 && j == 0) bias[i] += left;
        if (epilogue & 512 && i == 0) bias[j] += right;
      }
      int byte = mask[i / 8 + 16 * j].real(), bit = 1 << i % 8;
      if (epilogue & 2 && has_mask) mask[i / 8 + 16 * j] = (signed char)(x > 0 ? byte | bit : byte & ~bit);
      if (epilogue & 32 && epilogue & 128) kept[i + j * m] = x;
      if (epilogue & 2) x = fmax(x, 0);
      if (epilogue & 32) x = gelu(x);
      if (epilogue & 8) x = byte & bit ? x : 0;
      if (epilogue & 64) x *= (gelu(input + 1e-6) - gelu(input - 1e-6)) / 2e-6;
      if (epilogue & 16) bias[i] += x;
      d[i + j * m] = x;
    }
  bool is_right = matmul.run(1. / 16, a.data, b.data, 0, d.data, d.data);
  is_right = is_right && d.agrees(1e-2) && bias.agrees(3e-2) && kept.agrees(1e-2) && mask.agrees();
  if (!is_right) printf("with epilogue %d\n", epilogue);
  return is_right;
}

void descriptors_and_transforms() {
  cublasLtMatrixLayout_t from, to;
  cublasLtMatrixTransformDesc_t transform;
  auto order = CUBLASLT_ORDER_ROW;
  size_t written = 0;
  int64_t leading = 0;
  float two = 2, zero = 0;
  WORKS(cublasLtMatrixLayoutCreate(&from, CUDA_R_32F, m, n, m));
  WORKS(cublasLtMatrixLayoutCreate(&to, CUDA_R_32F, m, n, n));
  WORKS(cublasLtMatrixLayoutSetAttribute(to, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order));
  WORKS(cublasLtMatrixLayoutGetAttribute(to, CUBLASLT_MATRIX_LAYOUT_LD, &leading, sizeof leading, &written));
  EXPECT(leading == n && written == 8);

  Array<float> a(m * n), c(m * n);
  for (int i = 0; i < m * n; i++) c[i] = 2. * a[i / n + i % n * m];
  WORKS(cublasLtMatrixTransformDescCreate(&transform, CUDA_R_32F));
  WORKS(cublasLtMatrixTransform(light, transform, &two, a.data, from, &zero, nullptr, nullptr, c.data, to, 0));
  EXPECT(c.agrees());
  WORKS(cublasLtMatrixTransformDescDestroy(transform));
  WORKS(cublasLtMatrixLayoutDestroy(from));
  WORKS(cublasLtMatrixLayoutDestroy(to));
}

int main() {
  WORKS(cublasLtCreate(&light));
  OK(cudaMalloc(&workspace, WORKSPACE));
  layouts_and_batches();
  for (auto epilogue : {CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS,
                        CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS})
    EXPECT(has_epilogue<float>(CUDA_R_32F, epilogue));
  for (auto epilogue : {CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_AUX_BIAS, CUBLASLT_EPILOGUE_RELU_AUX_BIAS,
                        CUBLASLT_EPILOGUE_DGELU, CUBLASLT_EPILOGUE_DGELU_BGRAD, CUBLASLT_EPILOGUE_DRELU,
                        CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_BGRADA, CUBLASLT_EPILOGUE_BGRADB})
    EXPECT(has_epilogue<__half>(CUDA_R_16F, epilogue));
  EXPECT(has_epilogue<__nv_bfloat16>(CUDA_R_16BF, CUBLASLT_EPILOGUE_GELU_AUX_BIAS));
  descriptors_and_transforms();
  OK(cudaFree(workspace));
  WORKS(cublasLtDestroy(light));
  return verdict();
}
