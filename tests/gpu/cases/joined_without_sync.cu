// case: joined_without_sync
// expect: race
// why: Joining a thread waits for its launches, and not for their kernels.
#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  std::thread producer([&] {
    produce<<<N / 256, 256, 0, b.first>>>(b.mid);
    if (!bug) CK(cudaStreamSynchronize(b.first));
  });
  producer.join();
  consume<<<N / 256, 256, 0, b.second>>>(b.mid, b.out);
  b.judge();
}
