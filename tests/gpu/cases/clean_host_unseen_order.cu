// case: clean_host_unseen_order
// expect: clean
// flags: -std=c++20
// why: Each buffer is handed over after its sync, by a means that leaves little or no trace. Kernels are first launched meanwhile, which takes the runtime's own locks.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>

#include "pipeline.h"

template <int>
__global__ void fresh() {}

template <int ROUND>
bool hand_over(auto give, auto take, std::function<void()> meanwhile = [] {}) {
  int *mid = device_ints(N), *out = device_ints(N);
  const cudaStream_t first = new_stream(), second = new_stream();
  delay<<<1, 1, 0, first>>>(ROUND % 2 * 20);
  produce<<<N / 256, 256, 0, first>>>(mid);
  std::thread consumer([&] {
    take();
    fresh<-ROUND><<<1, 1, 0, second>>>();
    consume<<<N / 256, 256, 0, second>>>(mid, out);
  });
  fresh<ROUND><<<1, 1, 0, first>>>();
  meanwhile();
  CK(cudaStreamSynchronize(first));
  give();
  consumer.join();
  return device_holds(out, N, 42);
}

// The consumer of one buffer is woken while the next is being filled.
bool double_buffers() {
  int *mid[] = {device_ints(N), device_ints(N)}, *out = device_ints(N);
  const cudaStream_t first = new_stream(), second = new_stream();
  std::counting_semaphore<2> filled(0), empty(2);
  std::thread consumer([&] {
    for (int round = 0; round < 50; ++round) {
      filled.acquire();
      consume<<<N / 256, 256, 0, second>>>(mid[round % 2], out);
      CK(cudaStreamSynchronize(second));
      empty.release();
    }
  });
  for (int round = 0; round < 50; ++round) {
    empty.acquire();
    produce<<<N / 256, 256, 0, first>>>(mid[round % 2]);
    CK(cudaStreamSynchronize(first));
    filled.release();
  }
  consumer.join();
  return device_holds(out, N, 42);
}

int main() {
  std::atomic<int> spun{0}, awaited{0}, word{0};
  std::latch latch(1);
  std::promise<void> promise;
  int ends[2];
  char byte;
  CK(pipe(ends));
  bool ok = hand_over<1>([&] { spun = 1; }, [&] { while (!spun) {} });
  ok &= hand_over<2>([&] { awaited = 1, awaited.notify_one(); }, [&] { awaited.wait(0); });
  ok &= hand_over<3>([&] { word = 1, syscall(SYS_futex, &word, FUTEX_WAKE, 1); },
                     [&] { while (!word) syscall(SYS_futex, &word, FUTEX_WAIT, 0, nullptr); });
  ok &= hand_over<4>([&] { latch.count_down(); }, [&] { sleep_ms(50), latch.wait(); });
  ok &= hand_over<5>([&] { CK(write(ends[1], "", 1) != 1); }, [&] { CK(read(ends[0], &byte, 1) != 1); });
  ok &= hand_over<6>([&] { promise.set_value(); }, [&] { sleep_ms(50), promise.get_future().wait(); });
  std::mutex log;
  std::atomic<int> polls{0}, is_done{0};
  auto note = [&] { std::lock_guard hold(log); };
  auto poll = [&] {
    for (; !is_done; ++polls) std::this_thread::yield();
    note();
  };
  ok &= hand_over<7>([&] { is_done = 1; }, poll, [&] { while (polls < 2) {} note(); });
  say_result(ok && double_buffers());
}
