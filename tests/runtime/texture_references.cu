// Texture references as CUDA 11 had them. Today's nvcc builds this for no GPU.
#include "expect.h"

texture<float> floats;
static texture<int2, 1, cudaReadModeElementType> pairs;
texture<unsigned char, cudaTextureType1D, cudaReadModeNormalizedFloat> bytes;
texture<float, 2> image;

__device__ __noinline__ float pick(texture<float> from, int index) { return tex1Dfetch(from, index); }

__global__ void read(int index, float *out) {
  int2 halves = tex1Dfetch(pairs, 1);
  out[0] = pick(floats, index);
  out[1] = __hiloint2double(halves.y, halves.x);
  out[2] = tex1Dfetch(bytes, 0);
  if (index < 0) out[3] = tex2D(image, 0.f, 0.f);
}

int main() {
  struct Data { double wide[2]; float narrow[4]; } host = {{-0x1.fffffffffffffp0, 2.5}, {1, 2, 3, 4}}, *data = zeros<Data>(1);
  OK(cudaMemcpy(data, &host, sizeof host, cudaMemcpyHostToDevice));
  float *out = zeros<float>(4);
  size_t offset;
  floats.normalized = false;
  FAILS(cudaErrorInvalidValue, cudaBindTexture(0, floats, data->narrow, 12));
  OK(cudaBindTexture(&offset, floats, data->narrow, 12));
  OK(cudaBindTexture(0, pairs, data, cudaCreateChannelDesc<int2>(), 16));
  OK(cudaBindTexture(0, &bytes, data, &bytes.channelDesc));
  read<<<1, 1>>>(offset / 4 + 2, out);
  EXPECT(offset == 16 && fetch(out) == 3 && fetch(out + 1) == 2.5 && fetch(out + 2) == 1);
  OK(cudaUnbindTexture(pairs));
  read<<<1, 1>>>(offset / 4 + 3, out);
  EXPECT(fetch(out) == 0 && fetch(out + 1) == 0);
  return verdict();
}
