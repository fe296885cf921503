// A stand-in for the CUDA runtime, the driver and CUPTI: just enough to be recorded without a GPU.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

// Every kernel takes a pointer and an int, and ends at once unless it is endless.
typedef struct {
  const char *name;
  enum { TIMED, ENDLESS, UNTIMED } kind;
} Kernel;

int cudaMalloc(void **address, size_t bytes);
int cudaLaunchKernel(const Kernel *kernel, void **arguments);
int cudaLaunchHostFunc(void (*function)(void *), void *data);
int cudaStreamSynchronize(void);
int cudaProfilerStart(void);
int cudaProfilerStop(void);

enum { DRIVER_API = 1, RUNTIME_API = 2 };

// CUpti_CallbackData.
typedef struct {
  int is_exit;
  const char *name;
  void *parameters;
  int *result;
  const char *symbol;
  void *context;
  uint32_t context_id;
  uint64_t *correlation_data;
  uint32_t correlation;
} CallbackData;

typedef void Subscriber(void *user_data, int domain, uint32_t id, const CallbackData *data);

// How CUPTI hooks into the driver.
extern Subscriber *subscriber;
extern void (*on_kernel)(uint32_t correlation, int is_endless);
