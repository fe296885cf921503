// case: async_copy_source
// expect: race
// why: A kernel reads its half of a buffer only through cp.async. In the defect, another stream writes that half.
#include <cuda_pipeline.h>

#include "../programs/common.h"
constexpr int N = 256;

__global__ void stage(const int* in, int* out) {
  __shared__ int tile[N];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = tile[threadIdx.x];
}
__global__ void fill(int* buffer, int first) { buffer[first + threadIdx.x] = 0; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *buffer = device_ints(2 * N, 42), *out = device_ints(N);
  stage<<<1, N, 0, new_stream()>>>(buffer, out);
  fill<<<1, N, 0, new_stream()>>>(buffer, bug ? N - 1 : N);
  say_result(device_holds(out, N, 42));
}
