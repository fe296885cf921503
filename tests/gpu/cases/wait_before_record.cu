// case: wait_before_record
// expect: race
// record: finds it
// between: kernel produce writing mid on stream a, and kernel consume reading mid on stream b
// shows: wrong
// why: Stream b waits on the event before it has ever been recorded, so the wait does nothing. The fix records first.
#include "check.h"
constexpr int N = 4096;

__global__ void produce(int* out, int value, int ms) {
  spin_ms(ms);
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
__global__ void consume(const int* in, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 2 * in[i];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *mid, *out;
  cudaStream_t a, b;
  cudaEvent_t ready;
  CK(cudaMalloc(&mid, N * sizeof(int)));
  CK(cudaMalloc(&out, N * sizeof(int)));
  CK(cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking));
  CK(cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking));
  CK(cudaEventCreateWithFlags(&ready, cudaEventDisableTiming));
  produce<<<N / 256, 256>>>(mid, 0, 0);
  consume<<<N / 256, 256>>>(mid, out);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  produce<<<N / 256, 256, 0, a>>>(mid, 21, 60);
  if (bug) CK(cudaStreamWaitEvent(b, ready));
  CK(cudaEventRecord(ready, a));
  if (!bug) CK(cudaStreamWaitEvent(b, ready));
  consume<<<N / 256, 256, 0, b>>>(mid, out);
  CK(cudaDeviceSynchronize());

  static int h[N];
  CK(cudaMemcpy(h, out, sizeof h, cudaMemcpyDeviceToHost));
  puts(std::count(h, h + N, 42) == N ? "result: ok" : "result: wrong");
}
