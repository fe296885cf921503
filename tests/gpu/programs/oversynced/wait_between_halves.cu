// suggests: none
// why: Two streams write different halves of one buffer, and one waits for the other all the same.
#include "parts.h"

int main(int argc, char** argv) {
  const bool over = is_over(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  const cudaEvent_t done = new_event();
  int* both;
  CK(cudaMalloc(&both, BYTES));
  slow_fill<<<N / 512, 256, 0, a>>>(both, 3);
  if (over) CK(cudaEventRecord(done, a));
  if (over) CK(cudaStreamWaitEvent(b, done));  // needless
  slow_fill<<<N / 512, 256, 0, b>>>(both + N / 2, 3);
  finish(both, 3);
}
