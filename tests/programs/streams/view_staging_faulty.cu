// expect: stream-race
// also: witness
// Each launch gets a description of its column through one pinned staging slot.
// The slot is filled again while the copy of the description before may not have read it yet.
#include "../harness.h"

constexpr int COLUMNS = 4, N = 128;

struct View {
  int first, value;
};

__global__ void fill_column(const View *view, int *cells) { cells[view->first + threadIdx.x] = view->value; }

int main() {
  DeviceArray<int> cells(COLUMNS * N);
  DeviceArray<View> views(COLUMNS);
  View *staging;
  cudaStream_t stream;
  cudaMallocHost(&staging, sizeof(View));
  cudaStreamCreate(&stream);
  for (int c = 0; c < COLUMNS; c++) {
    *staging = {c * N, c + 1};  // <- here
    cudaMemcpyAsync(views.ptr + c, staging, sizeof(View), cudaMemcpyHostToDevice, stream);  // <- here
    fill_column<<<1, N, 0, stream>>>(views.ptr + c, cells.ptr);
  }
  cudaStreamSynchronize(stream);
  cudaFreeHost(staging);
  return verdict(cells.read() == table(COLUMNS * N, [](int i) { return i / N + 1; }));
}
