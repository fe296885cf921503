// cause: pageable-copy
// why: each step's input is uploaded from pageable memory
#include <cstdlib>

#include "common.h"

int main(int argc, char** argv) {
  const size_t bytes = 128 << 20;
  float *data, *input;
  cudaMalloc(&data, bytes);
  if (is_slow(argc, argv)) input = (float*)malloc(bytes);
  else cudaMallocHost(&input, bytes);
  memset(input, 0, bytes);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  Stopwatch stopwatch;
  for (int step = 0; step < STEPS; step++) {
    stopwatch.before(step);
    cudaMemcpyAsync(data, input, bytes, cudaMemcpyHostToDevice, stream);  // slow here
    work<<<1, 256, 0, stream>>>(data, 5000000);
  }
  stopwatch.print();
}
