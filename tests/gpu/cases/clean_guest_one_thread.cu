// case: clean_guest_one_thread
// expect: clean
// why: With a download pending, the only thread uses the bytes beside it from raw system calls, with signals blocked, from a handler, from a forked child and from a new thread, and protects a buffer itself.
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "../programs/common.h"
constexpr int N = 64, BYTES = N * sizeof(int), PAGE = 4096;
static volatile int* beside;
static volatile sig_atomic_t faults;

static bool with_signals_blocked() {
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  *beside = 1;
  return sigprocmask(SIG_SETMASK, &before, nullptr) == 0;
}

static bool from_a_handler() {
  *beside = 0;
  while (!*beside) {}
  return true;
}

static bool from_a_child() {
  const pid_t child = fork();
  if (child == 0) exit(0);
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

int main() {
  const cudaStream_t stream = new_stream();
  int *page = pinned_ints(2 * N, 0), *device = device_ints(2 * N, 42);
  // Small pinned allocations share pages.
  int* sealed = (int*)(((size_t)pinned_ints(2 * PAGE / sizeof(int), 42) + PAGE - 1) / PAGE * PAGE);
  beside = page + N;
  signal(SIGALRM, [](int) { *beside = 1; });
  const std::function<bool()> uses[] = {
      [] { return syscall(SYS_getrandom, beside, BYTES, 0) == BYTES; },
      with_signals_blocked,
      from_a_handler,
      from_a_child,
      [] {
        std::thread([] { with_signals_blocked(); }).join();
        return true;
      },
  };
  bool is_right = true;
  for (const auto& use : uses) {
    // The timer is set first, so that no system call comes between the download and the handler.
    const itimerval soon = {{}, {0, &use == uses + 2 ? 100000 : 0}};
    CK(setitimer(ITIMER_REAL, &soon, nullptr));
    CK(cudaMemcpyAsync(page, device, BYTES, cudaMemcpyDeviceToHost, stream));
    is_right &= use();
    CK(cudaStreamSynchronize(stream));
    // The driver may read a small upload's source itself, once the stream has run dry.
    CK(cudaMemcpyAsync(sealed, device, 2 * BYTES, cudaMemcpyDeviceToHost, stream));
    sleep_ms(20);
    CK(cudaMemcpyAsync(device, sealed, BYTES, cudaMemcpyHostToDevice, stream));
    CK(cudaStreamSynchronize(stream));
  }

  signal(SIGSEGV, [](int) {
    faults = faults + 1;
    mprotect((void*)beside, PAGE, PROT_READ | PROT_WRITE);
  });
  beside = sealed;
  CK(mprotect(sealed, PAGE, PROT_READ));
  CK(cudaMemcpyAsync(device, sealed, BYTES, cudaMemcpyHostToDevice, stream));
  CK(cudaStreamSynchronize(stream));
  *beside = 1;
  say_result(is_right && faults == 1 && all_equal(page, N, 42));
}
