// cause: host-wait
// why: the launching thread asks a reader thread for each frame only when it needs it
#include <future>
#include <thread>

#include "common.h"

int read_frame() {
  std::this_thread::sleep_for(std::chrono::milliseconds(8));
  return 1;
}

int main(int argc, char** argv) {
  float* data;
  cudaMalloc(&data, 1024);
  int frames = 0;
  Stopwatch stopwatch;
  std::future<int> next = std::async(std::launch::async, read_frame);
  for (int step = 0; step < STEPS; step++) {
    stopwatch.before(step);
    if (is_slow(argc, argv)) {
      frames += std::async(std::launch::async, read_frame).get();  // slow here
    } else {
      frames += next.get();
      next = std::async(std::launch::async, read_frame);
    }
    work<<<1, 256>>>(data, 10000000);
    cudaDeviceSynchronize();
  }
  stopwatch.print();
  return frames != STEPS;
}
