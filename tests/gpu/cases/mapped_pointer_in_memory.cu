// case: mapped_pointer_in_memory
// expect: host-race
// why: A kernel finds its pointer to mapped memory in device memory. The CPU reads the last element after waiting for an event from before the kernel.
#include "../programs/common.h"
constexpr int N = 512;

__global__ void produce(int* const* table) {
  spin_ms(30);
  table[0][element()] = 42;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *host = pinned_ints(N, 0), **table;
  cudaEvent_t done;
  CK(cudaEventCreate(&done));
  CK(cudaMalloc(&table, sizeof host));
  CK(cudaMemcpy(table, &host, sizeof host, cudaMemcpyHostToDevice));
  CK(cudaDeviceSynchronize());

  if (bug) CK(cudaEventRecord(done, stream));
  produce<<<1, N, 0, stream>>>(table);
  if (!bug) CK(cudaEventRecord(done, stream));
  CK(cudaEventSynchronize(done));
  const int last = host[N - 1];
  CK(cudaFree(table));
  say_result(last == 42);
}
