// Kernels of two lengths, copies of each direction, memsets and events, to compare profilers on.
#include "common.h"
constexpr int N = 1 << 18, BYTES = N * sizeof(int);

__global__ void brief(const int* in, int* out) { out[element()] = 2 * in[element()]; }
__global__ void lengthy() { spin_ms(2); }

int main() {
  const cudaStream_t upload = new_stream(), compute = new_stream();
  int *host = pinned_ints(N, 21), *result = pinned_ints(N, 0);
  int *input = device_ints(N), *output = device_ints(N), *copy = device_ints(N);
  for (int step = 0; step < 50; step++) {
    CK(cudaMemcpyAsync(input, host, BYTES, cudaMemcpyHostToDevice, upload));
    CK(cudaMemsetAsync(output, 0, BYTES, compute));
    order(upload, compute);
    for (int i = 0; i < 4; i++) brief<<<N / 256, 256, 0, compute>>>(input, output);
    lengthy<<<1, 1, 0, compute>>>();
    CK(cudaMemcpyAsync(copy, output, BYTES, cudaMemcpyDeviceToDevice, compute));
    CK(cudaMemcpyAsync(result, copy, BYTES, cudaMemcpyDeviceToHost, compute));
    CK(cudaStreamSynchronize(compute));
  }
  say_result(all_equal(result, N, 42));
}
