// case: ipc_ack_before_read
// expect: race
// between: kernel drain reading the shared bucket in the receiving process, and kernel pack refilling the bucket in the sending process
// shows: wrong
// unrecorded: bug
// why: The receiver acknowledges a bucket once its read is queued, not once it is done, and the sender takes that as leave to refill it.
#include "check.h"
#include <sys/wait.h>
#include <unistd.h>
constexpr int N = 4096, ROUNDS = 3;

__global__ void pack(int* bucket, int value) { bucket[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void drain(const int* bucket, int* weights, int ms) {
  spin_ms(ms);
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  weights[i] = bucket[i];
}

struct Channel {
  int in, out;
  template <class T> void send(const T& value) const { CK(write(out, &value, sizeof value) != sizeof value); }
  template <class T> T receive() const {
    T value;
    CK(read(in, &value, sizeof value) != sizeof value);
    return value;
  }
};

void receiver(Channel sender, bool bug) {
  int *bucket, *weights;
  cudaStream_t s;
  CK(cudaMalloc(&weights, ROUNDS * N * sizeof(int)));
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  CK(cudaIpcOpenMemHandle((void**)&bucket, sender.receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess));
  for (int i = 0; i < ROUNDS; ++i) {
    const int round = sender.receive<int>();
    drain<<<N / 256, 256, 0, s>>>(bucket, weights + round * N, 150);
    CK(cudaGetLastError());
    if (bug) sender.send(round);
    CK(cudaStreamSynchronize(s));
    if (!bug) sender.send(round);
  }

  static int h[ROUNDS][N];
  CK(cudaMemcpy(h, weights, sizeof h, cudaMemcpyDeviceToHost));
  CK(cudaIpcCloseMemHandle(bucket));
  bool ok = true;
  for (int round = 0; round < ROUNDS; ++round) ok &= std::count(h[round], h[round] + N, round + 1) == N;
  sender.send(ok);
}

bool sender(Channel receiver) {
  int* bucket;
  cudaStream_t s;
  cudaIpcMemHandle_t handle;
  CK(cudaMalloc(&bucket, 2 << 20));
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  CK(cudaIpcGetMemHandle(&handle, bucket));
  receiver.send(handle);
  for (int round = 0; round < ROUNDS; ++round) {
    pack<<<N / 256, 256, 0, s>>>(bucket, round + 1);
    CK(cudaGetLastError());
    CK(cudaStreamSynchronize(s));
    receiver.send(round);
    receiver.receive<int>();
  }
  const bool ok = receiver.receive<bool>();
  CK(cudaFree(bucket));
  return ok;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int down[2], up[2];
  CK(pipe(down));
  CK(pipe(up));
  const pid_t child = fork();  // before the first CUDA call
  CK(child < 0);
  close(child ? down[0] : down[1]);
  close(child ? up[1] : up[0]);
  if (child == 0) {
    receiver({down[0], up[1]}, bug);
    return 0;
  }
  const bool ok = sender({up[0], down[1]});
  int status;
  CK(waitpid(child, &status, 0) != child || status != 0);
  puts(ok ? "result: ok" : "result: wrong");
}
