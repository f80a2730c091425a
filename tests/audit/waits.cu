// Loops that wait for another thread, each marked, among loops that only look as if they did.
extern "C" {
__global__ void lock(int *mutex, int *count) {
  while (atomicCAS(mutex, 0, 1) != 0) {}  // polls
  *count += 1;
  atomicExch(mutex, 0);
}

__global__ void flags(volatile int *ready, int *counter) {
  __shared__ volatile int done;
  if (threadIdx.x == 0) done = 0;
  __syncthreads();
  if (threadIdx.x == 0) done = 1;
  else while (!done) {}  // polls
  while (!ready[threadIdx.x]) {}  // polls
  while (atomicAdd(counter, 0) < 8) {}  // polls
}

__global__ void busy(volatile int *data, int *next, int n) {
  __shared__ float total;
  __shared__ int links[32];
  int sum = 0;
  for (int i = 0; i < n && data[i]; i++) sum += data[i];
  links[threadIdx.x] = sum;
  __syncwarp();
  for (int at = threadIdx.x; links[at] != at; at = links[at]) sum++;
  int old = data[0], seen;
  do old = atomicCAS((int *)data, seen = old, old * sum); while (old != seen);
  do seen = data[1]; while (atomicCAS((int *)data + 1, seen, seen * sum) != seen);
  for (int job; (job = atomicAdd(next, 1)) < n;) data[job] = 0;
  atomicAdd(&total, sum);
  __syncthreads();
  data[2] = total;
}

// Both loops go back to one instruction.
__global__ void rounds(int *mutex, int *count, int n) {
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    while (atomicCAS(mutex, 0, 1) != 0) {}  // polls
    *count += 1;
    atomicExch(mutex, 0);
  }
}

__global__ void impatient(volatile int *ready, int *out, int tries, long long ticks) {
#pragma unroll 1
  for (int i = 0; i < tries; i++)
    if (*ready) { *out = i; break; }
  long long start = clock64();
  while (!ready[1] && clock64() - start < ticks) {}
}

// The lane that gets the lock frees it before the others try again.
__global__ void unlocks(int *mutex, int *count) {
  for (bool done = false; !done;)
    if (atomicCAS(mutex, 0, 1) == 0) { *count += 1; __threadfence(); atomicExch(mutex, 0); done = true; }
}
}
