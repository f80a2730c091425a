// expect: clean
// prints: lane 0: [   -7|0x00ff|2.50|1.000000e-03|c|tex|-9000000000|%|  5]
// prints: lane 1: [   -6|0x00ff|2.50|1.000000e-03|c|tex|-9000000000|%|  5]
#include "../harness.h"

__global__ void show(float value) {
  printf("lane %u: [%5d|%#06x|%.2f|%e|%c|%.3s|%lld|%%|%*d]\n", threadIdx.x, threadIdx.x - 7, 255, value, 0.001, 'c', "text", -9000000000LL, 3, 5);
}

int main() {
  show<<<1, 2>>>(2.5f);
  return verdict(true);
}
