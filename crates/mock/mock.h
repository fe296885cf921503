// What a guest in C can ask of the mock. src/guest.rs describes each function.
#pragma once
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

typedef uint64_t word;
typedef void KernelBody(const word *arguments);
enum { READ, WRITE, ATOMIC, STRONG_WRITE = 4, SYSTEM_SCOPE = 8 };

int mock_call(const char *names, void *parameters);
void mock_fail_next(int status);
word mock_kernel(const char *name, size_t count, const size_t *sizes, KernelBody *body);
int mock_launch(word kernel, word stream, const void *arguments);
void mock_hold(word stream);
void mock_release(word stream);
void mock_finish(void);
void mock_access(word address, void *bytes, size_t count, unsigned mode);
void mock_drop_spans(void);

// CU("cuMemcpyAsync", (word)to, (word)from, bytes, stream). Two 32-bit neighbours share a word.
#define CU(names, ...) mock_call(names, (word[16]){__VA_ARGS__})
#define PAIR(first, second) ((uint32_t)(first) | (word)(second) << 32)
#define LAUNCH(kernel, stream, ...) mock_launch(kernel, stream, (word[16]){__VA_ARGS__})

static inline word device_memory(size_t bytes) {
  word address;
  CU("cudaMalloc/cuMemAlloc_v2", (word)&address, bytes);
  return address;
}

static inline void *pinned_memory(size_t bytes) {
  void *address;
  CU("cudaMallocHost/cuMemHostAlloc", (word)&address, bytes);
  return address;
}

static inline word new_stream(void) {
  word stream;
  CU("cudaStreamCreateWithFlags/cuStreamCreate", (word)&stream, 1);
  return stream;
}

static inline word new_event(void) {
  word event;
  CU("cudaEventCreate/cuEventCreate", (word)&event);
  return event;
}

// Macros, so that a call's site is the guest's own line.
#define COPY(to, from, bytes, stream) CU("cudaMemcpyAsync/cuMemcpyAsync", (word)(to), (word)(from), bytes, stream)
#define SYNC(stream) CU("cudaStreamSynchronize/cuStreamSynchronize", stream)
