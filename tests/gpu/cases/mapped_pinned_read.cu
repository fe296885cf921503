// case: mapped_pinned_read
// expect: host-race
// why: The CPU reads mapped pinned memory that a kernel writes, without waiting for the kernel.
#include "../programs/common.h"
constexpr int N = 4096;

__global__ void produce(int* out) {
  spin_ms(30);
  out[element()] = 42;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *host, *mapped;
  CK(cudaHostAlloc(&host, N * sizeof(int), cudaHostAllocMapped));
  CK(cudaHostGetDevicePointer(&mapped, host, 0));
  preload(produce);

  produce<<<N / 256, 256, 0, stream>>>(mapped);
  if (!bug) CK(cudaStreamSynchronize(stream));
  const int first = host[0];
  CK(cudaDeviceSynchronize());
  say_result(first == 42);
}
