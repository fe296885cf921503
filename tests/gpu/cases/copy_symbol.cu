// case: copy_symbol
// expect: race
// record: finds it
// why: One stream copies into a __device__ array that another copies out of.
#include "../programs/common.h"
constexpr int N = 4096;
__device__ int table[N];

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *host = pinned_ints(N, 42), *out = device_ints(N);

  CK(cudaMemcpyToSymbolAsync(table, host, sizeof table, 0, cudaMemcpyHostToDevice, a));
  if (!bug) order(a, b);
  CK(cudaMemcpyFromSymbolAsync(out, table, sizeof table, 0, cudaMemcpyDeviceToDevice, b));
  say_result(device_holds(out, N, 42));
}
