// usage: program kernels|graph|copies|download bug|fixed [EXIT_CODE]
#include "mock.h"
#include <stdlib.h>
#include <string.h>

enum { BYTES = 1 << 16, HALF = BYTES / 2 };

static int is_bug;
static word buffer;

static void write_half(const word *arguments) { mock_access(arguments[0], NULL, HALF, WRITE); }

// Two streams write halves of one buffer, which overlap by a byte in the bug.
static void write_halves(word first, word second) {
  word kernel = mock_kernel("write_half", 1, NULL, write_half);
  LAUNCH(kernel, first, buffer);
  LAUNCH(kernel, second, buffer + HALF - is_bug);
}

static void as_graph(word first, word second) {
  word event = new_event(), graph, executable;
  CU("cuStreamBeginCapture_v2", first);
  CU("cuEventRecord", event, first), CU("cuStreamWaitEvent", second, event);
  write_halves(first, second);
  CU("cuEventRecord", event, second), CU("cuStreamWaitEvent", first, event);
  CU("cuStreamEndCapture", first, (word)&graph);
  CU("cuGraphInstantiateWithFlags", (word)&executable, graph);
  CU("cuGraphLaunch", executable, first);
}

// Whether the download arrived, and not too early.
static int download(word stream) {
  volatile char *host = pinned_memory(BYTES);
  CU("cuMemsetD8Async", buffer, 7, BYTES, stream);
  mock_hold(stream);
  COPY(host, buffer, BYTES, stream);
  if (is_bug && host[HALF] == 7) return 0;
  SYNC(stream);
  return host[HALF] == 7;
}

int main(int count, char **arguments) {
  is_bug = strcmp(arguments[2], "bug") == 0;
  buffer = device_memory(BYTES);
  word first = new_stream(), second = new_stream();
  if (strcmp(arguments[1], "kernels") == 0) write_halves(first, second);
  if (strcmp(arguments[1], "graph") == 0) as_graph(first, second);
  if (strcmp(arguments[1], "download") == 0 && !download(first)) return 9;
  if (strcmp(arguments[1], "copies") == 0) COPY(buffer, buffer + 8, 8, first), COPY(buffer + 8, buffer, 8, is_bug ? second : first);
  CU("cudaDeviceSynchronize/cuCtxSynchronize");
  return count > 3 ? atoi(arguments[3]) : 0;
}
