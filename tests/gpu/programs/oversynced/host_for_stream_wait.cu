// suggests: stream-wait
// why: The host waits for a producer only so that it may launch the consumer on another stream.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t producer = new_stream(), consumer = new_stream();
  const cudaEvent_t ready = new_event();
  int *parts = zeroes(producer, ROUNDS * N), *sum = zeroes(consumer);
  for (int round = 0; round < ROUNDS; round++) {
    slow_fill<<<N / 256, 256, 0, producer>>>(parts + round * N, 2);  // awaited
    if (over) CK(cudaStreamSynchronize(producer));  // needless
    if (!over) CK(cudaEventRecord(ready, producer));
    if (!over) CK(cudaStreamWaitEvent(consumer, ready));
    add<<<N / 256, 256, 0, consumer>>>(parts + round * N, sum);
  }
  finish(sum, 2 * ROUNDS);
}
