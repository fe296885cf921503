// case: graph_children_unordered
// expect: race
// record: finds it
// why: The producer and the consumer are in two child graphs with no edge between them.
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *mid = device_ints(N), *out = device_ints(N);
  begin_capture(stream);
  produce<<<N / 256, 256, 0, stream>>>(mid);
  const cudaGraph_t producer = end_capture(stream);
  begin_capture(stream);
  consume<<<N / 256, 256, 0, stream>>>(mid, out);
  const cudaGraph_t consumer = end_capture(stream);

  cudaGraph_t parent;
  cudaGraphNode_t first, second;
  CK(cudaGraphCreate(&parent, 0));
  CK(cudaGraphAddChildGraphNode(&first, parent, nullptr, 0, producer));
  CK(cudaGraphAddChildGraphNode(&second, parent, bug ? nullptr : &first, bug ? 0 : 1, consumer));
  CK(cudaGraphLaunch(instantiate(parent), stream));
  say_result(device_holds(out, N, 42));
}
