// case: locked_pool_thread_streams
// expect: race
// check: warning
// between: kernels expand and reduce using a pool block on one thread's per-thread stream, and kernel expand overwriting that block on the next thread's
// shows: latent
// why: The pool is thread-safe, but a block goes back as soon as its kernels are queued, which is sound only if all threads share a stream. Requests happen to be far apart.
#include "check.h"
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>
constexpr int N = 4096, REQUESTS = 3;

__global__ void expand(int* block, int value) { block[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void reduce(const int* block, int* total) { atomicAdd(total, block[blockIdx.x * blockDim.x + threadIdx.x]); }

class Pool {
 public:
  int* take() {
    std::unique_lock<std::mutex> hold(lock_);
    returned_.wait(hold, [&] { return !idle_.empty(); });
    int* block = idle_.back();
    idle_.pop_back();
    return block;
  }
  void give(int* block) {
    std::lock_guard<std::mutex> hold(lock_);
    idle_.push_back(block);
    returned_.notify_one();
  }

 private:
  std::mutex lock_;
  std::condition_variable returned_;
  std::vector<int*> idle_;
};

int main(int argc, char** argv) {
  const cudaStream_t stream = bug_mode(argc, argv) ? cudaStreamPerThread : cudaStreamLegacy;
  int *first, *totals;
  CK(cudaMalloc(&first, N * sizeof(int)));
  CK(cudaMalloc(&totals, REQUESTS * sizeof(int)));
  CK(cudaMemset(totals, 0, REQUESTS * sizeof(int)));
  expand<<<N / 256, 256>>>(first, 0);
  reduce<<<N / 256, 256>>>(first, totals);
  CK(cudaGetLastError());
  CK(cudaDeviceSynchronize());

  Pool pool;
  pool.give(first);
  std::vector<std::thread> workers;
  for (int id = 0; id < REQUESTS; ++id) {
    workers.emplace_back([&, id] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50 + 200 * id));
      int* block = pool.take();
      expand<<<N / 256, 256, 0, stream>>>(block, id + 1);
      reduce<<<N / 256, 256, 0, stream>>>(block, totals + id);
      pool.give(block);
      CK(cudaStreamSynchronize(stream));
    });
  }
  for (std::thread& worker : workers) worker.join();

  int h[REQUESTS];
  CK(cudaMemcpy(h, totals, sizeof h, cudaMemcpyDeviceToHost));
  bool ok = true;
  for (int id = 0; id < REQUESTS; ++id) ok &= h[id] == (id + 1) * N;
  puts(ok ? "result: ok" : "result: wrong");
}
