// expect: lockstep-race
// Lane 0 announces the round, and the other lanes copy it with no `__syncwarp()` between. The host repeats the launch
// until all lanes have agreed in two rounds, so it never ends if lane 0 is always late.
#include "../../programs/harness.h"

__global__ void announce(volatile int *board, int *copies, int round) {
  if (threadIdx.x == 0) *board = round;  // <- here
  copies[threadIdx.x] = *board;          // <- here
}

int main() {
  DeviceArray<int> board(1), copies(32);
  for (int round = 1, agreed = 0; agreed < 2; round++) {
    announce<<<1, 32>>>(board.ptr, copies.ptr, round);
    agreed += copies.read() == std::vector<int>(32, round);
  }
  return verdict(true);
}
