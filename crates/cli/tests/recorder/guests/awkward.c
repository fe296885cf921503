// usage: program NAME alone|busy. Correct programs that a careless watch breaks or accuses.
// Most run with a download pending, and use the bytes beside it. `busy` adds a thread that runs.
#include "mock.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (dprintf(2, "wrong at line %d\n", __LINE__), _exit(9)))
enum { PAGE = 4096, BYTES = 2 * PAGE, SLOT = 64 };

static word device, stream;
static volatile char *host, *beside;
static volatile sig_atomic_t faults;

static void download(size_t bytes) { COPY(host, device, bytes, stream); }

static void system_calls(void) {
  FILE *file = tmpfile();
  setbuf(file, NULL);
  download(SLOT);
  EXPECT(fwrite((char *)beside, SLOT, 1, file) == 1 && !fseek(file, 0, SEEK_SET) && fread((char *)beside, SLOT, 1, file) == 1);
  EXPECT(read(-1, (char *)beside, 1) == -1 && errno == EBADF);
  EXPECT(syscall(SYS_getrandom, beside, SLOT, 0) == SLOT);
}

// The C library reads on past the end of a string, here into the download.
static void long_string(void) {
  for (int length = 160; length < 320; length += 32) {
    memset((char *)host, 'x', length);
    host[length] = 0;
    COPY(host + length + 1, device, 4 * SLOT, stream);
    EXPECT(strlen((char *)host) == length);
    SYNC(stream);
  }
}

static void *block_and_touch(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  ++*beside;
  return unused;
}

static void signals_blocked(void) {
  pthread_t thread;
  download(SLOT);
  EXPECT(!pthread_create(&thread, NULL, block_and_touch, NULL) && !pthread_join(thread, NULL));
  download(SLOT);
  block_and_touch(NULL);
  download(SLOT);
  EXPECT(++*beside == 3);
}

static void touch(int signal) { ++*beside; }

// The first alarm interrupts a loop of accesses, the second a sleep, and the third blocks everything.
static void alarms(void) {
  struct sigaction action = {.sa_handler = touch};
  for (int round = 1; round <= 3; round++) {
    if (round == 3) sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    *beside = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 30000}, {0, 30000}}, NULL);
    download(SLOT);
    if (round == 2) EXPECT(sleep(100) > 0);
    while (!*beside) {}
    setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  }
}

static void open_page(int signal, siginfo_t *info, void *context) {
  __atomic_fetch_add(&faults, 1, __ATOMIC_RELAXED);
  EXPECT(!mprotect((void *)((word)info->si_addr / PAGE * PAGE), PAGE, PROT_READ | PROT_WRITE));
}

static struct sigaction handle_faults(void (*handler)(int, siginfo_t *, void *), int flags) {
  struct sigaction previous;
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, &previous);
  return previous;
}

static void *fault(void *page) {
  *(volatile char *)page = *beside;
  return NULL;
}

// The program never sees a handler but its own, and that gets its faults and no others.
static void own_handler(void) {
  char *arena = mmap(NULL, 5 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_t threads[4];
  download(SLOT);
  handle_faults(open_page, 0);
  download(SLOT);
  EXPECT(handle_faults(open_page, 0).sa_sigaction == open_page);
  download(SLOT);
  fault(arena + 4 * PAGE);
  download(SLOT);
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, fault, arena + i * PAGE);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  EXPECT(faults == 5);
}

static void own_protection(void) {
  handle_faults(open_page, 0);
  for (int is_early = 0; is_early < 2; is_early++) {
    if (is_early) mprotect((char *)host, PAGE, PROT_NONE);
    COPY(device, host, SLOT, stream);
    if (!is_early) mprotect((char *)host, PAGE, PROT_NONE);
    SYNC(stream);
    *host = 1;
  }
  EXPECT(faults == 2);
}

static struct sigaction before_reporter;

