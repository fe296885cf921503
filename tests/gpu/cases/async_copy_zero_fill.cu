// case: async_copy_zero_fill
// expect: race
// why: cp.async reads three ints and pads them to four. Another stream writes the fourth, or in the defect the third.
#include <cuda_pipeline.h>

#include "../programs/common.h"

__global__ void stage(const int* in, int* out) {
  __shared__ alignas(16) int tile[4];
  __pipeline_memcpy_async(tile, in, sizeof tile, sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  *out = tile[2] + tile[3];
}
__global__ void set(int* element) { *element = 0; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *buffer = device_ints(4, 42), *out = device_ints(1);
  stage<<<1, 1, 0, new_stream()>>>(buffer, out);
  set<<<1, 1, 0, new_stream()>>>(buffer + (bug ? 2 : 3));
  say_result(device_holds(out, 1, 42));
}
