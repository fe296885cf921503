// The benchmark's side of a program in C++.
#pragma once
#include <sys/resource.h>

#include "common.h"

// Prints each round's time for one of its `items`, the peak memory, and when it ended. Given the
// pipe `turns_path`, it waits for a byte before each round and the end.
template <typename Round>
void time_rounds(int rounds, const char* turns_path, double items, Round run) {
  using Clock = std::chrono::steady_clock;
  FILE* turns = turns_path ? fopen(turns_path, "r") : nullptr;
  say("ready");
  for (int round = 0; round < rounds; round++) {
    if (turns) fgetc(turns);
    const auto start = Clock::now();
    run();
    printf("round_%d_ns %.0f\n", round, std::chrono::duration<double, std::nano>(Clock::now() - start).count() / items);
    fflush(stdout);
  }

  if (turns) fgetc(turns);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("peak_kib %ld\n", usage.ru_maxrss);
  printf("ended_s %.3f\n", std::chrono::duration<double>(Clock::now().time_since_epoch()).count());
  say_result(true);
}