static void report_crash(int signal, siginfo_t *info, void *context) {
  EXPECT(++faults == 1);
  sigaction(signal, &before_reporter, NULL);
}

// As with Python's faulthandler, enabled twice.
static void real_crash(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  for (int round = 0; round < 2; round++) {
    if (round > 0) sigaction(SIGSEGV, &before_reporter, NULL);
    before_reporter = handle_faults(report_crash, SA_ONSTACK);
    download(SLOT);
  }
  fault((void *)(word)*beside);
}

int __cxa_atexit(void (*handler)(void *), void *argument, void *owner);
static pid_t may_run_librarys_handler;

static void librarys_handler(void *unused) { EXPECT(getpid() == may_run_librarys_handler); }

// The real library's exit handlers hang in a forked child, and under an interrupted call.
static void add_librarys_handler(void) {
  Dl_info info;
  struct link_map *library;
  dladdr1(dlsym(RTLD_DEFAULT, "sanitizerSubscribe"), &info, (void **)&library, RTLD_DL_LINKMAP);
  __cxa_atexit(librarys_handler, NULL, library->l_ld);
  may_run_librarys_handler = getpid();
}

static void forked_child(void) {
  int status;
  download(SLOT);
  const pid_t child = fork();
  if (child == 0) exit(++*beside);
  EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

static void leave(int signal) { exit(0); }

static void interrupt_caller(const word *arguments) {
  usleep(200000);
  kill(getpid(), SIGALRM);
  pause();
}

static void exit_in_handler(void) {
  signal(SIGALRM, leave);
  may_run_librarys_handler = 0;
  LAUNCH(mock_kernel("interrupt", 1, NULL, interrupt_caller), stream, device);
  SYNC(stream);
}

static void raise_flag(const word *arguments) { mock_access(arguments[0], "\1", 1, STRONG_WRITE | SYSTEM_SCOPE); }

static void flag_then_write(void) {
  volatile char *flag = pinned_memory(1);
  FILE *file = tmpfile();
  download(BYTES);
  LAUNCH(mock_kernel("raise_flag", 1, NULL, raise_flag), stream, (word)flag);
  usleep(30000);
  while (!*flag) {}
  EXPECT(write(fileno(file), (char *)host, BYTES) == BYTES && host[0] == 7);
}

static void polls_the_data(void) {
  download(BYTES);
  while (host[BYTES - 1] != 7) {}
  EXPECT(host[0] == 7);
}

static void fill(void *value) { memset((char *)host, (word)value, BYTES); }

// Downloads and host functions change an upload's source, in their stream's order.
static void round_trip(void) {
  for (word round = 0; round < 3; round++) {
    COPY(device, host, BYTES, stream);
    CU("cuMemsetD8Async", device, 20 + round, BYTES, stream);
    download(BYTES);
    CU("cudaLaunchHostFunc/cuLaunchHostFunc", stream, (word)fill, round);
  }
}

static void *keep_busy(void *unused) {
  block_and_touch(NULL);
  for (;;) usleep(1000);
}

int main(int count, char **arguments) {
  pthread_t busy;
  add_librarys_handler();
  device = device_memory(BYTES), stream = new_stream(), host = pinned_memory(BYTES);
  beside = host + SLOT;
  if (strcmp(arguments[2], "busy") == 0) {
    pthread_create(&busy, NULL, keep_busy, NULL);
    while (!*beside) {}
    *beside = 0;
  }
  CU("cuMemsetD8Async", device, 7, BYTES, stream);
#define RUN(name) \
  if (strcmp(arguments[1], #name) == 0) return name(), SYNC(stream)
  RUN(system_calls);
  RUN(long_string);
  RUN(signals_blocked);
  RUN(alarms);
  RUN(own_handler);
  RUN(own_protection);
  RUN(real_crash);
  RUN(forked_child);
  RUN(exit_in_handler);
  RUN(flag_then_write);
  RUN(polls_the_data);
  RUN(round_trip);
  return 8;
}
