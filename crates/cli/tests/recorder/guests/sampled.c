// Hosts that are awkward to sample: `program SCENE MILLISECONDS`. Any call that is disturbed exits with 9.
#include "mock.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(holds) ((holds) ? (void)0 : (perror(#holds), _exit(9)))
#define APART __attribute__((noipa))
#define WITH_FRAME_POINTER __attribute__((noipa, optimize("O0")))

static long length_ms;
static int silent[2], busy[2];
static volatile double sum;

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

APART static void compute(void) {
  for (long end = now_ms() + length_ms; now_ms() < end;)
    for (int i = 1; i < 20000; i++) sum += 1.0 / i;  // adds
}

APART static void *polls(void *name) {
  pthread_setname_np(pthread_self(), name);
  struct epoll_event event;
  for (int set = epoll_create1(0);;) MUST(epoll_wait(set, &event, 1, 3) == 0);  // polls
}

APART static void *naps(void *name) {
  pthread_setname_np(pthread_self(), name);
  for (;;) MUST(nanosleep(&(struct timespec){0, 3000000}, NULL) == 0);  // naps
}

WITH_FRAME_POINTER static void read_byte(void) {
  char room[300];
  MUST(read(silent[0], room, 1) == 1);  // reads
}

WITH_FRAME_POINTER static void *reads(void *name) {
  pthread_setname_np(pthread_self(), name);
  for (;;) read_byte();  // calls read_byte
}

// A signal would cut these short.
static void *writes(void *name) {
  static char block[1 << 20];
  for (;; usleep(2000)) MUST(write(busy[1], block, sizeof block) == sizeof block);
}

static void *drains(void *name) {
  static char block[1 << 16];
  for (;;) MUST(read(busy[0], block, sizeof block) > 0);
}

static void *visits(void *name) {
  pthread_setname_np(pthread_self(), name);
  usleep(length_ms * 100);
  return NULL;
}

static pthread_t start(void *body(void *), char *name) {
  pthread_t thread;
  MUST(pthread_create(&thread, NULL, body, name) == 0);
  return thread;
}

static void *invites(void *name) {
  for (;;) pthread_join(start(visits, "visitor"), NULL);
}

static void threads(void) {
  MUST(pipe(silent) == 0 && pipe(busy) == 0);
  start(polls, "poller"), start(naps, "napper"), start(reads, "reader");
  start(writes, ""), start(drains, ""), start(invites, "");
}

static void expect_end(pid_t child) {
  int status;
  MUST(waitpid(child, &status, 0) == child && status == 0);  // waits for a child
}

APART static void children(char **words) {
  pid_t child = fork();
  if (!child) {
    compute();  // forked
    execl(words[0], "successor", "plain", words[2], NULL);
  }
  expect_end(child);
}

APART static void stopped(void) {
  int status;
  pid_t child = fork();
  if (!child) {
    raise(SIGSTOP);  // stops
    compute();       // goes on
    _exit(0);
  }
  MUST(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  usleep(length_ms * 1000);
  kill(child, SIGCONT);
  // As a debugger does.
  for (long end = now_ms() + length_ms / 2; now_ms() < end; usleep(1000)) {
    MUST(ptrace(PTRACE_SEIZE, child, 0, 0) == 0 || waitpid(child, &status, WNOHANG) == child);
    if (ptrace(PTRACE_INTERRUPT, child, 0, 0) != 0) return;
    MUST(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status)) return;
    ptrace(PTRACE_DETACH, child, 0, 0);
  }
  expect_end(child);
}

// Runs a command to which a system call is refused, as in a container.
static void refuse(int call, char **command) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
  MUST(execv(command[0], command) == 0);
}

int main(int count, char **words) {
#define SCENE(name) (!strcmp(words[1], name))
  if SCENE("without-timer") refuse(SYS_perf_event_open, words + 2);
  if SCENE("without-memory") refuse(SYS_process_vm_readv, words + 2);
  length_ms = atol(words[2]);
  if SCENE("plain") {
    compute();  // without CUDA
    return 0;
  }
  CU("cuInit", 0);
  device_memory(64);
  if SCENE("threads") threads();
  if SCENE("children") children(words);
  if SCENE("stopped") stopped();
  if SCENE("window") {
    compute();  // before
    CU("cudaProfilerStart/cuProfilerStart", 0);
  }
  compute();  // prepares
  if SCENE("window") {
    CU("cudaProfilerStop/cuProfilerStop", 0);
    usleep(length_ms * 1000);
    compute();  // after
  }
  if SCENE("crash") *(volatile int *)0 = 1;
  return 0;
}
