// Shared by the test programs.
#pragma once
#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "../cases/check.h"

inline std::string argument(int argc, char** argv) {
  if (argc >= 2) return argv[1];
  fprintf(stderr, "usage: %s VARIANT\n", argv[0]);
  exit(2);
}

inline void sleep_ms(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

// The test runner waits for such lines, so they must not stay in a buffer.
inline void say(const char* line) {
  puts(line);
  fflush(stdout);
}

inline void say_result(bool is_right) { say(is_right ? "result: ok" : "result: wrong"); }

inline bool all_equal(const int* values, size_t count, int expected) {
  return std::all_of(values, values + count, [=](int value) { return value == expected; });
}

// A kernel's first launch loads it, which can wait for the device and so hide a race.
template <typename... Kernels>
void preload(Kernels... kernels) {
  cudaFuncAttributes attributes;
  for (const void* kernel : {(const void*)kernels...}) CK(cudaFuncGetAttributes(&attributes, kernel));
}

__device__ inline int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Keeps a stream busy.
__global__ void delay(int ms) { spin_ms(ms); }

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Makes `later` wait for the work that `earlier` has so far.
inline void order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event;
  CK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CK(cudaEventRecord(event, earlier));
  CK(cudaStreamWaitEvent(later, event));
}

inline int* pinned_ints(size_t count, int value) {
  int* host;
  CK(cudaMallocHost(&host, count * sizeof(int)));
  std::fill_n(host, count, value);
  return host;
}

// The values are in place when it returns.
inline int* device_ints(size_t count, int value = 0) {
  const std::vector<int> values(count, value);
  int* device;
  CK(cudaMalloc(&device, count * sizeof(int)));
  CK(cudaMemcpy(device, values.data(), count * sizeof(int), cudaMemcpyHostToDevice));
  CK(cudaDeviceSynchronize());
  return device;
}

// Waits for all work first.
inline bool device_holds(const int* device, size_t count, int expected) {
  std::vector<int> values(count);
  CK(cudaDeviceSynchronize());
  CK(cudaMemcpy(values.data(), device, count * sizeof(int), cudaMemcpyDeviceToHost));
  return all_equal(values.data(), count, expected);
}
