// suggests: none
// why: A device-wide sync and an event each order the consumer. Either could go, but not both.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  const cudaEvent_t ready = new_event();
  int *input = zeroes(a), *sum = zeroes(b);
  slow_fill<<<N / 256, 256, 0, a>>>(input, 5);
  CK(cudaEventRecord(ready, a));
  if (over) CK(cudaDeviceSynchronize());  // needless
  CK(cudaStreamWaitEvent(b, ready));
  add<<<N / 256, 256, 0, b>>>(input, sum);
  finish(sum, 5);
}
