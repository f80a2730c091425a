// Prints the errors of more calls during a capture, of graphs that allocate, and of calls in a host function.
#include <cstdio>
#include <initializer_list>

__global__ void kernel(int *out) { *out = 1; }
__global__ void print() { printf("%s", ""); }
cudaStream_t stream, other;
cudaEvent_t start, done, never;
int *data, *pinned, *pooled;

void tell(const char *what, cudaError_t status) { printf("%s: %s\n", what, cudaGetErrorName(status)), cudaGetLastError(); }

template <class F> void during(const char *what, F call) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  kernel<<<1, 1, 0, stream>>>(data);
  cudaError_t status = call();
  printf("%s: %s, then %s\n", what, cudaGetErrorName(status), cudaGetErrorName(cudaStreamEndCapture(stream, &graph)));
  cudaGetLastError();
}

void captures() {
  int word = 0;
  float time;
  void *fresh;
  during("copy in the default stream", [&] { return cudaMemcpy(data, &word, 4, cudaMemcpyHostToDevice); });
  during("fill in the default stream", [&] { return cudaMemset(data, 0, 4); });
  during("copy to pageable memory in another stream", [&] { return cudaMemcpyAsync(&word, data, 4, cudaMemcpyDefault, other); });
  during("time earlier events", [&] { return cudaEventElapsedTime(&time, start, done); });
  during("query an event that was never recorded", [&] { return cudaEventQuery(never); });
  during("wait for an earlier event in the stream", [&] { return cudaStreamWaitEvent(stream, done); });
  during("free nothing", [&] { return cudaFree(nullptr); });
  during("free in another stream", [&] { return cudaFreeAsync(pooled, other); });
  during("free earlier memory in the stream", [&] { return cudaFreeAsync(data, stream); });
  during("allocate pinned memory", [&] { return cudaMallocHost(&fresh, 4); });
  during("wait for the device", [&] { return cudaDeviceSynchronize(); });
}

void graph_memory() {
  int *memory;
  cudaGraph_t graph, parent;
  cudaGraphExec_t instance, second;
  cudaGraphNode_t node;
  size_t one = 1;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&memory, 4, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphGetNodes(graph, &node, &one);
  cudaGraphCreate(&parent, 0);
  tell("destroy a node of a graph that allocates", cudaGraphDestroyNode(node));
  tell("clone it", cudaGraphClone(&parent, graph));
  cudaGraphCreate(&parent, 0);
  tell("make it a child", cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, graph));
  tell("instantiate it to free on launch", cudaGraphInstantiateWithFlags(&instance, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
  tell("instantiate it again", cudaGraphInstantiate(&second, graph, 0));
  tell("free before its launch", cudaFreeAsync(memory, stream));
  tell("launch", cudaGraphLaunch(instance, stream));
  tell("launch again", cudaGraphLaunch(instance, stream));
  cudaStreamSynchronize(stream);
  tell("free with no stream", cudaFree(memory));
  cudaGraphExecDestroy(instance);
  tell("instantiate it once that instance is gone", cudaGraphInstantiate(&second, graph, 0));
  cudaGraphLaunch(second, stream);
  tell("launch before the free", cudaGraphLaunch(second, stream));
  cudaStreamSynchronize(stream);
}

void edges() {
  char host[64] = {};
  tell("one row that is wider than its pitch", cudaMemcpy2D(data, 4, host, 8, 8, 1, cudaMemcpyHostToDevice));
  tell("two rows with a pitch of 0", cudaMemcpy2D(data, 0, host, 8, 8, 2, cudaMemcpyHostToDevice));
  tell("a fill of one row with a pitch of 0", cudaMemset2D(data, 0, 0, 8, 1));
  tell("no bytes from a null pointer", cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDeviceToHost));
  tell("a stack of 1 MiB", cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  tell("free pinned memory in a stream", cudaFreeAsync(pinned, stream));
  print<<<1, 1>>>();
  cudaDeviceSynchronize();
  tell("a larger print buffer once it is in use", cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20));
  cudaLaunchHostFunc(stream, [](void *) {
    int device;
    tell("in a host function, ask for the device", cudaGetDevice(&device));
    tell("in a host function, record an event", cudaEventRecord(done, other));
    tell("in a host function, query an event", cudaEventQuery(start));
    tell("in a host function, fill", cudaMemsetAsync(data, 0, 4, other));
  }, nullptr);
  cudaStreamSynchronize(stream);
}

int main() {
  cudaMalloc(&data, 64);
  cudaMallocHost(&pinned, 4);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaMallocAsync(&pooled, 4, other);
  for (cudaEvent_t *event : {&start, &done, &never}) cudaEventCreate(event);
  cudaEventRecord(start, other);
  kernel<<<1, 1, 0, other>>>(data);
  cudaEventRecord(done, other);
  cudaDeviceSynchronize();
  captures();
  graph_memory();
  edges();
}
