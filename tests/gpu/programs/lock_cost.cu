// Prints what an uncontended mutex costs, in loops over one, a thousand and a million of them.
#include <time.h>

#include <mutex>

#include "common.h"
constexpr int ROUNDS = 4 << 20;

static double cpu_ns() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main() {
  std::vector<std::mutex> locks(1 << 20);
  CK(cudaDeviceSynchronize());
  // The C library skips its atomics while there is only one thread.
  std::thread([&] {
    for (size_t count = 1; count <= locks.size(); count <<= 10) {
      CK(cudaDeviceSynchronize());
      const double start_ns = cpu_ns();
      for (int round = 0; round < ROUNDS; ++round) std::lock_guard hold(locks[round & (count - 1)]);
      printf("%zu locks: %.0f ns\n", count, (cpu_ns() - start_ns) / ROUNDS);
    }
  }).join();
}
