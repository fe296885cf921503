// case: free_async_other_stream
// expect: lifetime
// record: finds it
// between: kernel slow_copy reading tmp on the reader stream, and cudaFreeAsync of tmp on the owner stream
// shows: wrong
// why: The free is ordered only in the owner stream, so the next allocation there takes the block and overwrites it under the reader.
#include "check.h"
constexpr int N = 4096;

__global__ void fill(int* out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void slow_copy(const int* in, int* out, int ms) {
  spin_ms(ms);
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *anchor, *tmp, *next, *out;
  cudaStream_t owner, reader;
  cudaEvent_t ready, done;
  cudaMemPool_t pool;
  unsigned long long keep = ~0ULL;  // the pool never unmaps, so the stale read cannot fault
  CK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  for (cudaStream_t* s : {&owner, &reader}) CK(cudaStreamCreateWithFlags(s, cudaStreamNonBlocking));
  for (cudaEvent_t* e : {&ready, &done}) CK(cudaEventCreateWithFlags(e, cudaEventDisableTiming));
  CK(cudaMalloc(&out, N * sizeof(int)));
  CK(cudaMallocAsync(&anchor, N * sizeof(int), owner));
  fill<<<N / 256, 256, 0, owner>>>(anchor, 0);
  slow_copy<<<N / 256, 256, 0, owner>>>(anchor, out, 0);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  CK(cudaMallocAsync(&tmp, N * sizeof(int), owner));
  fill<<<N / 256, 256, 0, owner>>>(tmp, 7);
  CK(cudaEventRecord(ready, owner));
  CK(cudaStreamWaitEvent(reader, ready));
  slow_copy<<<N / 256, 256, 0, reader>>>(tmp, out, 60);
  CK(cudaEventRecord(done, reader));
  if (!bug) CK(cudaStreamWaitEvent(owner, done));
  CK(cudaFreeAsync(tmp, owner));
  CK(cudaMallocAsync(&next, N * sizeof(int), owner));
  fill<<<N / 256, 256, 0, owner>>>(next, -1);
  CK(cudaDeviceSynchronize());

  for (int* p : {next, anchor}) CK(cudaFreeAsync(p, owner));
  CK(cudaDeviceSynchronize());
  static int h[N];
  CK(cudaMemcpy(h, out, sizeof h, cudaMemcpyDeviceToHost));
  printf("block reused: %s\n", next == tmp ? "yes" : "no");
  puts(std::count(h, h + N, 7) == N ? "result: ok" : "result: wrong");
}
