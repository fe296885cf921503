// suggests: event-sync
// why: A pinned buffer may be refilled once it is uploaded, but the host waits for the kernels after that too.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t stream = new_stream();
  const cudaEvent_t uploaded = new_event();
  int *staging = pinned_ints(N, 0), *batch = zeroes(stream), *sum = zeroes(stream), *log = zeroes(stream);
  for (int round = 1; round <= ROUNDS; round++) {
    std::fill_n(staging, N, round);
    CK(cudaMemcpyAsync(batch, staging, BYTES, cudaMemcpyHostToDevice, stream));  // awaited
    if (!over) CK(cudaEventRecord(uploaded, stream));
    add<<<N / 256, 256, 0, stream>>>(batch, sum);
    slow_fill<<<N / 256, 256, 0, stream>>>(log, round);
    if (over) CK(cudaStreamSynchronize(stream));  // needless
    if (!over) CK(cudaEventSynchronize(uploaded));
  }
  finish(sum, ROUNDS * (ROUNDS + 1) / 2);
}
