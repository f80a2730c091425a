// expect: clean
// The sum's last bits depend on the order of the atomics, and the program allows for that.
#include "../harness.h"
#include <cmath>

__global__ void harmonic(float *sum) { atomicAdd(sum, 1.0f / (1 + blockIdx.x * blockDim.x + threadIdx.x)); }

int main() {
  DeviceArray<float> sum(1);
  harmonic<<<4, 64>>>(sum.ptr);
  return verdict(std::fabs(sum.read()[0] - 6.124345f) < 1e-3f);
}
