// case: debug_build
// expect: race
// why: Built for the debugger and with separate linking, a kernel reaches its buffer through a generic pointer in another function.
// flags: -G -rdc=true
#include "../programs/common.h"
constexpr int N = 256;

__device__ __noinline__ void store(int* target, int value) { *target = value; }

__global__ void produce(int* out) {
  __shared__ int tile[N];
  int own;
  store(&own, 21);
  store(&tile[threadIdx.x], own);
  store(&out[threadIdx.x], tile[threadIdx.x]);
}
__global__ void consume(int* in, int* out) { store(&out[threadIdx.x], 2 * in[threadIdx.x]); }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid = device_ints(N), *out = device_ints(N), *unrelated = device_ints(N);
  produce<<<1, N, 0, new_stream()>>>(unrelated);
  produce<<<1, N, 0, a>>>(mid);
  if (!bug) order(a, b);
  consume<<<1, N, 0, b>>>(mid, out);
  say_result(device_holds(out, N, 42));
}
