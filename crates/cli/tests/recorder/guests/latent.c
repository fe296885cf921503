// usage: program stream|silent|upload|download|handed|busy bug|fixed
// Each defect is hidden by a pause, and prints `result: ok` when it is left alone.
#include "mock.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void produce(const word *arguments) {
  int value = 42;
  mock_access(arguments[0], &value, sizeof value, WRITE);
}

static void relay(const word *arguments) {
  int value;
  mock_access(arguments[0], &value, sizeof value, READ);
  mock_access(arguments[1], &value, sizeof value, WRITE);
}

static void pause_a_while(void) { usleep(150 * 1000); }

int main(int count, char **arguments) {
  const char *kind = arguments[1];
  const int is_bug = strcmp(arguments[2], "bug") == 0;
  word producer = mock_kernel("produce", 1, NULL, produce), consumer = mock_kernel("relay", 2, NULL, relay);
  word mid = device_memory(64), out = device_memory(64), first = new_stream(), second = new_stream();
  int result = 42;

  // The mock runs a memset within its call, unless its stream is delayed.
  if (strcmp(kind, "busy") == 0) {
    for (int round = 0; round < 500; round++) {
      CU("cuMemsetD8Async", mid, 0, 64, first);
      if (CU("cuStreamQuery", first) != 0) return 3;
    }
    return 0;
  }

  if (strcmp(kind, "upload") == 0) {
    CU("cudaMemcpy/cuMemcpyHtoD_v2", mid, (word)&result, sizeof result);
    first = 0;
  } else {
    LAUNCH(producer, first, mid);
  }
  if (strcmp(kind, "download") == 0) {
    volatile int *host = pinned_memory(4096);
    COPY(host, mid, sizeof result, first);
    pause_a_while();
    if (!is_bug) SYNC(first);
    result = *host;
    SYNC(first);
  } else {
    pause_a_while();
    if (!is_bug) SYNC(first);
    // A wait that no tool hears of.
    if (strcmp(kind, "handed") == 0) mock_finish();
    LAUNCH(consumer, second, mid, out);
    CU("cudaDeviceSynchronize/cuCtxSynchronize");
    CU("cudaMemcpy/cuMemcpyDtoH_v2", (word)&result, out, sizeof result);
  }
  printf("process %d\n", getpid());
  if (strcmp(kind, "silent") != 0) puts(result == 42 ? "result: ok" : "result: wrong");
}
