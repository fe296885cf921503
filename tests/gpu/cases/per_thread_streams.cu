// case: per_thread_streams
// expect: race
// record: finds it
// why: Each thread has a default stream of its own, so starting a thread after a launch orders nothing.
// flags: --default-stream per-thread
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *mid = device_ints(N), *out = device_ints(N);
  preload(produce, consume);

  produce<<<N / 256, 256>>>(mid);
  if (!bug) CK(cudaStreamSynchronize(0));
  std::thread([=] {
    consume<<<N / 256, 256>>>(mid, out);
    CK(cudaStreamSynchronize(0));
  }).join();
  say_result(device_holds(out, N, 42));
}
