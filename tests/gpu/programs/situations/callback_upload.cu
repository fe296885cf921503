// A pageable source is read at the call, not in stream order, so the upload misses what the
// callback writes, and the call blocks behind the callback besides. Pinned memory mends both.
#include <cassert>

#include "../common.h"
constexpr size_t N = 1 << 20, BYTES = N * sizeof(int);

void CUDART_CB fill(cudaStream_t, cudaError_t, void* buffer) {
  sleep_ms(1000);
  std::fill_n(static_cast<int*>(buffer), N, 42);
}

int main(int argc, char** argv) {
  const bool fixed = argument(argc, argv) == "fixed";
  std::vector<int> pageable(N, -1), uploaded(N);
  int *host = pageable.data(), *device;
  cudaStream_t stream;
  CK(cudaMalloc(&device, BYTES));
  CK(cudaStreamCreate(&stream));
  if (fixed) CK(cudaMallocHost(&host, BYTES));

  CK(cudaStreamAddCallback(stream, fill, host, 0));
  CK(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyHostToDevice, stream));
  CK(cudaStreamSynchronize(stream));

  CK(cudaMemcpy(uploaded.data(), device, BYTES, cudaMemcpyDeviceToHost));
  assert(uploaded[0] == 42);
  say_result(all_equal(uploaded.data(), N, 42));
}
