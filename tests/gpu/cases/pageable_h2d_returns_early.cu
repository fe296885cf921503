// case: pageable_h2d_returns_early
// expect: race
// record: finds it
// between: cudaMemcpy from pageable memory writing in on the legacy stream, and kernel twice reading in on a non-blocking stream
// shows: latent
// why: A pageable upload may return once the data is staged, before it reaches the device. The kernel happens to start late enough.
#include "check.h"
#include <vector>
constexpr int N = 1 << 18;

__global__ void busy(int ms) { spin_ms(ms); }
__global__ void twice(const int* __restrict__ in, int* __restrict__ out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    out[i] = 2 * in[i];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *in, *out;
  cudaStream_t s;
  std::vector<int> source(N, 8), h(N);
  CK(cudaMalloc(&in, N * sizeof(int)));
  CK(cudaMalloc(&out, N * sizeof(int)));
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  CK(cudaMemset(in, 0, N * sizeof(int)));
  busy<<<1, 1>>>(0);
  twice<<<32, 256>>>(in, out, N);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  CK(cudaMemcpy(in, source.data(), N * sizeof(int), cudaMemcpyHostToDevice));
  if (!bug) CK(cudaStreamSynchronize(cudaStreamLegacy));
  busy<<<1, 1, 0, s>>>(30);
  twice<<<32, 256, 0, s>>>(in, out, N);
  CK(cudaDeviceSynchronize());

  CK(cudaMemcpy(h.data(), out, N * sizeof(int), cudaMemcpyDeviceToHost));
  puts(std::count(h.begin(), h.end(), 16) == N ? "result: ok" : "result: wrong");
}
