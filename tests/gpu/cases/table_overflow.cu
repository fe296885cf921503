// case: table_overflow
// expect: race
// bounds: The writer touches more pages than the table holds.
// why: One kernel writes the first byte of 200,000 pages. Another reads the second byte of some, or in the defect the first.
#include "../programs/common.h"
constexpr size_t PAGE = 8192, WRITTEN = 200'000, READ = 2000;

__global__ void mark(char* pages) { pages[element() * PAGE] = 1; }
__global__ void sample(const char* pages, int* out) { out[element()] = pages[element() * (WRITTEN / READ) * PAGE]; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  char* pages;
  CK(cudaMalloc(&pages, WRITTEN * PAGE));
  CK(cudaMemset(pages, 0, WRITTEN * PAGE));
  int* out = device_ints(READ, 1);
  sample<<<READ / 100, 100, 0, new_stream()>>>(pages + (bug ? 0 : 1), out);
  mark<<<WRITTEN / 100, 100, 0, new_stream()>>>(pages);
  say_result(device_holds(out, READ, 0));
}
