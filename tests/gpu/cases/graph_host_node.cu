// case: graph_host_node
// expect: host-race
// record: finds it
// check: warning
// why: A host node fills a pinned buffer, on a branch beside the node that uploads it.
#include "pipeline.h"

static void CUDART_CB fill(void* buffer) {
  sleep_ms(20);
  for (int i = 0; i < N; i++) static_cast<int*>(buffer)[i] = 42;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *host = pinned_ints(N, 0), *device = device_ints(N);

  begin_capture(a);
  if (bug) order(a, b);
  CK(cudaLaunchHostFunc(a, fill, host));
  if (!bug) order(a, b);
  CK(cudaMemcpyAsync(device, host, N * sizeof(int), cudaMemcpyHostToDevice, b));
  order(b, a);
  const cudaGraphExec_t graph = instantiate(end_capture(a));
  for (int replay = 0; replay < 2; replay++) {
    host[0] = 0;
    CK(cudaGraphLaunch(graph, a));
    CK(cudaStreamSynchronize(a));
  }
  say_result(device_holds(device, N, 42));
}
