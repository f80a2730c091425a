// Arrays on the device with a twin on the host, in which a test works out what it expects.
#pragma once
#include "../runtime/expect.h"
#include <complex>
#include <cublas_v2.h>
#include <vector>

using Number = std::complex<double>;

#define GIVES(status, ...) expect((__VA_ARGS__) == (status), #__VA_ARGS__, __LINE__)
#define WORKS(...) GIVES(0, __VA_ARGS__)

template <class T> Number widen(T value) { return (double)(float)value; }
template <> inline Number widen(double value) { return value; }
template <> inline Number widen(cuComplex value) { return {value.x, value.y}; }
template <> inline Number widen(cuDoubleComplex value) { return {value.x, value.y}; }

template <class T> T narrow(Number value) { return (T)(float)value.real(); }
template <> inline double narrow(Number value) { return value.real(); }
template <> inline cuComplex narrow(Number value) { return {(float)value.real(), (float)value.imag()}; }
template <> inline cuDoubleComplex narrow(Number value) { return {value.real(), value.imag()}; }

inline bool near(Number one, Number other, double tolerance = 1e-4) {
  return std::abs(one - other) <= tolerance * (1 + std::abs(other));
}

// Small whole numbers, which every format holds exactly.
inline double small() {
  static unsigned state = 1;
  state = state * 1664525 + 1013904223;
  return (int)(state >> 16) % 7 - 3;
}

template <class T> struct Array {
  std::vector<Number> twin;
  T *data = nullptr;

  explicit Array(size_t count) {
    while (twin.size() < count) twin.push_back(widen(narrow<T>({small(), small()})));
    OK(cudaMalloc(&data, count * sizeof(T)));
    send();
  }
  Array(const Array &) = delete;
  ~Array() { cudaFree(data); }

  Number &operator[](size_t index) { return twin.at(index); }

  void send() {
    std::vector<T> values;
    for (Number value : twin) values.push_back(narrow<T>(value));
    WORKS(cublasSetVector(values.size(), sizeof(T), values.data(), 1, data, 1));
  }

  // All of it is compared, so what lies between columns must be as it was.
  bool agrees(double tolerance = 1e-4) {
    std::vector<T> values(twin.size());
    WORKS(cublasGetVector(values.size(), sizeof(T), data, 1, values.data(), 1));
    for (size_t i = 0; i < twin.size(); i++)
      if (!near(widen(values[i]), twin[i], tolerance))
        return printf("element %zu is %g, not %g\n", i, widen(values[i]).real(), twin[i].real()), false;
    return true;
  }

  Number element(cublasOperation_t operation, int row, int column, int leading, int first = 0) {
    Number value = twin.at(first + (operation == CUBLAS_OP_N ? row + column * leading : column + row * leading));
    return operation == CUBLAS_OP_C ? conj(value) : value;
  }
};

// The pointers to a batch of two, in reverse order.
template <class T> struct Pointers {
  T **data;
  Pointers(Array<T> &array, int stride) {
    T *both[] = {array.data + stride, array.data};
    OK(cudaMalloc(&data, sizeof both));
    OK(cudaMemcpy(data, both, sizeof both, cudaMemcpyHostToDevice));
  }
  ~Pointers() { cudaFree(data); }
};
