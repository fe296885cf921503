// A host-to-host copy is not asynchronous: the call waits for its stream's earlier work, and then
// the CPU copies. The fix says so, with a plain copy on either side of an explicit wait.
#include "../common.h"
constexpr size_t N = 256 << 10, BYTES = N * sizeof(int);

__global__ void slow_twice(const int* in, int* out) {
  if (blockIdx.x == 0) spin_ms(100);
  out[element()] = 2 * in[element()];
}

int main(int argc, char** argv) {
  const bool fixed = argument(argc, argv) == "fixed";
  std::vector<int> source(N, 21), result(N);
  int *staged_in, *staged_out, *input, *output;
  cudaStream_t stream;
  preload(slow_twice);
  CK(cudaMallocHost(&staged_in, BYTES));
  CK(cudaMallocHost(&staged_out, BYTES));
  CK(cudaMalloc(&input, BYTES));
  CK(cudaMalloc(&output, BYTES));
  CK(cudaStreamCreate(&stream));

  if (fixed) {
    memcpy(staged_in, source.data(), BYTES);
  } else {
    CK(cudaMemcpyAsync(staged_in, source.data(), BYTES, cudaMemcpyHostToHost, stream));
  }
  CK(cudaMemcpyAsync(input, staged_in, BYTES, cudaMemcpyHostToDevice, stream));
  slow_twice<<<N / 256, 256, 0, stream>>>(input, output);
  CK(cudaMemcpyAsync(staged_out, output, BYTES, cudaMemcpyDeviceToHost, stream));
  if (fixed) {
    CK(cudaStreamSynchronize(stream));
    memcpy(result.data(), staged_out, BYTES);
  } else {
    CK(cudaMemcpyAsync(result.data(), staged_out, BYTES, cudaMemcpyHostToHost, stream));
    CK(cudaStreamSynchronize(stream));
  }
  say_result(all_equal(result.data(), N, 42));
}
