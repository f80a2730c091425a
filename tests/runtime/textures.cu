// Texture objects on linear memory, in every format. With an argument, it asks for a pitched one.
#include "expect.h"
#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

// Fetches from one before the first texel to one past the last.
template <class T> __global__ void fetch_all(cudaTextureObject_t texture, int width, T *out) {
  for (int i = threadIdx.x; i < width + 2; i += blockDim.x) out[i] = tex1Dfetch<T>(texture, i - 1);
}

cudaResourceDesc linear(void *memory, cudaChannelFormatDesc format, size_t bytes) {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {memory, format, bytes};
  return resource;
}

// `Fetched` is a vector of four, whatever the texture has.
template <class Fetched, class Channel, class Meaning>
void try_format(const std::vector<Channel> &data, cudaChannelFormatKind kind, cudaTextureReadMode mode, Meaning meaning) {
  for (int channels : {1, 2, 4}) {
    int bits = 8 * sizeof(Channel), width = data.size() / channels;
    // More memory follows the texture, and must not show.
    Channel *memory = zeros<Channel>(data.size() + 4);
    OK(cudaMemset(memory, 1, (data.size() + 4) * sizeof(Channel)));
    OK(cudaMemcpy(memory, data.data(), data.size() * sizeof(Channel), cudaMemcpyHostToDevice));
    auto format = cudaCreateChannelDesc(bits, channels > 1 ? bits : 0, channels / 4 * bits, channels / 4 * bits, kind);
    cudaResourceDesc resource = linear(memory, format, data.size() * sizeof(Channel));
    cudaTextureDesc sampling = {};
    sampling.readMode = mode;
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

    Fetched *out = zeros<Fetched>(width + 2);
    fetch_all<<<1, 64>>>(texture, width, out);
    std::vector<decltype(Fetched::x)> got(4 * (width + 2));
    OK(cudaMemcpy(got.data(), out, (width + 2) * sizeof(Fetched), cudaMemcpyDeviceToHost));
    int wrong = 0;
    for (int i = 0; i < got.size(); i++) {
      int texel = i / 4 - 1, channel = i % 4;
      bool exists = texel >= 0 && texel < width && channel < channels;
      decltype(Fetched::x) wanted = exists ? meaning(data[texel * channels + channel]) : 0;
      if (got[i] != wanted && wrong++ < 2)
        printf("kind %d, mode %d, %d x %d bits, texel %d.%d: %.9g, not %.9g\n", kind, mode, channels, bits, texel,
               channel, (double)got[i], (double)wanted);
    }
    EXPECT(wrong == 0);
    OK(cudaDestroyTextureObject(texture));
  }
}

template <class Fetched, class Channel> void try_integers() {
  using Limits = std::numeric_limits<Channel>;
  std::vector<Channel> data = {Limits::min(), Limits::max(), 0, 1};
  for (unsigned i = 0; i < 1 << std::min<int>(16, 8 * sizeof(Channel)); i++) data.push_back(i * 0x9e3779b1u);
  auto kind = Limits::is_signed ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
  try_format<Fetched>(data, kind, cudaReadModeElementType, [](Channel x) { return x; });
  if (sizeof(Channel) < 4)
    try_format<float4>(data, kind, cudaReadModeNormalizedFloat,
                       [](Channel x) { return std::max(float(x) / Limits::max(), -1.f); });
}

void bad_requests(bool pitched) {
  char *memory = zeros<char>(4096);
  cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  auto create = [&](cudaResourceDesc resource) { return cudaCreateTextureObject(&texture, &resource, &sampling, nullptr); };
  cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  FAILS(cudaErrorInvalidValue, create(linear(memory + 4, floats, 64)));
  FAILS(cudaErrorInvalidValue, create(linear(nullptr, floats, 64)));
  FAILS(cudaErrorInvalidChannelDescriptor, create(linear(memory, {32, 32, 32, 0, cudaChannelFormatKindFloat}, 48)));
  FAILS(cudaErrorInvalidChannelDescriptor, create(linear(memory, {8, 16, 0, 0, cudaChannelFormatKindSigned}, 48)));
  OK(create(linear(memory + 512, floats, 64)));
  cudaResourceDesc resource;
  OK(cudaGetTextureObjectResourceDesc(&resource, texture));
  EXPECT(resource.res.linear.devPtr == memory + 512 && resource.res.linear.sizeInBytes == 64);
  if (pitched) {
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, floats, 4, 4, 512};
    OK(create(resource));
  }
  sampling.readMode = cudaReadModeNormalizedFloat;
  FAILS(cudaErrorInvalidNormSetting, create(linear(memory, cudaCreateChannelDesc<int>(), 64)));
}

int main(int argc, char **) {
  bad_requests(argc > 1);
  try_integers<int4, signed char>();
  try_integers<uint4, unsigned char>();
  try_integers<int4, short>();
  try_integers<uint4, unsigned short>();
  try_integers<int4, int>();
  try_integers<uint4, unsigned>();
  std::vector<float> floats = {1.5f, -2e30f, 1e-40f, std::numeric_limits<float>::infinity()};
  try_format<float4>(floats, cudaChannelFormatKindFloat, cudaReadModeElementType, [](float x) { return x; });
  std::vector<unsigned short> halves = {0x3c00, 0xc100, 0x0001, 0x7bff};
  try_format<float4>(halves, cudaChannelFormatKindFloat, cudaReadModeElementType, [](unsigned short x) {
    return x == 0x3c00 ? 1.f : x == 0xc100 ? -2.5f : x == 1 ? 0x1p-24f : 65504.f;
  });
  return verdict();
}
