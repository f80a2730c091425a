// What the CUDA and the OpenCL host share. Both take a kernel's name, and print its seconds and the sum of its output.
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

struct Buffers {
  static constexpr size_t BYTES = 4 << 23;
  std::vector<float> values, out;
  std::vector<int> keys;

  Buffers() : values(BYTES / 4), out(BYTES / 4), keys(BYTES / 4) {
    std::mt19937 random(1);
    for (float &value : values) value = random() % 32 / 32.0f;
    for (int &key : keys) key = random() % keys.size();
  }

  void print(double seconds) const { printf("%f %g\n", seconds, std::accumulate(out.begin(), out.end(), 0.0)); }
};

template <class Work> double seconds_for(Work work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
