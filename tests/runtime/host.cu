// What a host may do beside work in flight. With an argument, it does one thing that it may not.
#include "expect.h"
#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <semaphore.h>
#include <string>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <thread>
#include <unistd.h>

constexpr int PAGE = 4096, BUSY = 100;
cudaStream_t stream;
std::string fault;

__global__ void set(char *x, char value) { x[threadIdx.x] = value; }
__global__ void count(int *total) { atomicAdd(total, 1); }

// Three pages, of which a kernel is writing the bytes from BUSY to 2 * BUSY.
char *in_flight() {
  char *memory;
  OK(cudaMallocHost(&memory, 3 * PAGE));
  memset(memory, 0, 3 * PAGE);
  set<<<1, BUSY, 0, stream>>>(memory + BUSY, 7);
  return memory;
}

void loads_and_stores() {
  char *memory = in_flight(), copy[3 * PAGE];
  volatile size_t before = BUSY, after = 3 * PAGE - 2 * BUSY;
  memset(memory, 1, before + (fault == "fill"));
  memset(memory + 2 * BUSY, 2, after);
  memcpy(copy, memory + 2 * BUSY - (fault == "copy"), after);
  memmove(memory + 2 * BUSY, copy + 1, after - 1);
  memcpy(copy, memory, before + (fault == "tail"));
  strcpy(memory + BUSY - 6, "short");
  EXPECT(strlen(memory + BUSY - 6) == 5 && copy[BUSY - 1] == 1 && memory[3 * PAGE - 1] == 2);
  EXPECT(*(volatile int *)(memory + BUSY - 4 + (fault == "word")) != 0);
  OK(cudaFreeHost(memory));
}

void system_calls() {
  char *memory = in_flight(), *rest = memory + 2 * BUSY;
  FILE *file = tmpfile();
  memset(rest, 3, 2 * PAGE);
  EXPECT(fwrite(rest - (fault == "fwrite"), 2, PAGE, file) == PAGE && fflush(file) == 0);
  rewind(file);
  EXPECT(fread(rest, 1, 2 * PAGE, file) == 2 * PAGE);
  EXPECT(pread(fileno(file), memory, BUSY + (fault == "read"), 0) >= BUSY);
  iovec parts[] = {{memory, BUSY}, {rest, BUSY}};
  EXPECT(preadv(fileno(file), parts, 2, 0) == 2 * BUSY && syscall(SYS_pread64, fileno(file), rest, 8, 0) == 8);
  std::ifstream zeros("/dev/zero");
  EXPECT(zeros.read(rest, 2 * PAGE + 100).good() && rest[5] == 0 && memory[5] == 3);
  OK(cudaStreamSynchronize(stream));

  // This call has begun before the work.
  int ends[2];
  EXPECT(pipe(ends) == 0);
  std::thread reader([&] { EXPECT(read(ends[0], memory, 4) == 4); });
  usleep(20000);
  set<<<1, BUSY, 0, stream>>>(memory + BUSY, 8);
  EXPECT(write(ends[1], "abc", 4) == 4);
  reader.join();
  EXPECT(memory[2] == 'c');
  OK(cudaFreeHost(memory));
}

