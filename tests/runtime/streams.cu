// Streams, events, callbacks, graphs and host threads, with either kind of default stream.
#include "expect.h"
#include <thread>
#include <vector>

// The digits of the result show the order in which the launches ran.
__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }
__global__ void gate(volatile int *is_open) { while (!*is_open) {} }
void append_nine(void *number) { *(int *)number = *(int *)number * 10 + 9; }

cudaStream_t first, second;
cudaEvent_t start, middle;

void events_and_callbacks() {
  int *number, least, greatest, priority;
  OK(cudaMallocHost(&number, 4));
  *number = 0;
  float milliseconds = -1;
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, start));
  OK(cudaEventRecord(start, first));
  append<<<1, 1, 0, first>>>(number, 1);
  OK(cudaEventRecord(middle, first));
  OK(cudaStreamWaitEvent(second, middle));
  append<<<1, 1, 0, second>>>(number, 2);
  OK(cudaLaunchHostFunc(second, append_nine, number));
  OK(cudaStreamAddCallback(second, [](cudaStream_t, cudaError_t, void *data) { append_nine(data); }, number, 0));
  append<<<1, 1, 0, second>>>(number, 3);
  OK(cudaStreamSynchronize(second));
  OK(cudaStreamQuery(second));
  OK(cudaEventQuery(middle));
  OK(cudaEventElapsedTime(&milliseconds, start, middle));
  EXPECT(*number == 12993 && milliseconds >= 0);

  cudaStream_t urgent;
  OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  OK(cudaStreamCreateWithPriority(&urgent, 0, greatest - 1));
  OK(cudaStreamGetPriority(urgent, &priority));
  EXPECT(greatest < least && priority == greatest);
  OK(cudaStreamDestroy(urgent));
}

void work_behind_a_gate() {
  int *is_open, *number;
  OK(cudaMallocHost(&is_open, 4));
  OK(cudaMallocHost(&number, 4));
  *is_open = 0;
  gate<<<1, 1, 0, first>>>(is_open);
  append<<<1, 1, 0, first>>>(number, 2);
  OK(cudaEventRecord(middle, first));
  *number = 1;
  __atomic_store_n(is_open, 1, __ATOMIC_SEQ_CST);
  OK(cudaEventSynchronize(middle));
  EXPECT(*number == 12);
}

void built_graph() {
  int *number = zeros<int>(1), digit = 1, result = 0;
  void *arguments[] = {&number, &digit};
  cudaKernelNodeParams kernel = {(void *)append, 1, 1, 0, arguments, nullptr};
  cudaMemsetParams clear = {number, 0, 7, 4, 1, 1};
  cudaHostNodeParams host = {append_nine, &result};
  cudaGraph_t graph;
  cudaGraphNode_t one, two, cleared, copied, called;
  OK(cudaGraphCreate(&graph, 0));
  // Made in an order that is not theirs.
  OK(cudaGraphAddKernelNode(&one, graph, nullptr, 0, &kernel));
  digit = 2;
  OK(cudaGraphAddKernelNode(&two, graph, &one, 1, &kernel));
  OK(cudaGraphAddMemcpyNode1D(&copied, graph, &two, 1, &result, number, 4, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddHostNode(&called, graph, &copied, 1, &host));
  OK(cudaGraphAddMemsetNode(&cleared, graph, nullptr, 0, &clear));
#if CUDART_VERSION >= 13000
  OK(cudaGraphAddDependencies(graph, &cleared, &one, nullptr, 1));
#else
  OK(cudaGraphAddDependencies(graph, &cleared, &one, 1));
#endif
  cudaGraphExec_t instance;
  OK(cudaGraphInstantiate(&instance, graph));
  OK(cudaGraphLaunch(instance, first));
  OK(cudaStreamSynchronize(first));
  EXPECT(result == 7129);

  digit = 5;
  OK(cudaGraphExecKernelNodeSetParams(instance, one, &kernel));
  OK(cudaGraphDestroy(graph));
  OK(cudaGraphLaunch(instance, first));
  OK(cudaStreamSynchronize(first));
  EXPECT(result == 7529);
  OK(cudaGraphExecDestroy(instance));
}

cudaGraph_t capture(int *number, int digit) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  append<<<1, 1, 0, first>>>(number, digit);
  OK(cudaEventRecord(start, first));
  OK(cudaStreamWaitEvent(second, start));
  append<<<1, 1, 0, second>>>(number, 2);
  OK(cudaEventRecord(middle, second));
  OK(cudaStreamWaitEvent(first, middle));
  OK(cudaStreamEndCapture(first, &graph));
  return graph;
}

void captured_graph() {
  int *number = zeros<int>(1);
  cudaGraph_t graph = capture(number, 1);
  size_t nodes;
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT(nodes == 2 && fetch(number) == 0);
  cudaGraphExec_t instance;
  cudaGraphExecUpdateResultInfo update;
  OK(cudaGraphInstantiate(&instance, graph));
  OK(cudaGraphLaunch(instance, second));
  OK(cudaGraphExecUpdate(instance, capture(number, 3), &update));
  OK(cudaGraphLaunch(instance, second));
  OK(cudaDeviceSynchronize());
  EXPECT(fetch(number) == 1232);

  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  FAILS(cudaErrorStreamCaptureUnsupported, cudaMalloc(&number, 4));
  FAILS(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(first, &graph));
  FAILS(cudaErrorIllegalState, cudaStreamEndCapture(first, &graph));
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  OK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
#else
  FAILS(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
#endif
}

void capture_after_many_nodes() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  std::vector<cudaGraphNode_t> nodes(4100);
  for (cudaGraphNode_t &node : nodes) OK(cudaGraphAddEmptyNode(&node, graph, nullptr, 0));
  OK(cudaStreamBeginCaptureToGraph(first, graph, nodes.data(), nullptr, nodes.size(), cudaStreamCaptureModeGlobal));
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t *after;
  const cudaGraphEdgeData *edges;
  size_t count;
#if CUDART_VERSION < 13000
  OK(cudaStreamGetCaptureInfo_v3(first, &status, nullptr, nullptr, &after, &edges, &count));
#else
  OK(cudaStreamGetCaptureInfo(first, &status, nullptr, nullptr, &after, &edges, &count));
#endif
  EXPECT(status == cudaStreamCaptureStatusActive && count == nodes.size());
  EXPECT(edges[count - 1].type == cudaGraphDependencyTypeDefault);
  OK(cudaStreamEndCapture(first, &graph));
}

void host_threads() {
  int *numbers = zeros<int>(4);
  cudaError_t errors[4];
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++)
    threads.emplace_back([&, i] {
      if (i == 1) cudaSetDevice(99);
      for (int digit = 1; digit <= 3; digit++) append<<<1, 1>>>(numbers + i, digit + i);
      cudaStreamSynchronize(0);
      errors[i] = cudaGetLastError();
    });
  for (std::thread &thread : threads) thread.join();
  OK(cudaPeekAtLastError());
  for (int i = 0; i < 4; i++)
    EXPECT(fetch(numbers + i) == 123 + 111 * i && errors[i] == (i == 1 ? cudaErrorInvalidDevice : cudaSuccess));
}

int main() {
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&middle));
  events_and_callbacks();
  work_behind_a_gate();
  built_graph();
  captured_graph();
  capture_after_many_nodes();
  host_threads();
  return verdict();
}
