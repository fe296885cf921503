// case: condition_notified_before_sync
// expect: race
// check: warning
// why: The producer announces a buffer as soon as its kernel is queued. The consumer waits from before CUDA has started.
#include <condition_variable>
#include <mutex>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  std::mutex lock;
  std::condition_variable changed;
  const Buffers* ready = nullptr;
  std::thread consumer([&] {
    std::unique_lock hold(lock);
    changed.wait(hold, [&] { return ready; });
    hold.unlock();
    dawdle();
    consume<<<N / 256, 256, 0, ready->second>>>(ready->mid, ready->out);
  });

  const Buffers b;
  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  if (!bug) CK(cudaStreamSynchronize(b.first));
  {
    std::lock_guard hold(lock);
    ready = &b;
  }
  changed.notify_one();
  if (bug) CK(cudaStreamSynchronize(b.first));
  consumer.join();
  b.judge();
}
