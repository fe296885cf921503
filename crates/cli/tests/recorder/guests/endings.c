// Launches TICKS kernels, and goes on as its argument says.
#include "mock.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICKS = 100, THREADS = 8, STORM = 25000 };

static word tick, memory;
static volatile sig_atomic_t was_signalled;

static void launch(word kernel, int count) {
  for (int index = 0; index < count; index++) LAUNCH(kernel, 0, memory, index);
}

static void announce(void) {
  printf("%d\n", getpid());
  fflush(stdout);
}

// The test closes our stdin once it has seen what it waits for.
static void wait_for_test(void) {
  announce();
  while (getchar() != EOF) {}
}

static void *storm(void *unused) { return launch(tick, STORM), NULL; }
static void tick_more(void) { launch(tick, TICKS); }
static void note_signal(int number) { was_signalled = 1; }
static void count_run(void *runs) { ++*(int *)runs; }
static void other_tool(void *user_data, int domain, uint32_t id, const void *data) {}
static void run_for_ever(const word *arguments) { for (;;) pause(); }

static void *survive(void *main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  tick_more();
  exit(0);
}

static void run_threads(void) {
  pthread_t threads[THREADS];
  for (int index = 0; index < THREADS; index++) pthread_create(&threads[index], NULL, storm, NULL);
  for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}

// A thread of the recorder that is at work just as the heap is damaged may be caught in it.
static void wait_until_recorder_rests(void) {
  struct stat before, now;
  usleep(300000);
  stat(getenv("STREAMSCOPE_OUTPUT"), &before);
  do usleep(1000), stat(getenv("STREAMSCOPE_OUTPUT"), &now);
  while (now.st_size == before.st_size);
}

// glibc aborts with the heap locked, and the notes of these calls hold memory from that heap.
static void free_twice(void) {
  void *volatile block = malloc(4000), *volatile neighbour = malloc(4000);
  wait_until_recorder_rests();
  for (int index = 0; index < TICKS; index++) SYNC(0);
  free(block), free(block);
}

static double thread_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

// Prints each round's nanoseconds per launch. Without device spans, only the callbacks count.
static void time_launches(int rounds) {
  mock_drop_spans();
  while (rounds--) {
    double start = thread_ns();
    launch(tick, STORM);
    printf("%f\n", (thread_ns() - start) / STORM);
  }
}

int main(int count, char **arguments) {
#define MODE(name) (strcmp(arguments[1], name) == 0)
  if (MODE("other_subscriber")) {
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW), *handle;
    ((int (*)(void **, void *, void *))dlsym(cupti, "cuptiSubscribe"))(&handle, other_tool, NULL);
  }
  if (MODE("early_handler")) signal(SIGTERM, note_signal);
  if (MODE("fork_first") && fork() != 0) wait(NULL);
  if (MODE("exit_handler")) atexit(tick_more);
  tick = mock_kernel("tick", 2, (size_t[]){8, 4}, NULL);
  memory = device_memory(64);
  errno = EDOM;
  launch(tick, TICKS);
  if (errno != EDOM) return 99;
  SYNC(0);

  if (MODE("segfault")) *(volatile int *)NULL = 1;
  if (MODE("abort")) abort();
  if (MODE("double_free")) free_twice();
  if (MODE("_exit")) wait_for_test(), _exit(7);
  if (MODE("exec")) wait_for_test(), execl(arguments[0], arguments[0], "return", NULL);
  if (MODE("wait")) wait_for_test(), tick_more();
  if (MODE("hang")) launch(mock_kernel("endless", 0, NULL, run_for_ever), 1), announce(), SYNC(0);
  if (MODE("threads")) run_threads();
  if (MODE("time")) time_launches(atoi(arguments[2]));
  if (MODE("late_handler")) signal(SIGTERM, note_signal);
  if (MODE("early_handler") || MODE("late_handler")) return raise(SIGTERM), tick_more(), was_signalled ? 5 : 1;
  if (MODE("window")) CU("cuProfilerStart"), launch(tick, 7), CU("cuProfilerStop"), tick_more();
  if (MODE("full_disk")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}), run_threads();
  if (MODE("fork")) {
    if (fork() == 0) exit(3);
    wait(NULL), tick_more();
  }
  if (MODE("survivor")) {
    pthread_t thread;
    pthread_create(&thread, NULL, survive, (void *)pthread_self());
    pthread_exit(NULL);
  }
  if (MODE("host_function")) {
    int runs = 0;
    CU("cudaLaunchHostFunc/cuLaunchHostFunc", 0, (word)count_run, (word)&runs);
    SYNC(0);
    return runs != 1;
  }
  return 0;
}
