// case: mutex_released_before_sync
// expect: race
// check: warning
// between: kernels stage and finish using scratch on the first thread's stream, and kernel stage overwriting scratch on the second thread's stream
// shows: latent
// why: The mutex guarding the shared scratch buffer is released before the stream is synchronised, so it covers only the launches. The second caller happens to come late.
#include "check.h"
#include <chrono>
#include <mutex>
#include <thread>
constexpr int N = 4096;

__global__ void stage(int* scratch, int value) { scratch[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void finish(int* scratch, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = scratch[i] * scratch[i];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *scratch, *out[2];
  cudaStream_t stream[2];
  for (int** p : {&scratch, &out[0], &out[1]}) CK(cudaMalloc(p, N * sizeof(int)));
  for (cudaStream_t& s : stream) CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  stage<<<N / 256, 256>>>(scratch, 0);
  for (int* p : out) finish<<<N / 256, 256>>>(scratch, p);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  std::mutex scratch_lock;
  auto request = [&](int id) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100 * id));
    std::unique_lock<std::mutex> hold(scratch_lock);
    stage<<<N / 256, 256, 0, stream[id]>>>(scratch, id + 2);
    finish<<<N / 256, 256, 0, stream[id]>>>(scratch, out[id]);
    if (bug) hold.unlock();
    CK(cudaStreamSynchronize(stream[id]));
  };
  std::thread first(request, 0), second(request, 1);
  first.join();
  second.join();
  CK(cudaDeviceSynchronize());

  static int h[N];
  bool ok = true;
  for (int id = 0; id < 2; ++id) {
    CK(cudaMemcpy(h, out[id], sizeof h, cudaMemcpyDeviceToHost));
    ok &= std::count(h, h + N, (id + 2) * (id + 2)) == N;
  }
  puts(ok ? "result: ok" : "result: wrong");
}
