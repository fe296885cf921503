// case: shared_mutex_reader_leaves
// expect: race
// check: warning
// why: A reader gives up its shared lock once its kernel is queued, so the writer may replace the table while that still reads it.
#include <mutex>
#include <shared_mutex>

#include "hand_off.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const Buffers b;
  std::shared_mutex table_lock;
  produce<<<N / 256, 256, 0, b.first>>>(b.mid);
  CK(cudaStreamSynchronize(b.first));

  std::thread writer([&] {
    dawdle();
    std::unique_lock hold(table_lock);
    CK(cudaMemsetAsync(b.mid, 0, N * sizeof(int), b.second));
    CK(cudaStreamSynchronize(b.second));
  });
  std::shared_lock hold(table_lock);
  consume<<<N / 256, 256, 0, b.first>>>(b.mid, b.out);
  if (bug) hold.unlock();
  CK(cudaStreamSynchronize(b.first));
  if (!bug) hold.unlock();
  writer.join();
  b.judge();
}
