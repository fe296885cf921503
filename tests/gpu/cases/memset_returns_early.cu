// case: memset_returns_early
// expect: race
// record: finds it
// between: cudaMemset clearing counts on the legacy stream, and the in-place kernel bump updating counts on a non-blocking stream
// shows: wrong
// why: cudaMemset of device memory returns before it runs and a non-blocking stream does not wait for the legacy stream, so the clear lands last.
#include "check.h"
constexpr int N = 4096;

__global__ void busy(int ms) { spin_ms(ms); }
__global__ void bump(int* data, int by) {
  data[blockIdx.x * blockDim.x + threadIdx.x] += by;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int* counts;
  cudaStream_t s;
  CK(cudaMalloc(&counts, N * sizeof(int)));
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  CK(cudaMemset(counts, 0, N * sizeof(int)));
  busy<<<1, 1>>>(0);
  bump<<<N / 256, 256>>>(counts, 100);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  busy<<<1, 1>>>(60);  // unrelated work already queued on the legacy stream
  if (bug) CK(cudaMemset(counts, 0, N * sizeof(int)));
  else CK(cudaMemsetAsync(counts, 0, N * sizeof(int), s));
  bump<<<N / 256, 256, 0, s>>>(counts, 5);
  CK(cudaDeviceSynchronize());

  static int h[N];
  CK(cudaMemcpy(h, counts, sizeof h, cudaMemcpyDeviceToHost));
  puts(std::count(h, h + N, 5) == N ? "result: ok" : "result: wrong");
}
