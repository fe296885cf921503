// usage: program graph|threads|event bug|fixed
// Races between two nodes and between two threads, which print `result: ok` when left alone.
#include "mock.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int is_bug;
static word scratch, out, storer, relayer;
static pthread_mutex_t scratch_lock = PTHREAD_MUTEX_INITIALIZER;

static void store(const word *arguments) {
  int value = arguments[1];
  mock_access(arguments[0], &value, sizeof value, WRITE);
}

static void relay(const word *arguments) {
  int value;
  mock_access(arguments[0], &value, sizeof value, READ);
  mock_access(arguments[1], &value, sizeof value, WRITE);
}

// Says whether the graph has only the program's own nodes afterwards.
static int replay_graph(void) {
  word first = new_stream(), second = new_stream(), event = new_event(), graph, executable, nodes = 0, after = 0;
  CU("cuStreamBeginCapture_v2", first);
  CU("cuEventRecord", event, first), CU("cuStreamWaitEvent", second, event);
  LAUNCH(storer, first, scratch, 1);
  LAUNCH(relayer, is_bug ? second : first, scratch, out);
  CU("cuEventRecord", event, second), CU("cuStreamWaitEvent", first, event);
  CU("cuStreamEndCapture", first, (word)&graph);
  CU("cuGraphGetNodes", graph, 0, (word)&nodes);
  CU("cuGraphInstantiateWithFlags", (word)&executable, graph);
  CU("cuGraphGetNodes", graph, 0, (word)&after);
  CU("cuGraphLaunch", executable, first);
  SYNC(first);
  return nodes == after;
}

static void *request(void *number) {
  word stream = new_stream();
  usleep(300 * 1000 * ((word)number - 1));
  pthread_mutex_lock(&scratch_lock);
  LAUNCH(storer, stream, scratch, (word)number);
  LAUNCH(relayer, stream, scratch, out + 4 * ((word)number - 1));
  if (is_bug) pthread_mutex_unlock(&scratch_lock);
  SYNC(stream);
  if (!is_bug) pthread_mutex_unlock(&scratch_lock);
  return NULL;
}

static word stored;
static sem_t is_queued;

static void *consume(void *unused) {
  word stream = new_stream();
  sem_wait(&is_queued);
  usleep(300 * 1000);
  CU("cuStreamWaitEvent", stream, stored);
  LAUNCH(relayer, stream, scratch, out);
  SYNC(stream);
  return NULL;
}

// In the defect, the consumer is told of the event before it is recorded.
static void hand_over_event(void) {
  word stream = new_stream();
  pthread_t consumer;
  stored = new_event();
  sem_init(&is_queued, 0, 0);
  pthread_create(&consumer, NULL, consume, NULL);
  LAUNCH(storer, stream, scratch, 1);
  if (is_bug) sem_post(&is_queued);
  CU("cuEventRecord", stored, stream);
  if (!is_bug) sem_post(&is_queued);
  pthread_join(consumer, NULL);
}

int main(int count, char **arguments) {
  is_bug = strcmp(arguments[2], "bug") == 0;
  storer = mock_kernel("store", 2, NULL, store), relayer = mock_kernel("relay", 2, NULL, relay);
  scratch = device_memory(64), out = device_memory(64);
  if (strcmp(arguments[1], "graph") == 0) {
    if (!replay_graph()) puts("the graph has changed");
  } else if (strcmp(arguments[1], "event") == 0) {
    hand_over_event();
  } else {
    pthread_t threads[2];
    for (word index = 0; index < 2; index++) pthread_create(&threads[index], NULL, request, (void *)(index + 1));
    for (word index = 0; index < 2; index++) pthread_join(threads[index], NULL);
  }
  int result;
  CU("cudaMemcpy/cuMemcpyDtoH_v2", (word)&result, out, sizeof result);
  puts(result == 1 ? "result: ok" : "result: wrong");
}
