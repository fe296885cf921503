// Random updates of a large table, which is the worst case for measuring footprints.
// flags: -O2
//
//   scatter MEBIBYTES ROUNDS MILLIONS [TURNS]    each round is one kernel of so many million accesses
//
// It prints each round's time. Given the pipe TURNS, it waits for a byte before each round and the end.
#include "common.h"
#include "rounds.h"
constexpr unsigned BLOCKS = 4096, THREADS = 256;

// A read and a write at unrelated places in each turn.
__global__ void scatter(unsigned* table, unsigned long long slots, unsigned turns) {
  unsigned long long state = element();
  const auto next = [&] {
    unsigned long long bits = state += 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    return __umul64hi((bits ^ bits >> 27) * 0x94d049bb133111ebull, slots);
  };
  for (unsigned turn = 0; turn < turns; turn++) {
    const unsigned value = table[next()];
    table[next()] = value + 1;
  }
}

int main(int argc, char** argv) {
  if (argc < 4) return fputs("usage: scatter MEBIBYTES ROUNDS MILLIONS [TURNS]\n", stderr), 2;
  const size_t bytes = size_t(atoi(argv[1])) << 20;
  const unsigned turns = atoi(argv[3]) * 1'000'000ll / (2 * BLOCKS * THREADS);
  unsigned* table;
  CK(cudaMalloc(&table, bytes));
  CK(cudaMemset(table, 0, bytes));
  const auto run = [&](unsigned count) {
    scatter<<<BLOCKS, THREADS>>>(table, bytes / sizeof(unsigned), count);
    CK(cudaDeviceSynchronize());
  };
  run(0);
  time_rounds(atoi(argv[2]), argc > 4 ? argv[4] : nullptr, 1, [&] { run(turns); });
}
