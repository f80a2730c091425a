// Seeded inputs, and a line of output for each case: its name and a digest of its results. With a file's name as its
// argument, a program also writes all the results there.
#pragma once
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>
#include "../hopper.h"

using Words = std::vector<uint32_t>;

inline uint32_t random_word() {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state ^ state >> 29) >> 32;
}

// The bits of a float's exponent and of all of it. Any bits are a good integer.
struct Format {
  int exponent, bits;
};
constexpr Format F32{8, 32}, F16{5, 16}, BF16{8, 16}, E4M3{4, 8}, E5M2{5, 8}, INTEGER{0, 32};

enum Values { NEAR_ONE, TINY, ANY };
inline const char *const NAMES_OF_VALUES[] = {"near one", "tiny", "any"};

// `ANY` has zeros, and now and then any bits at all, infinities and NaNs among them.
inline Words random_words(size_t count, Format format, Values values) {
  Words words(count);
  for (uint32_t &word : words)
    for (int shift = 0; shift < 32; shift += format.bits) {
      uint32_t bits = random_word() >> (32 - format.bits), choice = random_word() % 64;
      int fraction = format.bits - 1 - format.exponent;
      if (format.exponent && !(values == ANY && choice < 3)) {
        uint32_t all = (1u << format.exponent) - 1, exponent = values == TINY ? choice % 3 : all / 2 - 3 + choice % 7;
        if (values == ANY && choice == 3) exponent = all, bits &= 1u << (format.bits - 1);
        bits = values == ANY && choice > 48 ? 0 : (bits & ~(all << fraction)) | exponent << fraction;
      }
      word |= bits << shift;
    }
  return words;
}

template <class T> struct OnDevice {
  T *pointer;
  size_t count;
  OnDevice(const std::vector<T> &host) : count(host.size()) {
    cudaMalloc(&pointer, count * sizeof(T));
    cudaMemcpy(pointer, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  }
  ~OnDevice() { cudaFree(pointer); }
  std::vector<T> read() const {
    std::vector<T> host(count);
    if (cudaError_t error = cudaMemcpy(host.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost))
      printf("%s\n", cudaGetErrorName(error)), exit(1);
    return host;
  }
};

inline FILE *all_results;

inline void begin(int count, char **arguments) { all_results = count > 1 ? fopen(arguments[1], "w") : nullptr; }

inline void keep(const std::string &name, const Words &words) {
  if (!all_results) return;
  fprintf(all_results, "%s:", name.c_str());
  for (uint32_t word : words) fprintf(all_results, " %x", word);
  fprintf(all_results, "\n");
}

inline void record(const std::string &name, const Words &words) {
  uint64_t digest = 14695981039346656037u;
  for (uint32_t word : words) digest = (digest ^ word) * 1099511628211, digest ^= digest >> 32;
  printf("%016llx %s\n", (unsigned long long)digest, name.c_str());
  keep(name, words);
}
