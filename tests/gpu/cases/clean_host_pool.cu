// case: clean_host_pool
// expect: clean
// why: A stream-ordered allocation from a pool of host memory is downloaded into, and read once the stream is done.
#include "pipeline.h"

int main() {
  const cudaStream_t stream = new_stream();
  int *device = device_ints(N, 42), *host;
  const cudaMemPoolProps kind = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeHostNuma}};
  const cudaMemAccessDesc access = {{cudaMemLocationTypeDevice}, cudaMemAccessFlagsProtReadWrite};
  cudaMemPool_t pool;
  CK(cudaMemPoolCreate(&pool, &kind));
  CK(cudaMemPoolSetAccess(pool, &access, 1));

  CK(cudaMallocFromPoolAsync(&host, N * sizeof(int), pool, stream));
  CK(cudaMemcpyAsync(host, device, N * sizeof(int), cudaMemcpyDefault, stream));
  CK(cudaStreamSynchronize(stream));
  say_result(all_equal(host, N, 42));
  CK(cudaFreeAsync(host, stream));
}
