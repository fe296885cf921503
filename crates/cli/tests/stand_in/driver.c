// libcuda.so.1, with the runtime's calls in it too. It has one context and the legacy stream.
#include "stand_in.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

Subscriber *subscriber;
void (*on_kernel)(uint32_t, int);

static int context;
static atomic_uint last_correlation;
static atomic_bool is_stuck;

int cuInit(unsigned flags) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  if (!path) return 0;
  int (*initialize)(void) = (int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection");
  return !initialize();
}

static void initialize(void) { cuInit(0); }

static void notify(int domain, uint32_t id, const char *name, int is_exit, void *parameters, uint32_t correlation) {
  int result = 0;
  CallbackData data = {is_exit, name, parameters, &result, .context = &context, .correlation = correlation};
  if (subscriber) subscriber(NULL, domain, id, &data);
}

// A runtime call around a driver call, whose parameters the subscriber may change on entry.
#define CALL(runtime_name, driver_name, parameters, work)                      \
  uint32_t correlation = begin(__LINE__, runtime_name);                        \
  notify(DRIVER_API, __LINE__, driver_name, 0, parameters, correlation);       \
  work;                                                                        \
  notify(DRIVER_API, __LINE__, driver_name, 1, parameters, correlation);       \
  notify(RUNTIME_API, __LINE__, runtime_name, 1, NULL, correlation);           \
  return 0

static uint32_t begin(uint32_t id, const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize);
  uint32_t correlation = ++last_correlation;
  notify(RUNTIME_API, id, name, 0, NULL, correlation);
  return correlation;
}

int cudaMalloc(void **address, size_t bytes) {
  struct { void **address; size_t bytes; } p = {address, bytes};
  CALL("cudaMalloc", "cuMemAlloc_v2", &p, *address = malloc(bytes));
}

static void run_kernel(const Kernel *kernel, uint32_t correlation) {
  if (kernel->kind == ENDLESS) is_stuck = 1;
  if (on_kernel && kernel->kind != UNTIMED) on_kernel(correlation, kernel->kind == ENDLESS);
}

int cudaLaunchKernel(const Kernel *kernel, void **arguments) {
  struct {
    const Kernel *kernel;
    unsigned grid[3], block[3], shared_bytes;
    void *stream, **arguments, **extra;
  } p = {kernel, {1, 1, 1}, {32, 1, 1}, .arguments = arguments};
  CALL("cudaLaunchKernel", "cuLaunchKernel", &p, run_kernel(kernel, correlation));
}

typedef struct { void *stream; void (*function)(void *); void *data; } HostFunction;

static void *host_thread(void *host) {
  ((HostFunction *)host)->function(((HostFunction *)host)->data);
  return NULL;
}

static void run_host_function(HostFunction *host) {
  pthread_t thread;
  pthread_create(&thread, NULL, host_thread, host);
  pthread_join(thread, NULL);
}

int cudaLaunchHostFunc(void (*function)(void *), void *data) {
  HostFunction p = {NULL, function, data};
  CALL("cudaLaunchHostFunc", "cuLaunchHostFunc", &p, run_host_function(&p));
}

int cudaStreamSynchronize(void) {
  void *stream = NULL;
  CALL("cudaStreamSynchronize", "cuStreamSynchronize", &stream, while (is_stuck) pause());
}

int cudaProfilerStart(void) { CALL("cudaProfilerStart", "cuProfilerStart", NULL, ); }
int cudaProfilerStop(void) { CALL("cudaProfilerStop", "cuProfilerStop", NULL, ); }

// What the recorder asks.
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGetName(char *name, int bytes, int device) { return snprintf(name, bytes, "Stand-in"), 0; }
int cuCtxPushCurrent_v2(void *pushed) { return 0; }
int cuCtxPopCurrent_v2(void **popped) { return *popped = &context, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuStreamGetFlags(void *stream, unsigned *flags) { return *flags = 0, 0; }
int cuStreamGetPriority(void *stream, int *priority) { return *priority = 0, 0; }
int cuStreamGetId(void *stream, uint64_t *id) { return *id = 7, 0; }
int cuFuncGetName(const char **name, const Kernel *kernel) { return *name = kernel->name, 0; }

int cuFuncGetParamInfo(const Kernel *kernel, size_t index, size_t *offset, size_t *bytes) {
  *offset = index * sizeof(void *);
  *bytes = index ? sizeof(int) : sizeof(void *);
  return index >= 2;
}
