// libcupti.so.13. Like the real one, it withholds a buffer that holds an unfinished record.
#include "stand_in.h"
#include <pthread.h>

enum { MAX_LIMIT_REACHED = 12, MULTIPLE_SUBSCRIBERS = 39, CONCURRENT_KERNEL = 10, FORCED = 1, MAX_BUFFERS = 32 };

// CUpti_ActivityKernel9.
typedef struct {
  uint32_t kind, unread[3];
  uint64_t start, end;
  uint32_t more_unread[15], correlation;
  uint64_t rest[13];
} Activity;

typedef struct {
  Activity *records;
  size_t bytes, count;
  int has_unfinished;
} Buffer;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Buffer buffers[MAX_BUFFERS];
static size_t buffer_count, dropped;
static uint64_t (*timestamp)(void);
static void (*request)(Activity **records, size_t *bytes, size_t *max_records);
static void (*complete)(void *context, uint32_t stream, Activity *records, size_t bytes, size_t used);

static void hand_over(int is_forced) {
  size_t kept = 0;
  for (Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
    if (buffer->has_unfinished && !is_forced) buffers[kept++] = *buffer;
    else complete(NULL, 0, buffer->records, buffer->bytes, buffer->count * sizeof(Activity));
  }
  buffer_count = kept;
}

static Buffer *buffer_with_room(void) {
  Buffer *last = buffer_count ? &buffers[buffer_count - 1] : NULL;
  if (last && (last->count + 1) * sizeof(Activity) <= last->bytes) return last;
  if (buffer_count == MAX_BUFFERS) hand_over(0);
  Buffer fresh = {0};
  size_t max_records;
  if (buffer_count < MAX_BUFFERS) request(&fresh.records, &fresh.bytes, &max_records);
  if (!fresh.records) return NULL;
  buffers[buffer_count] = fresh;
  return &buffers[buffer_count++];
}

static void add_kernel(uint32_t correlation, int is_endless) {
  pthread_mutex_lock(&mutex);
  Buffer *buffer = buffer_with_room();
  if (buffer) {
    Activity *record = &buffer->records[buffer->count++];
    record->correlation = correlation;
    record->start = is_endless ? 0 : timestamp();
    record->end = is_endless ? 0 : record->start + 1;
    __atomic_store_n(&record->kind, CONCURRENT_KERNEL, __ATOMIC_RELEASE);
    buffer->has_unfinished |= is_endless;
  } else {
    dropped++;
  }
  pthread_mutex_unlock(&mutex);
}

int cuptiActivityFlushAll(uint32_t flags) {
  pthread_mutex_lock(&mutex);
  hand_over(flags & FORCED);
  return pthread_mutex_unlock(&mutex);
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
  pthread_mutex_lock(&mutex);
  *count = dropped;
  dropped = 0;
  return pthread_mutex_unlock(&mutex);
}

int cuptiActivityGetNextRecord(Activity *records, size_t used, Activity **record) {
  Activity *next = *record ? *record + 1 : records;
  if ((next + 1 - records) * sizeof(Activity) > used) return MAX_LIMIT_REACHED;
  return *record = next, 0;
}

int cuptiSubscribe(void **handle, Subscriber *callback, void *user_data) {
  return subscriber ? MULTIPLE_SUBSCRIBERS : (subscriber = callback, 0);
}

int cuptiActivityRegisterCallbacks(__typeof__(request) on_request, __typeof__(complete) on_complete) {
  return request = on_request, complete = on_complete, 0;
}

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) { return timestamp = clock, 0; }
int cuptiActivityEnable(int kind) { return on_kernel = add_kernel, 0; }
int cuptiEnableDomain(uint32_t enable, void *handle, int domain) { return 0; }
int cuptiEnableCallback(uint32_t enable, void *handle, int domain, uint32_t id) { return 0; }
int cuptiGetVersion(uint32_t *version) { return *version = 130000, 0; }
