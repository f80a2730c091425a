// Correct programs of several streams. Each wait that they need is marked, and the argument N leaves out the Nth.
// The program then runs only as far as the end of that case. With no argument it also prints how many there are.
#include "expect.h"
#include <cstdlib>
#include <cstring>
#include <semaphore.h>
#include <thread>
#include <vector>

constexpr int N = 64, BYTES = N * sizeof(int);
int left_out = -1, marked = 0;

bool is_kept() { return marked++ != left_out; }
#define NEEDED(...) do { static bool kept = is_kept(); if (kept) { __VA_ARGS__; } } while (0)

__global__ void set(int *x, int value) { x[threadIdx.x] = value; }
__global__ void add(int *sum, const int *x) { sum[threadIdx.x] += x[threadIdx.x]; }
__global__ void set_every(int *x, int step, int value) { x[threadIdx.x * step] = value; }
__global__ void tally(int *count) { atomicAdd(count, 1); }

cudaStream_t a, b, unblocked;
cudaEvent_t event;

int *pinned(int count) {
  int *memory;
  OK(cudaMallocHost(&memory, count * sizeof(int)));
  memset(memory, 0, count * sizeof(int));
  return memory;
}

void order(cudaStream_t first, cudaStream_t second) {
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
}

void fork_and_join() {
  int *x = zeros<int>(N), *y = zeros<int>(N);
  set<<<1, N, 0, a>>>(x, 2);
  NEEDED(order(a, b));
  add<<<1, N, 0, b>>>(y, x);
  NEEDED(order(b, a));
  set<<<1, N, 0, a>>>(x, 9);
  EXPECT(fetch(y) == 2);
}

void default_stream_and_a_non_blocking_one() {
  int *x = zeros<int>(N), *y = zeros<int>(N);
  OK(cudaMemset(x, 1, BYTES));
  NEEDED(OK(cudaStreamSynchronize(0)));
  add<<<1, N, 0, unblocked>>>(y, x);
  NEEDED(OK(cudaStreamSynchronize(unblocked)));
  OK(cudaMemcpy(x, y, BYTES, cudaMemcpyDeviceToDevice));
  NEEDED(while (cudaStreamQuery(0) == cudaErrorNotReady));
  add<<<1, N, 0, unblocked>>>(y, x);
  NEEDED(OK(cudaDeviceSynchronize()));
  EXPECT(fetch(y) == 0x02020202);
}

void neighbours_and_atomics_need_no_order() {
  int *x = zeros<int>(2 * N), *count = zeros<int>(1);
  char *rows = zeros<char>(64);
  set_every<<<1, N, 0, a>>>(x, 2, 1);
  set_every<<<1, N, 0, b>>>(x + 1, 2, 2);
  OK(cudaMemset2DAsync(rows, 8, 1, 3, 8, a));
  OK(cudaMemset2DAsync(rows + 3, 8, 2, 5, 8, b));
  NEEDED(order(b, a));
  OK(cudaMemsetAsync(rows + 59, 3, 1, a));
  tally<<<1, N, 0, a>>>(count);
  tally<<<1, N, 0, b>>>(count);
  EXPECT(fetch(x + 3) == 2 && fetch(count) == 2 * N && fetch(rows + 59) == 3);
}

void double_buffering() {
  int *staging = pinned(2 * N), *result = pinned(N), *input = zeros<int>(2 * N), *sum = zeros<int>(N);
  cudaEvent_t sent[2], used[2];
  for (int half = 0; half < 2; half++) OK(cudaEventCreate(sent + half)), OK(cudaEventCreate(used + half));
  for (int round = 0; round < 6; round++) {
    int half = round % 2;
    NEEDED(OK(cudaEventSynchronize(sent[half])));
    for (int i = 0; i < N; i++) staging[half * N + i] = round;
    NEEDED(OK(cudaStreamWaitEvent(a, used[half])));
    OK(cudaMemcpyAsync(input + half * N, staging + half * N, BYTES, cudaMemcpyHostToDevice, a));
    OK(cudaEventRecord(sent[half], a));
    NEEDED(OK(cudaStreamWaitEvent(b, sent[half])));
    add<<<1, N, 0, b>>>(sum, input + half * N);
    OK(cudaEventRecord(used[half], b));
  }
  OK(cudaMemcpyAsync(result, sum, BYTES, cudaMemcpyDeviceToHost, b));
  NEEDED(OK(cudaStreamSynchronize(b)));
  EXPECT(result[N - 1] == 15);
}

void managed_and_registered_memory() {
  int *x;
  std::vector<int> own(4096, 5);
  OK(cudaMallocManaged(&x, 2 * BYTES));
  OK(cudaHostRegister(own.data(), own.size() * sizeof(int), 0));
  OK(cudaMemcpyAsync(x, own.data(), BYTES, cudaMemcpyDefault, a));
  x[N] = own[0];
  NEEDED(OK(cudaStreamSynchronize(a)));
  own[N - 1] = 6;
  set<<<1, N, 0, a>>>(x, 7);
  OK(cudaMemcpyAsync(own.data() + 2048, x, BYTES, cudaMemcpyDefault, a));
  OK(cudaEventRecord(event, a));
  NEEDED(while (cudaEventQuery(event) == cudaErrorNotReady));
  EXPECT(own[2048] == 7 && x[N] == 5);
  OK(cudaHostUnregister(own.data()));
}

