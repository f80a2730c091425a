// A host thread counts in its own word of a pinned page, while blocks count in another.
#include <atomic>
#include <thread>

struct Page {
  int blocks_done;
  volatile long host_count;
};

__global__ void work(Page *page, int *out, int turns) {
  unsigned value = threadIdx.x + blockIdx.x;
  for (int turn = 0; turn < turns; turn++) value = value * value + turn;
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
  if (threadIdx.x == 0) atomicAdd(&page->blocks_done, 1);
}

int main() {
  Page *page;
  int *out;
  cudaMallocHost(&page, sizeof *page), cudaMalloc(&out, 200 * 256 * sizeof(int));
  page->host_count = page->blocks_done = 0;
  std::atomic<bool> is_over{false};
  long count = 0;
  std::thread counter([&] {
    for (; !is_over; count++) page->host_count = page->host_count + 1;
  });
  work<<<200, 256>>>(page, out, 100);
  cudaDeviceSynchronize();
  is_over = true;
  counter.join();
  return page->host_count != count || page->blocks_done != 200;
}
