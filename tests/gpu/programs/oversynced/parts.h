// Shared by the over-synchronised programs. Nothing here waits, but for `finish`.
#pragma once
#include "../common.h"
constexpr int N = 4096, BYTES = N * sizeof(int), ROUNDS = 4;

__global__ void fill(int* out, int value) { out[element()] = value; }
__global__ void add(const int* in, int* sum) { sum[element()] += in[element()]; }
__global__ void slow_fill(int* out, int value) {
  spin_ms(5);
  out[element()] = value;
}

// `over` has the sync as it was written, and `mended` has it as suggested.
inline bool is_over(int argc, char** argv) { return argument(argc, argv) == "over"; }

inline int* zeroes(cudaStream_t stream, int count = N) {
  int* device;
  CK(cudaMalloc(&device, count * sizeof(int)));
  CK(cudaMemsetAsync(device, 0, count * sizeof(int), stream));
  return device;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event;
  CK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

inline void finish(const int* device, int expected, bool is_right = true) {
  say_result(device_holds(device, N, expected) && is_right);
}
