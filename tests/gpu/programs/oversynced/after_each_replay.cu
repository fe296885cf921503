// suggests: none
// why: Each replay of a graph is waited for, though one stream runs them all. The syncs for a time and for pageable memory must stay.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t stream = new_stream();
  int *ones = zeroes(stream), *sum = zeroes(stream);
  cudaGraph_t graph;
  cudaGraphExec_t step;
  CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fill<<<N / 256, 256, 0, stream>>>(ones, 1);
  add<<<N / 256, 256, 0, stream>>>(ones, sum);
  CK(cudaStreamEndCapture(stream, &graph));
  CK(cudaGraphInstantiate(&step, graph));

  cudaEvent_t start, stop;
  for (cudaEvent_t* event : {&start, &stop}) CK(cudaEventCreate(event));
  CK(cudaEventRecord(start, stream));
  for (int round = 0; round < ROUNDS; round++) {
    CK(cudaGraphLaunch(step, stream));
    if (over) CK(cudaStreamSynchronize(stream));  // needless
  }
  CK(cudaEventRecord(stop, stream));
  CK(cudaEventSynchronize(stop));
  float ms;
  CK(cudaEventElapsedTime(&ms, start, stop));

  std::vector<int> host(N);
  CK(cudaMemcpyAsync(host.data(), sum, BYTES, cudaMemcpyDeviceToHost, stream));
  CK(cudaStreamSynchronize(stream));
  say_result(all_equal(host.data(), N, ROUNDS));
}
