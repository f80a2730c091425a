// expect: clean
// Recursion, virtual calls, function pointers, a jump table, the heap and structs by value, with the lanes apart.
// The host runs the same code for the expected values.
#include "../harness.h"

#define BOTH __host__ __device__

struct Mixed { char tag; short count; double weight; };
struct Shape { BOTH virtual int area() const = 0; };
struct Square : Shape { int side; BOTH Square(int side) : side(side) {} BOTH int area() const { return side * side; } };
struct Line : Shape { BOTH int area() const { return 0; } };

BOTH __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
BOTH __noinline__ int depth_sum(const int *outer, int n) { int own[2] = {*outer + n, n}; return n ? depth_sum(own, n - 1) + own[n % 2] : *outer; }
BOTH __noinline__ Mixed heavier(Mixed m, char by) { return {char(m.tag + by), short(m.count - 300), m.weight * 2}; }
BOTH __noinline__ int twice(int x) { return 2 * x; }
BOTH __noinline__ int negated(int x) { return -x; }
BOTH __noinline__ int area_of(const Shape &shape) { return shape.area(); }

BOTH int everything(int t) {
  int (*functions[])(int) = {twice, negated, fibonacci};
  Square square(t);
  Line line;
  Mixed m = heavier({'a', short(t), 0.5 * t}, t % 3);
  int *heap = (int *)malloc(2 * sizeof(int));
  heap[t % 2] = functions[t % 3](t % 11);
  int sum = heap[t % 2] + depth_sum(&t, t % 5) + area_of(t % 2 ? (Shape &)square : line) + m.tag + m.count + int(m.weight);
  free(heap);
  switch (t % 7) {
    case 0: return sum + 1;
    case 1: return sum * 3;
    case 2: return twice(sum);
    case 3: return sum ^ t;
    case 4: return negated(sum);
    case 5: return sum / 7;
    default: return sum;
  }
}

__global__ void run(int *out) { out[threadIdx.x] = everything(threadIdx.x); }

int main() {
  DeviceArray<int> out(70);
  run<<<1, 70>>>(out.ptr);
  return verdict(out.read() == table(70, everything));
}
