// case: clean_copies_in_stream_order
// expect: clean
// flags: -lcuda
// why: A batch reads even pageable memory in stream order, and so does a download whose source is mapped host memory.
#include "pipeline.h"
#include <cuda.h>

int staging[N];

int main() {
  const cudaStream_t stream = new_stream();
  int *device = device_ints(N), *mapped = pinned_ints(N, 0), *host = pinned_ints(N, 0);
  preload(delay, consume);

  delay<<<1, 1, 0, stream>>>(20);
  CK(cudaLaunchHostFunc(stream, [](void* values) { std::fill_n((int*)values, N, 21); }, staging));
  void* const destinations[] = {device};
  const void* const sources[] = {staging};
  size_t bytes = sizeof staging, first_with_attributes = 0;
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  CK(cudaMemcpyBatchAsync(destinations, sources, &bytes, 1, &attributes, &first_with_attributes, 1, stream));

  consume<<<N / 256, 256, 0, stream>>>(device, mapped);
  CK(cuMemcpyDtoHAsync(host, (CUdeviceptr)mapped, bytes, stream));
  CK(cudaStreamSynchronize(stream));
  say_result(all_equal(host, N, 42));
}
