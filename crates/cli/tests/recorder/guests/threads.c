// usage: program MEANS bug|fixed, or program deadlock MILLISECONDS, or program churn|awkward -
#include "mock.h"
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 4096 };

static const char *means;
static word buffer, first, second, event;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int ends[2], futex_word, is_ready;
// Nothing that the recorder sees keeps the threads in step.
static atomic_int stage;

static int is(const char *name) { return strcmp(means, name) == 0; }
static void reach(int wanted) { while (stage < wanted) is("polling") ? usleep(200) : syscall(SYS_sched_yield); }

static void hand_over(void) {
  if (is("mutex") || is("event") || is("polling")) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
  if (is("relay")) pthread_mutex_lock(&other), pthread_mutex_unlock(&other);
  if (is("rwlock") || is("readers")) pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock);
  if (is("condition")) pthread_mutex_lock(&mutex), is_ready = 1, pthread_cond_signal(&condition), pthread_mutex_unlock(&mutex);
  if (is("semaphore")) sem_post(&semaphore);
  if (is("barrier")) pthread_barrier_wait(&barrier);
  if (is("pipe") && write(ends[1], "", 1) != 1) abort();
  if (is("futex")) futex_word = 1, syscall(SYS_futex, &futex_word, FUTEX_WAKE_PRIVATE, 1);
  stage = 1;
}

static void *relay(void *unused) {
  reach(1);
  pthread_mutex_lock(&other), pthread_mutex_unlock(&other);
  sem_post(&semaphore);
  return unused;
}

static void *consume(void *unused) {
  char byte;
  if (is("condition")) {
    pthread_mutex_lock(&mutex);
    while (!is_ready) pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
  }
  if (is("barrier")) pthread_barrier_wait(&barrier);
  if (is("polling")) usleep(200), usleep(200);
  reach(2);
  if (is("mutex") || is("event") || is("polling")) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
  if (is("rwlock")) pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock);
  if (is("readers")) pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock);
  if (is("semaphore") || is("relay")) sem_wait(&semaphore);
  if (is("pipe") && read(ends[0], &byte, 1) != 1) abort();
  if (is("futex")) syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL);
  if (is("event")) CU("cuStreamWaitEvent", second, event);
  CU("cuMemsetD8Async", buffer, 2, BYTES, second);
  SYNC(second);
  return unused;
}

static void race(int is_bug) {
  pthread_t consumer, go_between;
  if (is("relay")) pthread_create(&go_between, NULL, relay, NULL);
  CU("cuMemsetD8Async", buffer, 1, BYTES, first);
  pthread_create(&consumer, NULL, consume, NULL);
  if (is_bug) hand_over();
  if (is("event")) CU("cuEventRecord", event, first);
  else SYNC(first);
  if (!is_bug) hand_over();
  stage = 2;
  pthread_join(consumer, NULL);
  CU("cuMemsetD8Async", buffer, 3, BYTES, first);
}

static void retire(void *milliseconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  const long nanoseconds = until.tv_nsec + (long)milliseconds * 1000000;
  until.tv_sec += nanoseconds / 1000000000, until.tv_nsec = nanoseconds % 1000000000;
  if (is("signal")) {
    sem_timedwait(&semaphore, &until);
  } else if (is("future")) {
    syscall(SYS_futex, &futex_word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &until, NULL, FUTEX_BITSET_MATCH_ANY);
  } else if (pthread_mutex_timedlock(&mutex, &until) == 0) {
    pthread_mutex_unlock(&mutex);
  }
}

static void deadlock(long milliseconds) {
  pthread_mutex_lock(&mutex);
  CU("cuLaunchHostFunc", first, (word)retire, milliseconds);
  SYNC(is("elsewhere") ? second : first);
  if (is("elsewhere")) usleep(milliseconds * 2000);
  pthread_mutex_unlock(&mutex);
  sem_post(&semaphore);
  syscall(SYS_futex, &futex_word, FUTEX_WAKE, 1);
  SYNC(first);
}

static void *churn(void *stream) {
  static pthread_mutex_t many[1 << 16];
  for (int round = 0; round < 4; ++round) {
    SYNC((word)stream);
    for (int at = 0; at < 1 << 16; ++at) pthread_mutex_lock(many + at), pthread_mutex_unlock(many + at);
  }
  return NULL;
}

static void on_alarm(int signal) {
  sem_post(&semaphore);
  if (write(ends[1], &signal, 1) != 1) abort();
}

static void unlock(void *held) { pthread_mutex_unlock(held); }

static void *until_cancelled(void *unused) {
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(unlock, &mutex);
  for (stage = 1;;) pthread_cond_wait(&condition, &mutex);
  pthread_cleanup_pop(1);
  return unused;
}

static void *leave(void *result) {
  pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
  pthread_exit(result);
}

// Whether all went as it does without the recorder.
static int awkward(void) {
  pthread_t thread;
  void *cancelled, *left;
  pthread_create(&thread, NULL, until_cancelled, NULL);
  reach(1);
  pthread_cancel(thread), pthread_join(thread, &cancelled);
  pthread_attr_t small;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 32 << 10);
  pthread_create(&thread, &small, leave, &small), pthread_join(thread, &left);

  signal(SIGALRM, on_alarm);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  for (int posted = 0; posted < 50; posted += sem_trywait(&semaphore) == 0) {
    free(malloc(5000));
    SYNC(first);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

  int status;
  if (fork() == 0) _exit(pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex));
  wait(&status);
  return cancelled == PTHREAD_CANCELED && left == &small && status == 0;
}

int main(int count, char **arguments) {
  means = arguments[1];
  buffer = device_memory(BYTES), first = new_stream(), second = new_stream(), event = new_event();
  if (count < 3 || pipe(ends) || sem_init(&semaphore, 0, 0) || pthread_barrier_init(&barrier, NULL, 2)) return 8;
  if (is("awkward")) return awkward() ? 0 : 9;
  if (is("deadlock") || is("signal") || is("future") || is("elsewhere")) {
    deadlock(atol(arguments[2]));
  } else if (is("churn")) {
    pthread_t thread;
    pthread_create(&thread, NULL, churn, (void *)second);
    churn((void *)first);
    pthread_join(thread, NULL);
  } else {
    race(strcmp(arguments[2], "bug") == 0);
  }
  CU("cuCtxSynchronize");
}
