// An upload on one stream is not ordered before a kernel on another. That holds even for cudaMemcpy
// from pageable memory, which returns once the bytes are staged, before they land.
//
//   broken    cudaMemcpyAsync on another stream         race
//   fixed     the same, with an event                   correct
//   pageable  cudaMemcpy, and a non-blocking stream     race
//   pinned    that cudaMemcpy from pinned memory        correct
//   blocking  that cudaMemcpy, and a blocking stream    correct
#include "../common.h"
constexpr size_t N = 256 << 10, BYTES = N * sizeof(int);

__global__ void twice(const int* in, int* out) { out[element()] = 2 * in[element()]; }

int main(int argc, char** argv) {
  const std::string variant = argument(argc, argv);
  const bool is_async = variant == "broken" || variant == "fixed";
  const bool is_blocking = is_async || variant == "blocking";
  std::vector<int> pageable(N), doubled(N);
  int *host = pageable.data(), *input, *output;
  cudaStream_t upload, compute;
  cudaEvent_t uploaded;
  preload(twice);
  if (is_async || variant == "pinned") CK(cudaMallocHost(&host, BYTES));
  std::fill_n(host, N, 21);
  CK(cudaMalloc(&input, BYTES));
  CK(cudaMalloc(&output, BYTES));
  CK(cudaStreamCreate(&upload));
  CK(cudaStreamCreateWithFlags(&compute, is_blocking ? cudaStreamDefault : cudaStreamNonBlocking));
  CK(cudaEventCreate(&uploaded));

  if (is_async) {
    CK(cudaMemcpyAsync(input, host, BYTES, cudaMemcpyHostToDevice, upload));
  } else {
    CK(cudaMemcpy(input, host, BYTES, cudaMemcpyHostToDevice));
  }
  if (variant == "fixed") {
    CK(cudaEventRecord(uploaded, upload));
    CK(cudaStreamWaitEvent(compute, uploaded));
  }
  twice<<<N / 256, 256, 0, compute>>>(input, output);
  CK(cudaDeviceSynchronize());

  CK(cudaMemcpy(doubled.data(), output, BYTES, cudaMemcpyDeviceToHost));
  say_result(all_equal(doubled.data(), N, 42));
}
