// Many small launches, with no wait of the host's. Prints the peak resident memory after a tenth of them and at the end.
#include <cstdio>
#include <cstdlib>
#include <sys/resource.h>

__global__ void pass_on(int *to, const int *from) { *to = *from + 1; }

int main(int, char **argv) {
  int launches = atoi(argv[1]), count = atoi(argv[2]), *words;
  cudaStream_t streams[2] = {};
  cudaEvent_t done;
  cudaMalloc(&words, 4096 * sizeof(int));
  cudaMemset(words, 0, 4096 * sizeof(int));
  cudaEventCreate(&done);
  for (int i = 0; i < count; i++) cudaStreamCreate(streams + i);
  for (int i = 1; i <= launches; i++) {
    cudaStream_t stream = streams[i % count];
    if (count > 1) cudaStreamWaitEvent(stream, done);
    pass_on<<<1, 1, 0, stream>>>(words + i % 4096, words + (i - 1) % 4096);
    if (count > 1) cudaEventRecord(done, stream);
    rusage usage;
    if (i == launches / 10 || i == launches) getrusage(RUSAGE_SELF, &usage), printf("%ld KiB after %d; ", usage.ru_maxrss, i);
  }
  return cudaFree(words);
}
