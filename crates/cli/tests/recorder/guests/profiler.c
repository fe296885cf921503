// Stands in for libtorch_cpu.so: it asks of CUPTI what torch.profiler does, with a clock of its own.
#include "mock.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CONCURRENT_KERNEL = 10, FORCED = 1, BUFFER_BYTES = 1 << 20 };

typedef struct {
  uint32_t kind, skipped[3];
  word start, end;
} Kernel;

int cuptiSubscribe(word *, void *, void *), cuptiActivityRegisterTimestampCallback(void *);
int cuptiActivityRegisterCallbacks(void *, void *), cuptiActivityGetNextRecord(void *, size_t, Kernel **);
int cuptiActivityEnable(int), cuptiActivityDisable(int), cuptiActivityFlushAll(int);

static word began;
static int kernels;

static word cycles(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 3 * (now.tv_sec * 1000000000ull + now.tv_nsec);
}

static void request(void **buffer, size_t *size, size_t *most) { *buffer = calloc(1, *size = BUFFER_BYTES), *most = 0; }

static void complete(word context, uint32_t stream, void *buffer, size_t size, size_t used) {
  for (Kernel *kernel = NULL; !cuptiActivityGetNextRecord(buffer, used, &kernel);)
    kernels += kernel->kind == CONCURRENT_KERNEL && began < kernel->start && kernel->end < cycles();
  free(buffer);
}

static void nothing(const word *arguments) {}

static void launch(int count) {
  word kernel = mock_kernel("work", 0, NULL, nothing), stream = new_stream();
  while (count--) LAUNCH(kernel, stream, 0);
  SYNC(stream);
}

static void profile(int count) {
  word subscriber = 0;
  began = cycles(), kernels = 0;
  if (cuptiSubscribe(&subscriber, NULL, NULL)) return (void)puts("refused");
  cuptiActivityRegisterTimestampCallback(cycles);
  cuptiActivityRegisterCallbacks(request, complete);
  cuptiActivityEnable(CONCURRENT_KERNEL);
  launch(count);
  cuptiActivityDisable(CONCURRENT_KERNEL);
  cuptiActivityFlushAll(FORCED);
  printf("%d\n", kernels);
}

int main(void) {
  launch(1);
  profile(2);
  launch(4);
  profile(8);
}
