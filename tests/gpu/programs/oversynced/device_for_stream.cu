// suggests: stream-sync
// why: The CPU needs one stream's download, and waits for another stream's long kernels too.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t quick = new_stream(), background = new_stream();
  int *values = zeroes(quick), *table = zeroes(background), *host = pinned_ints(N, 0);
  bool is_right = true;
  for (int round = 1; round <= ROUNDS; round++) {
    slow_fill<<<N / 256, 256, 0, background>>>(table, round);
    fill<<<N / 256, 256, 0, quick>>>(values, round);
    CK(cudaMemcpyAsync(host, values, BYTES, cudaMemcpyDeviceToHost, quick));  // awaited
    if (over) CK(cudaDeviceSynchronize());  // needless
    if (!over) CK(cudaStreamSynchronize(quick));
    is_right &= all_equal(host, N, round);
  }
  finish(table, ROUNDS, is_right);
}