void stream_ordered_memory() {
  int *scratch, *sum = zeros<int>(N);
  OK(cudaMallocAsync(&scratch, BYTES, a));
  NEEDED(order(a, b));
  set<<<1, N, 0, b>>>(scratch, 3);
  add<<<1, N, 0, b>>>(sum, scratch);
  NEEDED(order(b, a));
  OK(cudaFreeAsync(scratch, a));
  OK(cudaMallocAsync(&scratch, BYTES, a));
  set<<<1, N, 0, a>>>(scratch, 3);
  NEEDED(OK(cudaStreamSynchronize(a)));
  OK(cudaFree(scratch));
  EXPECT(fetch(sum) == 3);
}

void graphs() {
  int *x = zeros<int>(N), *sum = zeros<int>(N);
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  OK(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
  order(a, b);
  set<<<1, N, 0, a>>>(x, 4);
  NEEDED(order(a, b));
  add<<<1, N, 0, b>>>(sum, x);
  order(b, a);
  OK(cudaStreamEndCapture(a, &graph));
  OK(cudaGraphInstantiate(&instance, graph));
  // The launches of one instance follow each other, in whichever streams.
  OK(cudaGraphLaunch(instance, a));
  OK(cudaGraphLaunch(instance, b));
  NEEDED(order(b, unblocked));
  add<<<1, N, 0, unblocked>>>(sum, x);
  OK(cudaDeviceSynchronize());
  EXPECT(fetch(sum) == 12);
}

void host_functions() {
  static int *result = pinned(N), seen;
  static sem_t done;
  int *x = zeros<int>(N);
  sem_init(&done, 0, 0);
  set<<<1, N, 0, a>>>(x, 8);
  OK(cudaMemcpyAsync(result, x, BYTES, cudaMemcpyDeviceToHost, a));
  NEEDED(order(a, b));
  OK(cudaLaunchHostFunc(b, [](void *) { seen = result[1]; }, nullptr));
  OK(cudaDeviceSynchronize());
  set<<<1, N, 0, a>>>(result, 9);
  OK(cudaLaunchHostFunc(a, [](void *) { sem_post(&done); }, nullptr));
  NEEDED(sem_wait(&done));
  EXPECT(result[0] == 9 && seen == 8);
}

void host_threads() {
  int *x = zeros<int>(N), *sum = zeros<int>(N);
  std::thread([&] {
    set<<<1, N, 0, cudaStreamPerThread>>>(x, 5);
    NEEDED(OK(cudaStreamSynchronize(cudaStreamPerThread)));
  }).join();
  add<<<1, N, 0, cudaStreamPerThread>>>(sum, x);
  EXPECT(fetch(sum) == 5);
}

__global__ void send(int *x, volatile int *flag) {
  x[0] = 6;
  __threadfence_system();
  *flag = 1;
}
__global__ void send_unfenced(int *x, volatile int *flag) { x[0] = 6, *flag = 1; }
__global__ void receive(int *out, const int *x, volatile int *flag) {
  while (!*flag) {}
  __threadfence();
  *out = x[0];
}

void flags() {
  int *x = zeros<int>(3), *shared = pinned(2);
  auto kernel = [](int *x, int *flag, bool has_fence) {
    if (has_fence) send<<<1, 1, 0, b>>>(x, flag); else send_unfenced<<<1, 1, 0, b>>>(x, flag);
  };
  // Loading a kernel may wait for those that run.
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, send));
  receive<<<1, 1, 0, a>>>(x + 2, x, x + 1);
  kernel(x, x + 1, is_kept());
  EXPECT(fetch(x + 2) == 6);
  kernel(shared, shared + 1, is_kept());
  NEEDED(while (!((volatile int *)shared)[1]));
  EXPECT(((volatile int *)shared)[0] == 6);
}

int main(int argc, char **argv) {
  if (argc > 1) left_out = atoi(argv[1]);
  OK(cudaStreamCreate(&a));
  OK(cudaStreamCreate(&b));
  OK(cudaStreamCreateWithFlags(&unblocked, cudaStreamNonBlocking));
  OK(cudaEventCreate(&event));
  for (auto run : {fork_and_join, default_stream_and_a_non_blocking_one, neighbours_and_atomics_need_no_order, double_buffering,
                   managed_and_registered_memory, stream_ordered_memory, graphs, host_functions, host_threads, flags}) {
    run();
    OK(cudaDeviceSynchronize());
    if (argc > 1 && marked > left_out) break;
  }
  if (argc == 1) printf("%d waits\n", marked);
  return verdict();
}
