// One allocation of most of the GPU's memory, used across the places where offsets pass 31 and 32 bits.
#include "expect.h"
#include <string>

constexpr size_t GIB = 1 << 30;

__global__ void number(char *start, size_t offset) { ((int *)(start + offset))[threadIdx.x] = threadIdx.x + blockIdx.x; }

int main(int argc, char **argv) {
  std::string fault = argc > 1 ? argv[1] : "";
  size_t before, after, total;
  char *pool;
  OK(cudaMemGetInfo(&before, &total));
  size_t size = (before / GIB - 2) * GIB + 512;
  for (int round = 0; round < 2; round++) {
    if (round) OK(cudaFree(pool));
    OK(cudaMalloc(&pool, size));
  }
  OK(cudaMemGetInfo(&after, &total));
  EXPECT(size > 8 * GIB && before - after >= size);

  int back[64];
  number<<<1, 64>>>(pool, 4 * GIB - 128);
  OK(cudaMemcpy(pool + 6 * GIB - 8, pool + 4 * GIB - 128, sizeof back, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(back, pool + 6 * GIB - 8, sizeof back, cudaMemcpyDeviceToHost));
  for (int i = 0; i < 64; i++) EXPECT(back[i] == i);
  OK(cudaMemset(pool + 2 * GIB + 3, 0, 4 * GIB + 1));
  OK(cudaMemcpy(back, pool + 6 * GIB - 8, sizeof back, cudaMemcpyDeviceToHost));
  EXPECT(back[1] == 0 && back[2] == 0 && back[3] == 3 && fetch((int *)(pool + 4 * GIB - 124)) == 0);

  number<<<1, 64 + (fault == "past-the-end")>>>(pool, size - sizeof back);
  if (fault == "blocks") number<<<2, 64>>>(pool, 5 * GIB);
  if (fault == "streams") {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaMemsetAsync(pool + 8 * GIB - 8, 1, 16, stream));
    number<<<1, 64>>>(pool, 8 * GIB);
  }
  OK(cudaFree(pool));
  return verdict();
}
