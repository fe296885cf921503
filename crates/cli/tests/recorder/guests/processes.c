// usage: program legacy|pool|pages race|latent|event|free|alone bug|fixed
#include "mock.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 4096, DESCRIPTOR = 1 };

// Nothing that the recorder sees keeps the processes in step.
static struct { word memory[8], event[8]; atomic_int stage; } *shared;
static char **words;
static int ends[2];

static int is(int position, const char *name) { return strcmp(words[position], name) == 0; }
static void reach(int wanted) { while (shared->stage < wanted) syscall(SYS_sched_yield); }

#define HANDLE(h) h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]

static word map(word pages) {
  word address;
  CU("cuMemAddressReserve", (word)&address, BYTES);
  CU("cuMemMap", address, BYTES, 0, pages);
  return address;
}

// The descriptor takes the place of one that both processes had, as if it had been sent.
static word export_pages(int spare) {
  word pages;
  CU("cuMemCreate", (word)&pages, BYTES, (word)(uint32_t[8]){1, DESCRIPTOR, 1});
  const word address = map(pages);
  CU("cuMemExportToShareableHandle", (word)&spare, pages, DESCRIPTOR);
  return address;
}

static void import(int spare) {
  word buffer, again, event, stream;
  reach(1);
  stream = new_stream();
  if (is(1, "legacy")) {
    CU("cuIpcOpenMemHandle_v2", (word)&buffer, HANDLE(shared->memory));
    CU("cuIpcOpenMemHandle_v2", (word)&again, HANDLE(shared->memory));
    CU("cuIpcCloseMemHandle", again);
  }
  if (is(1, "pool")) CU("cuMemPoolImportPointer", (word)&buffer, 0, (word)shared->memory);
  if (is(1, "pages")) CU("cuMemImportFromShareableHandle", (word)&again, spare, DESCRIPTOR), buffer = map(again);
  CU("cuIpcOpenEventHandle", (word)&event, HANDLE(shared->event));

  CU("cuMemsetD8Async", buffer + 8, 2, 8, stream);
  if (is(2, "event")) CU("cuEventRecord", event, stream);
  else if (is(3, "fixed")) SYNC(stream);
  if (write(ends[1], "", 1) != 1) abort();
  if (!is(2, "latent")) shared->stage = 2, reach(3);
  SYNC(stream);
  if (is(2, "latent")) shared->stage = 2;
}

static void export(int spare) {
  const word stream = new_stream(), event = new_event();
  word buffer;
  if (is(1, "legacy")) buffer = device_memory(BYTES), CU("cuIpcGetMemHandle", (word)shared->memory, buffer);
  if (is(1, "pool")) CU("cuMemAllocAsync", (word)&buffer, BYTES, stream), CU("cuMemPoolExportPointer", (word)shared->memory, buffer);
  if (is(1, "pages")) buffer = export_pages(spare);
  CU("cuIpcGetEventHandle", (word)shared->event, event);
  CU("cuMemsetD8Async", buffer, 1, BYTES, stream);
  SYNC(stream);
  if (is(2, "alone")) return;
  shared->stage = 1;

  char byte;
  reach(2);
  if (read(ends[0], &byte, 1) != 1) abort();
  if (is(2, "event") && is(3, "fixed")) CU("cuStreamWaitEvent", stream, event);
  CU("cuMemsetD8Async", buffer + 16, 3, 8, stream);
  if (!is(2, "free")) CU("cuMemsetD8Async", buffer + 15, 3, 1, stream);
  else if (is(1, "legacy")) CU("cudaFree/cuMemFree_v2", buffer);
  else if (is(1, "pool")) CU("cuMemFreeAsync", buffer, stream);
  else SYNC(stream), CU("cuMemUnmap", buffer, BYTES);
  SYNC(stream);
  shared->stage = 3;
}

int main(int count, char **arguments) {
  words = arguments;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int spare = syscall(SYS_memfd_create, "pages", 0);
  if (count < 4 || pipe(ends)) return 8;
  if (!is(2, "alone") && fork() == 0) return import(spare), 0;
  export(spare);
  wait(NULL);
}
