// case: graph_captured_early_fork
// expect: race
// record: finds it
// why: The capture forks its second stream before the producer, not after it.
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid = device_ints(N), *out = device_ints(N);

  begin_capture(a);
  if (bug) order(a, b);
  produce<<<N / 256, 256, 0, a>>>(mid);
  if (!bug) order(a, b);
  consume<<<N / 256, 256, 0, b>>>(mid, out);
  order(b, a);
  const cudaGraphExec_t graph = instantiate(end_capture(a));
  for (int replay = 0; replay < 3; replay++) {
    CK(cudaMemsetAsync(mid, 0, N * sizeof(int), a));
    CK(cudaGraphLaunch(graph, a));
  }
  say_result(device_holds(out, N, 42));
}
