// case: hostfn_awaits_future
// expect: api-misuse
// why: A host function waits for a promise that is kept only after the stream's sync. It gives up after 400 ms.
#include <future>

#include "../programs/common.h"

struct Gate {
  std::future<void> open;
  bool has_passed = false;
};

static void CUDART_CB pass(void* data) {
  Gate* gate = static_cast<Gate*>(data);
  gate->has_passed = gate->open.wait_for(std::chrono::milliseconds(400)) == std::future_status::ready;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  std::promise<void> opener;
  Gate gate{opener.get_future()};
  CK(cudaLaunchHostFunc(stream, pass, &gate));
  if (!bug) opener.set_value();
  CK(cudaStreamSynchronize(stream));
  if (bug) opener.set_value();
  say_result(gate.has_passed);
}
