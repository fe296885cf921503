// case: graph_conditional_body
// expect: race
// bounds: the branches that are not taken go unmeasured
// why: The producer is in a loop of the graph, in one branch of a switch, and the consumer does not wait for the graph.
#include "pipeline.h"

__global__ void count_down(int* left, cudaGraphConditionalHandle goes_on) { cudaGraphSetConditional(goes_on, --*left > 0); }

cudaGraph_t* add_conditional(cudaGraph_t graph, cudaGraphConditionalNodeType type, unsigned bodies, cudaGraphConditionalHandle* handle, unsigned value) {
  CK(cudaGraphConditionalHandleCreate(handle, graph, value, cudaGraphCondAssignDefault));
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional = {*handle, type, bodies};
  cudaGraphNode_t node;
  CK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
  return parameters.conditional.phGraph_out;
}

template <typename Launch>
void capture_into(cudaGraph_t body, cudaStream_t stream, Launch launch) {
  CK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  launch();
  end_capture(stream);
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid = device_ints(N), *out = device_ints(N), *left = device_ints(1, 3);
  preload(consume);

  cudaGraph_t graph;
  cudaGraphConditionalHandle goes_on, choice;
  CK(cudaGraphCreate(&graph, 0));
  const cudaGraph_t loop = *add_conditional(graph, cudaGraphCondTypeWhile, 1, &goes_on, 1);
  const cudaGraph_t* branches = add_conditional(loop, cudaGraphCondTypeSwitch, 3, &choice, 0);
  capture_into(branches[0], a, [&] { produce<<<N / 256, 256, 0, a>>>(mid); });
  for (int other : {1, 2}) capture_into(branches[other], a, [&] { produce<<<N / 256, 256, 0, a>>>(mid); });
  capture_into(loop, a, [&] { count_down<<<1, 1, 0, a>>>(left, goes_on); });

  CK(cudaGraphLaunch(instantiate(graph), a));
  if (!bug) order(a, b);
  consume<<<N / 256, 256, 0, b>>>(mid, out);
  say_result(device_holds(out, N, 42) && device_holds(left, 1, 0));
}
