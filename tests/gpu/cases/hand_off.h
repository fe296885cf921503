// A buffer that one thread fills and another uses, each on a stream of its own. The second is slow to
// start, so that nothing goes wrong in this run.
#pragma once
#include "pipeline.h"

struct Buffers {
  int *mid = device_ints(N), *out = device_ints(N);
  cudaStream_t first = new_stream(), second = new_stream();

  Buffers() { preload(produce, consume); }
  void judge() const { say_result(device_holds(out, N, 42)); }
};

inline void dawdle() { sleep_ms(300); }
