// case: graph_updated
// expect: race
// record: finds it
// why: A graph writes a buffer of its own until an update points it at one that another stream reads.
#include "pipeline.h"

cudaGraph_t capture_producer(cudaStream_t stream, int* target) {
  begin_capture(stream);
  produce<<<N / 256, 256, 0, stream>>>(target);
  return end_capture(stream);
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *shared = device_ints(N), *own = device_ints(N), *out = device_ints(N);
  preload(consume);

  // Each variant starts as the other ends, so a tool that misses the update is wrong about both.
  const cudaGraphExec_t graph = instantiate(capture_producer(a, bug ? own : shared));
  CK(cudaGraphLaunch(graph, a));
  CK(cudaStreamSynchronize(a));
  cudaGraphExecUpdateResultInfo info;
  CK(cudaGraphExecUpdate(graph, capture_producer(a, bug ? shared : own), &info));
  CK(cudaGraphLaunch(graph, a));
  consume<<<N / 256, 256, 0, b>>>(shared, out);
  say_result(device_holds(out, N, 42));
}
