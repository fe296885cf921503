// A loop that leaks, and makes a large temporary. It ends on a request that fails.
#include "mock.h"

enum { MIB = 1 << 20, OUT_OF_MEMORY = 2 };

#define MALLOC(address, bytes) CU("cudaMalloc/cuMemAlloc_v2", (word)&address, bytes)

static void nothing(const word *arguments) {}

int main(void) {
  word kernel = mock_kernel("work", 0, NULL, nothing), stream = new_stream(), field, temporary, result;
  MALLOC(field, 8 * MIB);  // the field
  pinned_memory(MIB);
  for (int step = 0; step < 32; step++) {
    CU("cudaMallocAsync/cuMemAllocAsync", (word)&temporary, 128 * MIB, stream);  // the peak
    LAUNCH(kernel, stream, 0);
    CU("cudaFreeAsync/cuMemFreeAsync", temporary, stream);
    MALLOC(result, 2 * MIB);  // the leak
    SYNC(stream);
  }
  mock_fail_next(OUT_OF_MEMORY);
  return MALLOC(result, 512 * MIB);  // too much
}
