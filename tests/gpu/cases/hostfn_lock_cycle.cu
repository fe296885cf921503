// case: hostfn_lock_cycle
// expect: api-misuse
// between: the host function retire waiting for the queue mutex, and the main thread holding that mutex inside cudaStreamSynchronize
// shows: wrong
// unrecorded: bug
// why: Each side waits for the other, which is a deadlock with an ordinary mutex. The lock attempt gives up after 300 ms so the program ends.
#include "check.h"
#include <chrono>
#include <mutex>
struct Queue { std::timed_mutex lock; int in_flight = 0; };

__global__ void busy(int ms) { spin_ms(ms); }

static void CUDART_CB retire(void* arg) {
  Queue* queue = static_cast<Queue*>(arg);
  std::unique_lock<std::timed_mutex> hold(queue->lock, std::chrono::milliseconds(300));
  if (hold.owns_lock()) --queue->in_flight;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  Queue queue;
  cudaStream_t s;
  CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  busy<<<1, 1, 0, s>>>(0);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  {
    std::unique_lock<std::timed_mutex> hold(queue.lock);
    ++queue.in_flight;
    busy<<<1, 1, 0, s>>>(20);
    CK(cudaLaunchHostFunc(s, retire, &queue));
    if (!bug) hold.unlock();
    CK(cudaStreamSynchronize(s));
  }

  std::lock_guard<std::timed_mutex> hold(queue.lock);
  puts(queue.in_flight == 0 ? "result: ok" : "result: wrong");
}
