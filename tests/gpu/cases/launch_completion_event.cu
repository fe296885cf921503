// case: launch_completion_event
// expect: race
// record: finds it
// why: The event fires when the producer's blocks have begun, not when they have written.
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid = device_ints(N), *other = device_ints(N), *out = device_ints(N);
  preload(produce, consume);

  cudaLaunchAttribute begun = {cudaLaunchAttributeLaunchCompletionEvent};
  CK(cudaEventCreateWithFlags(&begun.val.launchCompletionEvent.event, cudaEventDisableTiming));
  const cudaLaunchConfig_t config = {N / 256, 256, 0, a, &begun, 1};
  // What comes before the kernel is done by then.
  if (!bug) produce<<<N / 256, 256, 0, a>>>(mid);
  CK(cudaLaunchKernelEx(&config, produce, bug ? mid : other));
  CK(cudaStreamWaitEvent(b, begun.val.launchCompletionEvent.event));
  consume<<<N / 256, 256, 0, b>>>(mid, out);
  say_result(device_holds(out, N, 42));
}
