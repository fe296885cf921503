// Runs TICKS kernels to completion, and then ends as its argument says.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "common.h"
constexpr int TICKS = 100;
// A trace must hold all that happened 250 ms before the end.
constexpr int MARGIN_MS = 260;

__global__ void tick() {}
__global__ void fault(int* nowhere) { *nowhere = 1; }
// Longer than any test waits, but it frees the GPU even if nothing kills the process.
__global__ void endless() { spin_ms(120000); }

void run_ticks(cudaStream_t stream) {
  for (int i = 0; i < TICKS; i++) tick<<<1, 1, 0, stream>>>();
  CK(cudaStreamSynchronize(stream));
}

void say_ready() { say(("ready " + std::to_string(getpid())).c_str()); }

void CUDART_CB block(void*) { sleep_ms(120000); }

volatile sig_atomic_t caught;
void catch_signal(int signal) { caught = signal; }

bool child_succeeds(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

// A thread makes its calls while the exit handlers run.
std::atomic<int> survivor_step;
void wait_for_survivor() {
  survivor_step = 1;
  while (survivor_step != 2) sleep_ms(1);
}

int main(int argc, char** argv) {
  const std::string ending = argument(argc, argv);
  if (ending == "own_handler") signal(SIGTERM, catch_signal);
  const cudaStream_t stream = new_stream();
  preload(tick, fault, endless);
  if (ending == "survivor") atexit(wait_for_survivor);
  if (ending == "behind_endless") endless<<<1, 1, 0, new_stream()>>>();
  run_ticks(stream);

  if (ending == "blocked") {
    CK(cudaLaunchHostFunc(stream, block, nullptr));
    say_ready();
    CK(cudaStreamSynchronize(stream));
  } else if (ending == "hang" || ending == "behind_endless") {
    if (ending == "hang") endless<<<1, 1, 0, stream>>>();
    say_ready();
    CK(cudaDeviceSynchronize());
  } else if (ending == "segfault") {
    *static_cast<volatile int*>(nullptr) = 1;
  } else if (ending == "_exit") {
    sleep_ms(MARGIN_MS);
    _exit(7);
  } else if (ending == "exec") {
    sleep_ms(MARGIN_MS);
    execl(argv[0], argv[0], "return", nullptr);
  } else if (ending == "kernel_fault") {
    sleep_ms(MARGIN_MS);
    fault<<<1, 1, 0, stream>>>(nullptr);
    CK(cudaStreamSynchronize(stream));
  } else if (ending == "reset") {
    CK(cudaDeviceReset());
    run_ticks(new_stream());
    CK(cudaDeviceReset());
  } else if (ending == "fork") {
    // The first child runs the exit handlers that it inherited; the second becomes a CUDA program.
    const pid_t exits = fork();
    if (exits == 0) exit(0);
    const pid_t execs = fork();
    if (execs == 0) _exit(execl(argv[0], argv[0], "return", nullptr));
    run_ticks(stream);
    if (!child_succeeds(exits) || !child_succeeds(execs)) return 1;
  } else if (ending == "survivor") {
    std::thread([=] {
      while (survivor_step != 1) sleep_ms(1);
      run_ticks(stream);
      survivor_step = 2;
      sleep_ms(120000);
    }).detach();
  } else if (ending == "own_handler") {
    signal(SIGINT, catch_signal);
    for (const int expected : {SIGTERM, SIGINT}) {
      say(expected == SIGTERM ? "send SIGTERM" : "send SIGINT");
      while (caught != expected) sleep_ms(1);
    }
    run_ticks(stream);
    return 5;
  } else if (ending == "stdin") {
    say_ready();
    int code = 0;
    return scanf("%d", &code) == 1 ? code : 1;
  } else if (ending == "orphan") {
    const pid_t launcher = getppid();
    say_ready();
    while (getppid() == launcher) sleep_ms(1);
    run_ticks(stream);
  }
  say_result(true);
}
