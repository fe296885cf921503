// case: consumer_thread_reads_early
// expect: host-race
// why: A thread with every signal blocked saves a download with write(). In the defect it is told to before the stream was waited for.
#include <signal.h>
#include <unistd.h>

#include <atomic>

#include "../programs/common.h"
constexpr int N = 4096, BYTES = N * sizeof(int);

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *host = pinned_ints(N, 0), *device = device_ints(N, 42);
  FILE* file = tmpfile();
  std::atomic<bool> is_ready{false};
  std::thread consumer([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    while (!is_ready) sleep_ms(1);
    CK(write(fileno(file), host, BYTES) != BYTES);
  });

  delay<<<1, 1, 0, stream>>>(50);
  CK(cudaMemcpyAsync(host, device, BYTES, cudaMemcpyDeviceToHost, stream));
  if (!bug) CK(cudaStreamSynchronize(stream));
  is_ready = true;
  consumer.join();
  CK(cudaStreamSynchronize(stream));
  std::vector<int> saved(N);
  say_result(pread(fileno(file), saved.data(), BYTES, 0) == BYTES && all_equal(saved.data(), N, 42));
}
