// Two kernels, of which the second reads what the first writes.
#pragma once
#include "../programs/common.h"
constexpr int N = 4096;

__global__ void produce(int* out) { out[element()] = 21; }
__global__ void consume(const int* in, int* out) { out[element()] = 2 * in[element()]; }

inline void begin_capture(cudaStream_t stream) { CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); }

inline cudaGraph_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph;
  CK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CK(cudaGraphInstantiate(&executable, graph));
  return executable;
}
