// suggests: earlier-event
// why: The event is recorded after a long kernel that the consumer has no use for.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  const cudaEvent_t ready = new_event();
  int *input = zeroes(a), *log = zeroes(a), *sum = zeroes(b);
  fill<<<N / 256, 256, 0, a>>>(input, 7);  // awaited
  if (!over) CK(cudaEventRecord(ready, a));
  slow_fill<<<N / 256, 256, 0, a>>>(log, 1);
  if (over) CK(cudaEventRecord(ready, a));
  CK(cudaStreamWaitEvent(b, ready));  // needless
  add<<<N / 256, 256, 0, b>>>(input, sum);
  finish(sum, 7);
}
