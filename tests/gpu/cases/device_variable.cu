// case: device_variable
// expect: race
// why: Two streams pass data through a __device__ array, which is in no argument.
#include "../programs/common.h"
constexpr int N = 4096;
__device__ int table[N];

__global__ void produce() { table[element()] = 21; }
__global__ void consume(int* out) { out[element()] = 2 * table[element()]; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int* out = device_ints(N);
  preload(produce, consume);

  produce<<<N / 256, 256, 0, a>>>();
  if (!bug) order(a, b);
  consume<<<N / 256, 256, 0, b>>>(out);
  say_result(device_holds(out, N, 42));
}
