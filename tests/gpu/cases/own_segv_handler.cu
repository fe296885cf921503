// case: own_segv_handler
// expect: host-race
// why: The program handles faults on a page of its own, and must see those and no others. In the defect, it reads a download early.
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../programs/common.h"
constexpr int PAGE = 4096, N = PAGE / sizeof(int);
static volatile int* guarded;
static volatile sig_atomic_t faults;

static void on_fault(int, siginfo_t* info, void*) {
  if (info->si_addr != guarded) _exit(70);
  faults = faults + 1;
  mprotect((void*)guarded, PAGE, PROT_READ | PROT_WRITE);
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *device = device_ints(N, 42), *page = pinned_ints(2 * N, 0);
  guarded = (int*)mmap(nullptr, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;

  // The handler is installed and used while a download is pending, which is the hardest moment.
  delay<<<1, 1, 0, stream>>>(50);
  CK(cudaMemcpyAsync(page, device, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
  CK(sigaction(SIGSEGV, &action, nullptr));
  CK(cudaMemcpyAsync(page, device, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
  *guarded = 1;
  CK(cudaMemcpyAsync(page, device, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
  page[N] = 42;
  if (!bug) CK(cudaStreamSynchronize(stream));
  const int seen = page[0];
  CK(cudaDeviceSynchronize());
  say_result(seen == 42 && faults == 1);
}
