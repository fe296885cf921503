// case: event_recorded_after_hand_off
// expect: race
// check: warning
// why: The consumer is told of the event before it is recorded. Had it been quicker, its wait would have been for nothing.
#include <condition_variable>
#include <mutex>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  cudaEvent_t filled;
  CK(cudaEventCreateWithFlags(&filled, cudaEventDisableTiming));
  std::mutex lock;
  std::condition_variable changed;
  bool is_queued = false;
  std::thread consumer([&] {
    std::unique_lock hold(lock);
    changed.wait(hold, [&] { return is_queued; });
    hold.unlock();
    dawdle();
    CK(cudaStreamWaitEvent(b.second, filled));
    consume<<<N / 256, 256, 0, b.second>>>(b.mid, b.out);
  });

  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  if (!bug) CK(cudaEventRecord(filled, b.first));
  {
    std::lock_guard hold(lock);
    is_queued = true;
  }
  changed.notify_one();
  if (bug) CK(cudaEventRecord(filled, b.first));
  consumer.join();
  b.judge();
}
