// case: mapped_slow_kernel
// expect: host-race
// why: A kernel writes mapped memory after two seconds. The CPU waits for another stream, reads, and exits with the kernel still running.
#include "../programs/common.h"
constexpr int N = 256;

struct Buffers {
  int count;
  int* out;
};

__global__ void produce(Buffers buffers) {
  spin_ms(2000);
  if (element() < buffers.count) buffers.out[element()] = 42;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream(), other = new_stream();
  int* host = pinned_ints(N, 0);
  produce<<<1, N, 0, stream>>>({N, host});
  CK(cudaStreamSynchronize(bug ? other : stream));
  puts("waited");
  fflush(stdout);
  say_result(host[0] == 42);
}
