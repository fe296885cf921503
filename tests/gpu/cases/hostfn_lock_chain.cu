// case: hostfn_lock_chain
// expect: api-misuse
// why: A host function needs the log, whose holder needs the pool, whose holder is in cudaFree, which waits for the host function. The first gives up after 500 ms.
#include <atomic>
#include <mutex>

#include "../programs/common.h"

static std::timed_mutex log_lock;
static std::mutex pool_lock;
static std::atomic<bool> has_log, has_logged;

static void CUDART_CB note_done(void*) {
  std::unique_lock hold(log_lock, std::chrono::milliseconds(500));
  has_logged = hold.owns_lock();
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int* block = device_ints(1024);
  std::unique_lock pool(pool_lock);
  std::thread auditor([] {
    std::lock_guard log(log_lock);
    has_log = true;
    std::lock_guard pool(pool_lock);
  });
  while (!has_log) sleep_ms(1);
  CK(cudaLaunchHostFunc(new_stream(), note_done, nullptr));
  if (!bug) pool.unlock();
  CK(cudaFree(block));
  if (bug) pool.unlock();
  auditor.join();
  CK(cudaDeviceSynchronize());
  say_result(has_logged);
}
