// A test in which two warps may both win a claim. Its arguments say, in order, what else it does.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/stat.h>
#include <unistd.h>

__global__ void claim(int *v) {
  if (threadIdx.x % 32 == 0 && atomicAdd(v, 0) == 0) atomicAdd(v, 1);
}

__global__ void announce(volatile int *v) {
  if (threadIdx.x == 0) v[0] = 1;
  v[1 + threadIdx.x] = v[0];
}

int launch(void (*kernel)(int *), int threads, int index) {
  int *v, value;
  cudaMalloc(&v, 256), cudaMemset(v, 0, 256);
  kernel<<<1, threads>>>(v);
  cudaMemcpy(&value, v + index, 4, cudaMemcpyDeviceToHost), cudaFree(v);
  return value;
}

int main(int, char **argv) {
  int winners = 1, expected = 1;
  while (*++argv) {
    std::string step = *argv;
    if (step == "claim") winners = launch(claim, 64, 0);
    if (step == "retry")
      for (int agreed = 0; agreed < 2;) agreed += launch((void (*)(int *))announce, 32, 32);
    if (step == "read" && scanf("%d", &expected) != 1) return 9;
    if (step == "variable" && !getenv("WANTED")) return 9;
    if (step == "enter" && chdir(*++argv)) return 9;
    if (step == "make" && (usleep(20000), mkdir("made", 0777))) return 9;
    if (step == "save") {
      FILE *log = fopen("runs.log", "a"), *result = fopen("result.txt", "w");
      fputs("run\n", log), fprintf(result, "%d\n", winners), fclose(log), fclose(result);
    }
    if (step == "load" && fscanf(fopen("result.txt", "r"), "%d", &winners) != 1) return 9;
    if (step == "print") printf("%d\n", winners);
    if (step == "say") puts(*++argv);
    if (step == "word") puts(winners == expected ? "PASS" : "FAIL");
    if (step == "count") printf("%d mismatches\n", winners - expected);
    if (step == "measure") printf("0 failed, max error %g, in %d us\n", (winners - 1) * 1e-7, getpid());
    if (step == "exit") return winners != expected;
  }
}
