// usage: program NAME bug|fixed. Each lets the CPU use pinned memory too early, in the bug.
#include "mock.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { BYTES = 1 << 13, SLOT = 16 };

static int is_bug;
static word device, stream;
static volatile char *host;

static void wait_unless_bug(void) { SYNC(is_bug ? new_stream() : stream); }

// The trap outlasts system calls that wake nobody, and the use of other slots.
static void slot_read(void) {
  mock_hold(stream);
  COPY(host + SLOT, device, SLOT, stream);
  wait_unless_bug();
  usleep(1);
  host[0] = host[2 * SLOT];
  (void)host[SLOT + 3];  // slot_read
}

static void slot_overwritten(void) {
  COPY(device, host + SLOT, SLOT, stream);
  wait_unless_bug();
  host[0] = 1;
  host[SLOT] = 1;  // slot_overwritten
}

static void slot_refilled_by_read(void) {
  int ends[2];
  if (pipe(ends) || write(ends[1], "ab", 2) != 2) _exit(9);
  LAUNCH(mock_kernel("other", 1, NULL, NULL), stream, device);
  for (int round = 0; round < 2; round++) {
    if (read(ends[0], (char *)host + SLOT, 1) != 1) _exit(9);
    COPY(device, host + SLOT, SLOT, stream);  // slot_refilled_by_read
    if (!is_bug) SYNC(stream);
  }
  SYNC(stream);
}

// Nothing is trapped beside a thread that runs.
static void *run_for_ever(void *unused) {
  for (;;) usleep(1000);
}

static void overwritten_then_freed(void) {
  pthread_create(&(pthread_t){0}, NULL, run_for_ever, NULL);
  LAUNCH(mock_kernel("other", 1, NULL, NULL), stream, device);
  COPY(device, host, SLOT, stream);  // overwritten_then_freed
  if (!is_bug) SYNC(stream);
  host[0] = 1;
  CU("cudaFreeHost/cuMemFreeHost", (word)host);
}

static void *read_with_signals_blocked(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  return host[BYTES - 1] ? unused : NULL;
}

static void other_thread(void) {
  pthread_t reader;
  COPY(host, device, BYTES, stream);  // other_thread
  wait_unless_bug();
  pthread_create(&reader, NULL, read_with_signals_blocked, NULL);
  pthread_join(reader, NULL);
}

static void write_late(const word *arguments) {
  usleep(800000);
  mock_access(arguments[1], NULL, SLOT, WRITE);
}

// The pointer is in a struct, and the program exits with the kernel still running.
static void slow_kernel(void) {
  LAUNCH(mock_kernel("write_late", 1, (size_t[]){24}, write_late), stream, 0, (word)host, 0);
  wait_unless_bug();
  (void)host[1];  // slow_kernel
}

static void read_host(const word *arguments) { mock_access((word)host, NULL, BYTES, READ); }

static void hidden_pointer(void) {
  LAUNCH(mock_kernel("read_host", 1, NULL, read_host), stream, device);
  wait_unless_bug();
  host[100] = 1;  // hidden_pointer
}

static void registered_memory(void) {
  static _Alignas(4096) volatile char memory[BYTES];
  CU("cudaHostRegister/cuMemHostRegister_v2", (word)memory, BYTES);
  COPY(memory, device, BYTES, stream);
  wait_unless_bug();
  (void)memory[5];  // registered_memory
}

int main(int count, char **arguments) {
  is_bug = strcmp(arguments[2], "bug") == 0;
  device = device_memory(BYTES), stream = new_stream(), host = pinned_memory(BYTES);
#define RUN(name) \
  if (strcmp(arguments[1], #name) == 0) return name(), 0
  RUN(slot_read);
  RUN(slot_overwritten);
  RUN(slot_refilled_by_read);
  RUN(overwritten_then_freed);
  RUN(other_thread);
  RUN(slow_kernel);
  RUN(hidden_pointer);
  RUN(registered_memory);
  return 8;
}
