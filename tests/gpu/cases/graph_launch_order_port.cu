// case: graph_launch_order_port
// expect: race
// record: finds it
// why: An edge from the launch-order port lets the consumer start as soon as the producer has.
#include "pipeline.h"

cudaGraphNode_t add_kernel(cudaGraph_t graph, void* kernel, std::vector<void*> arguments, cudaGraphNode_t after, unsigned char port) {
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeKernel};
  parameters.kernel = {kernel, N / 256, 256, 0, arguments.data()};
  const cudaGraphEdgeData edge = {port};
  cudaGraphNode_t node;
  CK(cudaGraphAddNode(&node, graph, &after, &edge, after != nullptr, &parameters));
  return node;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *mid = device_ints(N), *other = device_ints(N), *out = device_ints(N);
  cudaGraph_t graph;
  CK(cudaGraphCreate(&graph, 0));
  const auto first = add_kernel(graph, (void*)produce, {bug ? &other : &mid}, nullptr, 0);
  const auto second = add_kernel(graph, (void*)produce, {bug ? &mid : &other}, first, 0);
  add_kernel(graph, (void*)consume, {&mid, &out}, second, cudaGraphKernelNodePortLaunchCompletion);
  CK(cudaGraphLaunch(instantiate(graph), new_stream()));
  say_result(device_holds(out, N, 42));
}
