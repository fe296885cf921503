// case: graph_memory_nodes
// expect: lifetime
// record: finds it
// why: A graph's free node does not depend on the kernel that reads the allocation.
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid, *out = device_ints(N);

  begin_capture(a);
  CK(cudaMallocAsync(&mid, N * sizeof(int), a));
  produce<<<N / 256, 256, 0, a>>>(mid);
  order(a, b);
  consume<<<N / 256, 256, 0, b>>>(mid, out);
  if (!bug) order(b, a);
  CK(cudaFreeAsync(mid, a));
  if (bug) order(b, a);
  const cudaGraphExec_t graph = instantiate(end_capture(a));
  for (int replay = 0; replay < 2; replay++) CK(cudaGraphLaunch(graph, a));
  say_result(device_holds(out, N, 42));
}
