// case: clean_device_runtime
// expect: clean
// bounds: the device's heap
// why: Unordered kernels share only what the device's runtime keeps for them: the printf buffer, the heap and a grid barrier.
#include <cooperative_groups.h>

#include "../programs/common.h"
constexpr int N = 128;

__global__ void chatter(int* out) {
  int* scratch = static_cast<int*>(malloc(sizeof(int)));
  *scratch = 42;
  if (threadIdx.x == 0) printf("block %d\n", blockIdx.x);
  out[element()] = *static_cast<volatile int*>(scratch);
  free(scratch);
}
__global__ void in_two_phases(int* data) {
  data[element()] = 21;
  cooperative_groups::this_grid().sync();
  data[N + element()] = 2 * data[N - 1 - element()];
}

int main() {
  int* buffers[] = {device_ints(2 * N), device_ints(2 * N)};
  const cudaStream_t streams[] = {new_stream(), new_stream()};
  preload(chatter, in_two_phases);
  for (int i : {0, 1}) {
    void* arguments[] = {&buffers[i]};
    CK(cudaLaunchCooperativeKernel((void*)in_two_phases, N / 32, 32, arguments, 0, streams[i]));
    chatter<<<N / 32, 32, 0, streams[i]>>>(buffers[i]);
  }
  say_result(device_holds(buffers[0], 2 * N, 42) && device_holds(buffers[1], 2 * N, 42));
}
