// case: flag_between_kernels
// expect: race
// check: warning
// why: A consumer polls a volatile flag that a producer on another stream raises. That order cannot be followed, so it is no error. The fix uses an event.
#include "../programs/common.h"
constexpr int N = 256;

__global__ void produce(int* data, volatile int* flag) {
  data[threadIdx.x] = 42;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) *flag = 1;
}
__global__ void consume(const int* data, volatile int* flag, int* out) {
  while (!*flag) {}
  __threadfence();
  out[threadIdx.x] = data[threadIdx.x];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *data = device_ints(N), *flag = device_ints(1), *out = device_ints(N);
  preload(produce, consume);
  produce<<<1, N, 0, a>>>(data, flag);
  if (!bug) order(a, b);
  consume<<<1, N, 0, b>>>(data, flag, out);
  say_result(device_holds(out, N, 42));
}
