// cuRAND's host API: moments and tails within five standard errors, and what a seed and an offset promise.
// With an argument, it makes the calls that must fail.
#include "../runtime/expect.h"
#include <algorithm>
#include <cmath>
#include <curand.h>
#include <vector>

constexpr int COUNT = 1 << 16;
curandGenerator_t generator;

template <class T, class... Parameters>
std::vector<double> draw(curandStatus_t (*generate)(curandGenerator_t, T *, size_t, Parameters...), Parameters... given) {
  T *device;
  std::vector<T> host(COUNT);
  OK(cudaMalloc(&device, COUNT * sizeof(T)));
  EXPECT(generate(generator, device, COUNT, given...) == 0);
  OK(cudaMemcpy(host.data(), device, COUNT * sizeof(T), cudaMemcpyDeviceToHost));
  OK(cudaFree(device));
  return {host.begin(), host.end()};
}

// So much of the distribution lies below `limit`. Neighbours must not be correlated either.
bool fits(std::vector<double> values, double mean, double deviation, double limit, double share) {
  double sum = 0, squares = 0, neighbours = 0, below = 0, last = 0, error = 5 / sqrt(COUNT);
  for (double value : values) {
    double scaled = (value - mean) / deviation;
    sum += scaled, squares += scaled * scaled, neighbours += scaled * last, below += value < limit, last = scaled;
  }
  return fabs(sum / COUNT) < error && fabs(squares / COUNT - 1) < 3 * error && fabs(neighbours / COUNT) < error &&
         fabs(below / COUNT - share) < error * sqrt(share * (1 - share));
}

int main(int argc, char **) {
  EXPECT(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT) == 0);
  if (argc > 1) {
    EXPECT(curandGenerateNormal(generator, zeros<float>(4), 3, 0, 1) == CURAND_STATUS_LENGTH_NOT_MULTIPLE);
    EXPECT(curandGeneratePoisson(generator, zeros<unsigned>(4), 4, -1) == CURAND_STATUS_OUT_OF_RANGE);
    EXPECT(curandGenerateLongLong(generator, zeros<unsigned long long>(4), 4) == CURAND_STATUS_TYPE_ERROR);
    EXPECT(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10) == 0);
    EXPECT(curandGenerateNormal(generator, zeros<float>(4), 3, 0, 1) == 0);
    return verdict();
  }
  EXPECT(curandSetPseudoRandomGeneratorSeed(generator, 7) == 0);
  auto first = draw(curandGenerateUniform);
  EXPECT(fits(first, .5, sqrt(1 / 12.), .1, .1) && first != draw(curandGenerateUniform));
  EXPECT(*std::min_element(first.begin(), first.end()) > 0 && *std::max_element(first.begin(), first.end()) <= 1);
  EXPECT(fits(draw(curandGenerateUniformDouble), .5, sqrt(1 / 12.), .99, .99));
  EXPECT(fits(draw(curandGenerate), 0x1p31, 0x1p32 / sqrt(12), 0x1p30, .25));
  EXPECT(fits(draw(curandGenerateNormal, 3.f, 2.f), 3, 2, -1, .02275));
  EXPECT(fits(draw(curandGenerateNormalDouble, -1., .5), -1, .5, -.5, .84134));
  EXPECT(fits(draw(curandGenerateLogNormal, 0.f, .25f), exp(1 / 32.), sqrt(expm1(1 / 16.) * exp(1 / 16.)), 1, .5));
  EXPECT(fits(draw(curandGeneratePoisson, 2.), 2, sqrt(2), .5, exp(-2)));
  EXPECT(fits(draw(curandGeneratePoisson, 10000.), 10000, 100, 10000.5, .5027));

  EXPECT(curandSetPseudoRandomGeneratorSeed(generator, 8) == 0 && curandSetGeneratorOffset(generator, 0) == 0);
  EXPECT(draw(curandGenerateUniform)[0] != first[0]);
  EXPECT(curandSetPseudoRandomGeneratorSeed(generator, 7) == 0 && curandSetGeneratorOffset(generator, 5) == 0);
  EXPECT(draw(curandGenerateUniform)[0] == first[5]);
  EXPECT(curandDestroyGenerator(generator) == 0);

  std::vector<float> host(COUNT);
  EXPECT(curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_DEFAULT) == 0);
  EXPECT(curandSetPseudoRandomGeneratorSeed(generator, 7) == 0);
  EXPECT(curandGenerateUniform(generator, host.data(), COUNT) == 0 && std::equal(host.begin(), host.end(), first.begin()));
  return verdict();
}
