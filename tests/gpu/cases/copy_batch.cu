// case: copy_batch
// expect: race
// record: finds it
// why: A kernel on another stream reads the second destination of a batch of copies.
#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *host = pinned_ints(N, 21), *first = device_ints(N), *second = device_ints(N), *out = device_ints(N);
  preload(consume);

  void* const destinations[] = {first, second};
  const void* const sources[] = {host, host};
  size_t sizes[] = {N * sizeof(int), N * sizeof(int)}, first_with_attributes = 0;
  cudaMemcpyAttributes attributes = {};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  CK(cudaMemcpyBatchAsync(destinations, sources, sizes, 2, &attributes, &first_with_attributes, 1, a));
  if (!bug) order(a, b);
  consume<<<N / 256, 256, 0, b>>>(second, out);
  say_result(device_holds(out, N, 42));
}
