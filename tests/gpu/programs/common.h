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
