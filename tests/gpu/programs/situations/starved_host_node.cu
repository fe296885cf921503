// Host functions share one thread, so one that waits for another keeps it from ever running, and
// the program hangs. The fix leaves the waiting to CUDA, with an event.
#include <atomic>

#include "../common.h"
std::atomic<bool> is_waiting, flag;

void CUDART_CB wait_for_flag(void*) {
  is_waiting = true;
  while (!flag) sleep_ms(1);
}

void CUDART_CB set_flag(void*) { flag = true; }

int main(int argc, char** argv) {
  const bool fixed = argument(argc, argv) == "fixed";
  cudaStream_t first, second;
  cudaEvent_t flag_set;
  cudaGraph_t graphs[2];
  cudaGraphNode_t node;
  cudaGraphExec_t waiter, setter;
  const cudaHostNodeParams waits = {wait_for_flag, nullptr}, sets = {set_flag, nullptr};
  CK(cudaStreamCreate(&first));
  CK(cudaStreamCreate(&second));
  CK(cudaEventCreate(&flag_set));
  for (cudaGraph_t& graph : graphs) CK(cudaGraphCreate(&graph, 0));
  CK(cudaGraphAddHostNode(&node, graphs[0], nullptr, 0, &waits));
  CK(cudaGraphAddHostNode(&node, graphs[1], nullptr, 0, &sets));
  CK(cudaGraphInstantiate(&waiter, graphs[0]));
  CK(cudaGraphInstantiate(&setter, graphs[1]));

  if (fixed) {
    CK(cudaGraphLaunch(setter, second));
    CK(cudaEventRecord(flag_set, second));
    CK(cudaStreamWaitEvent(first, flag_set));
    CK(cudaGraphLaunch(waiter, first));
  } else {
    CK(cudaGraphLaunch(waiter, first));
    // Without this the setter would sometimes come first, and hide the hang.
    while (!is_waiting) sleep_ms(1);
    CK(cudaGraphLaunch(setter, second));
  }
  say("waiting");
  CK(cudaStreamSynchronize(first));
  say_result(true);
}
