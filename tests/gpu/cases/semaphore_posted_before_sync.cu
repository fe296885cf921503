// case: semaphore_posted_before_sync
// expect: race
// check: warning
// why: The producer posts once its kernel is queued, and syncs only afterwards.
#include <semaphore.h>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  sem_t filled;
  CK(sem_init(&filled, 0, 0));
  std::thread consumer([&] {
    CK(sem_wait(&filled));
    dawdle();
    consume<<<N / 256, 256, 0, b.second>>>(b.mid, b.out);
  });

  sleep_ms(50);
  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  if (!bug) CK(cudaStreamSynchronize(b.first));
  CK(sem_post(&filled));
  if (bug) CK(cudaStreamSynchronize(b.first));
  consumer.join();
  b.judge();
}
