// case: graph_missing_edge
// expect: race
// record: finds it
// between: graph node produce writing mid, and graph node consume reading mid, inside one graph launch
// shows: wrong
// why: The consumer depends on the root node instead of the producer, so the two are parallel branches although only one stream is in sight.
#include "check.h"
constexpr int N = 4096;

__global__ void produce(int* out, int value, int ms) {
  spin_ms(ms);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
__global__ void consume(const int* in, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] + 1;
}

static cudaGraphNode_t add_node(cudaGraph_t graph, void* func, void** args, cudaGraphNode_t after) {
  cudaKernelNodeParams p{};
  p.func = func;
  p.gridDim = dim3(N / 256);
  p.blockDim = dim3(256);
  p.kernelParams = args;
  cudaGraphNode_t node;
  CK(cudaGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0, &p));
  return node;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *mid, *out, zero = 0, value = 10, ms = 60;
  cudaStream_t s;
  for (int** p : {&mid, &out}) CK(cudaMalloc(p, N * sizeof(int)));
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  produce<<<N / 256, 256>>>(mid, 0, 0);
  consume<<<N / 256, 256>>>(mid, out);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  cudaGraph_t graph;
  cudaGraphExec_t exec;
  void* clear_args[] = {&mid, &zero, &zero};
  void* produce_args[] = {&mid, &value, &ms};
  void* consume_args[] = {&mid, &out};
  CK(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t root = add_node(graph, (void*)produce, clear_args, nullptr);
  cudaGraphNode_t producer = add_node(graph, (void*)produce, produce_args, root);
  add_node(graph, (void*)consume, consume_args, bug ? root : producer);
  CK(cudaGraphInstantiate(&exec, graph, 0));
  CK(cudaGraphDestroy(graph));
  for (int lap = 0; lap < 2; ++lap) CK(cudaGraphLaunch(exec, s));
  CK(cudaStreamSynchronize(s));

  static int h[N];
  CK(cudaMemcpy(h, out, sizeof h, cudaMemcpyDeviceToHost));
  puts(std::count(h, h + N, 11) == N ? "result: ok" : "result: wrong");
}
