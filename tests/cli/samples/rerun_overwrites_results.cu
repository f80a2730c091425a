// expect: clean
// Slots are handed out by an atomic. The program logs each run, and saves what it printed.
#include "../../programs/harness.h"

__global__ void hand_out(int *next, int *slots) { slots[atomicAdd(next, 1)] = threadIdx.x; }

int main() {
  DeviceArray<int> next(1), slots(128);
  hand_out<<<1, 128>>>(next.ptr, slots.ptr);
  int first = slots.read()[0];
  FILE *log = fopen("runs.log", "a"), *saved = fopen("result.txt", "w");
  fprintf(log, "run\n"), fprintf(saved, "first %d\n", first), printf("first %d\n", first);
  fclose(log), fclose(saved);
  return verdict(next.read()[0] == 128);
}
