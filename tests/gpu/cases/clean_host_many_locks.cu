// case: clean_host_many_locks
// expect: clean
// flags: -O2
// why: Four threads share a buffer correctly, and between their turns take 20 million locks that nobody else wants.
#include <mutex>

#include "pipeline.h"
constexpr int THREADS = 4, ROUNDS = 50, LOCKS = 100000;

int main() {
  int *mid = device_ints(N), *out = device_ints(N);
  std::mutex turn;
  std::vector<std::thread> threads;
  const auto start = std::chrono::steady_clock::now();
  for (int id = 0; id < THREADS; ++id) {
    threads.emplace_back([&, id] {
      const cudaStream_t stream = new_stream();
      std::vector<std::mutex> own(id == 0 ? LOCKS : id * id);
      for (int round = 0; round < ROUNDS; ++round) {
        for (int at = 0; at < LOCKS; ++at) std::lock_guard hold(own[at % own.size()]);
        std::lock_guard hold(turn);
        produce<<<N / 256, 256, 0, stream>>>(mid);
        consume<<<N / 256, 256, 0, stream>>>(mid, out);
        CK(cudaStreamSynchronize(stream));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  printf("%.2f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  say_result(device_holds(out, N, 42));
}