void signals() {
  static char *memory = in_flight();
  static sigjmp_buf escape;
  struct sigaction action = {}, old;
  sigfillset(&action.sa_mask);
  action.sa_handler = [](int) { memory[0]++, siglongjmp(escape, 1); };
  sigaction(SIGSEGV, &action, nullptr);
  volatile char *forbidden = (char *)mmap(nullptr, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (volatile int round = 0; round < 2; round = round + 1)
    if (!sigsetjmp(escape, 1)) memory[1]++, *forbidden = 1;
  sigaction(SIGSEGV, nullptr, &old);
  EXPECT(old.sa_handler == action.sa_handler && signal(SIGSEGV, SIG_DFL) == action.sa_handler);
  if (fault == "crash") *forbidden = 1;
  action.sa_handler = [](int) { memory[2]++; };
  for (int number : {SIGUSR1, SIGTRAP}) sigaction(number, &action, nullptr), raise(number);
  EXPECT(memory[0] == 2 && memory[1] == 2 && memory[2] == 2);
  OK(cudaFreeHost(memory));
}

void threads() {
  char *memory = in_flight();
  std::mutex &lock = *new (memory + 1024) std::mutex;
  int *total = (int *)memory;
  auto work = [&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    if (fault == "thread") ((volatile char *)memory)[BUSY] = 1;
    for (int i = 0; i < 200; i++) __atomic_fetch_add(total + 1, 1, __ATOMIC_RELAXED);
    for (int i = 0; i < 200; i++) lock.lock(), ++*total, std::this_thread::yield(), lock.unlock();
  };
  std::thread one(work), other(work);
  one.join(), other.join();
  EXPECT(total[0] == 400 && total[1] == 400);
  OK(cudaFreeHost(memory));
}

// A kernel that stays, and serves requests.
__global__ void serve(int *data, volatile int *request, volatile int *answer) {
  for (int round = 1; round <= 3; round++) {
    while (*request < round) {}
    __threadfence_system();
    *data *= 2;
    __threadfence_system();
    *answer = round;
  }
}
__global__ void finish(int *data, int *flag) {
  *data = 5;
  __threadfence_system();
  *flag = 1;
}

void flags() {
  int *words;
  OK(cudaMallocHost(&words, 16));
  volatile int *seen = words;
  std::fill_n(words, 4, 0);
  serve<<<1, 1, 0, stream>>>(words, words + 1, words + 2);
  for (int round = 1; round <= 3; round++) {
    seen[0] = round;
    seen[1] = round;
    while (seen[2] < round) {}
    EXPECT(seen[0] == 2 * round);
  }
  OK(cudaStreamSynchronize(stream));

  std::thread watcher([&] {
    while (!seen[3]) {}
    EXPECT(seen[0] == 5);
  });
  finish<<<1, 1, 0, stream>>>(words, words + 3);
  watcher.join();
  OK(cudaStreamSynchronize(stream));

  // A loop that waits may read what a single load may not.
  seen[1] = 0, seen[2] = 0;
  int *one = zeros<int>(1);
  count<<<1, 32, 0, stream>>>(words + 1);
  while (seen[1] < 32) {}
  count<<<1, 1, 0, stream>>>(one);
  OK(cudaMemcpyAsync(words + 2, one, 4, cudaMemcpyDeviceToHost, stream));
  while (!seen[2]) {}

  count<<<1, 32, 0, stream>>>(words);
  if (fault != "atomic") OK(cudaStreamSynchronize(stream));
  EXPECT(seen[0] == 37);
  OK(cudaFreeHost(words));
}

__global__ void play(volatile int *ball, int side) {
  for (int turn = side; turn < 6; turn += 2) {
    while (*ball != turn) {}
    *ball = turn + 1;
  }
}

void kernels_that_wait_for_each_other() {
  int *ball = zeros<int>(1);
  cudaStream_t other;
  play<<<1, 1, 0, stream>>>(ball, 1);
  OK(cudaStreamCreate(&other));
  EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
  play<<<1, 1, 0, other>>>(ball, fault == "deadlock" ? 2 : 0);
  EXPECT(fetch(ball) == 6);
  OK(cudaFree(ball));
}

void behind_a_host_function() {
  static sem_t filled;
  int *staging, *device = zeros<int>(1);
  OK(cudaMallocHost(&staging, 4));
  sem_init(&filled, 0, 0);
  *staging = 1;
  OK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr));
  OK(cudaMemcpyAsync(device, staging, 4, cudaMemcpyHostToDevice, stream));
  if (fault != "queued") OK(cudaStreamSynchronize(stream));
  *staging = 2;
  EXPECT(fetch(device) == 1);
  if (fault != "gate") return;
  // This is right, but looks the same.
  OK(cudaLaunchHostFunc(stream, [](void *) { sem_wait(&filled); }, nullptr));
  OK(cudaMemcpyAsync(device, staging, 4, cudaMemcpyHostToDevice, stream));
  *staging = 3;
  sem_post(&filled);
  EXPECT(fetch(device) == 3);
}

int main(int argc, char **argv) {
  if (argc > 1) fault = argv[1];
  OK(cudaStreamCreate(&stream));
  loads_and_stores();
  system_calls();
  signals();
  threads();
  flags();
  kernels_that_wait_for_each_other();
  behind_a_host_function();
  return verdict();
}
