// case: promise_kept_before_sync
// expect: race
// check: warning
// why: The promise is kept once the kernel is queued, while the other thread waits for its future.
#include <future>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  std::promise<void> filled;
  const std::future<void> future = filled.get_future();
  std::thread consumer([&] {
    future.wait();
    dawdle();
    consume<<<N / 256, 256, 0, b.second>>>(b.mid, b.out);
  });

  sleep_ms(50);
  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  if (!bug) CK(cudaStreamSynchronize(b.first));
  filled.set_value();
  if (bug) CK(cudaStreamSynchronize(b.first));
  consumer.join();
  b.judge();
}
