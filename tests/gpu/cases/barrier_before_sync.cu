// case: barrier_before_sync
// expect: race
// check: warning
// flags: -std=c++20
// why: The threads meet at a barrier before the first has synchronised its stream.
#include <barrier>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  std::barrier phase(2);
  std::thread consumer([&] {
    phase.arrive_and_wait();
    dawdle();
    consume<<<N / 256, 256, 0, b.second>>>(b.mid, b.out);
  });

  sleep_ms(50);
  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  if (!bug) CK(cudaStreamSynchronize(b.first));
  phase.arrive_and_wait();
  if (bug) CK(cudaStreamSynchronize(b.first));
  consumer.join();
  b.judge();
}
