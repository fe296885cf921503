// case: constant_variable
// expect: race
// why: One stream sets a __constant__ variable that a kernel of another reads. A kernel that reads another one needs no wait.
#include "../programs/common.h"
constexpr int N = 4096;
__constant__ int factor, offset = 42;

__global__ void use_factor(int* out) { out[element()] = 2 * factor; }
__global__ void use_offset(int* out) { out[element()] = offset; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *out = device_ints(2 * N), *value = pinned_ints(1, 21);
  preload(use_factor, use_offset);

  CK(cudaMemcpyToSymbolAsync(factor, value, sizeof(int), 0, cudaMemcpyHostToDevice, a));
  use_offset<<<N / 256, 256, 0, b>>>(out + N);
  if (!bug) order(a, b);
  use_factor<<<N / 256, 256, 0, b>>>(out);
  say_result(device_holds(out, 2 * N, 42));
}
