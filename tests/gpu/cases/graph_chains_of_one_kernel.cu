// case: graph_chains_of_one_kernel
// expect: race
// why: Two chains of a graph run one kernel on rows that only an integer tells apart. In the defect, one node takes a row of the other chain.
#include "pipeline.h"
constexpr int LENGTH = 5;

__global__ void fill_row(int* rows, int row) { rows[row * N + element()] = 42; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int* rows = device_ints(2 * LENGTH * N);

  begin_capture(a);
  order(a, b);
  for (int step = 0; step < LENGTH; step++) {
    fill_row<<<N / 256, 256, 0, b>>>(rows, bug && step == 2 ? 1 : LENGTH + step);
    fill_row<<<N / 256, 256, 0, a>>>(rows, step);
  }
  order(b, a);
  const cudaGraph_t graph = end_capture(a);
  const cudaGraphExec_t executable = instantiate(graph);
  CK(cudaGraphDestroy(graph));
  for (int replay = 0; replay < 3; replay++) CK(cudaGraphLaunch(executable, a));
  say_result(device_holds(rows, 2 * LENGTH * N, 42));
}
