// Uses NVTX through NVIDIA's own headers, partly before CUDA would start.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static nvtxEventAttributes_t event(int type, const void* message) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = type,
                                 .message.ascii = message};
}

static pthread_barrier_t is_named;

static void* end_elsewhere(void* range) {
  pthread_barrier_wait(&is_named);
  assert(nvtxRangePop() < 0);
  nvtxRangeEnd(*(nvtxRangeId_t*)range);
  return NULL;
}

int main(void) {
  assert(nvtxRangePushA("run") == 0);
  assert(nvtxRangePushW(L"größe") == 1);
  nvtxMarkA("early");
  assert(nvtxRangePop() == 1);
  nvtxRangeId_t loading = nvtxRangeStartA("loading");
  nvtxRangeEnd(nvtxRangeStartW(L"brief"));

  ((int (*)(void))dlsym(dlopen(getenv("RECORDER"), RTLD_NOW), "InitializeInjection"))();

  nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
  nvtxEventAttributes_t step = event(NVTX_MESSAGE_TYPE_REGISTERED, nvtxDomainRegisterStringW(domain, L"step"));
  nvtxEventAttributes_t ascii = event(NVTX_MESSAGE_TYPE_ASCII, "ascii");
  nvtxEventAttributes_t wide = event(NVTX_MESSAGE_TYPE_UNICODE, L"wide");
  assert(nvtxDomainRangePushEx(domain, &step) == 0);
  nvtxEventAttributes_t rich = ascii;
  rich.category = 4;
  rich.colorType = NVTX_COLOR_ARGB, rich.color = 0xff00b976;
  rich.payloadType = NVTX_PAYLOAD_TYPE_INT32, rich.payload.iValue = -5;
  assert(nvtxRangePushEx(&rich) == 1);
  nvtxDomainMarkEx(domain, &wide);
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &ascii));

  pthread_t thread;
  pthread_barrier_init(&is_named, NULL, 2);
  pthread_create(&thread, NULL, end_elsewhere, &loading);
  nvtxNameOsThreadW((uint32_t)thread, L"loader");
  pthread_barrier_wait(&is_named);
  pthread_join(thread, NULL);
  nvtxNameOsThreadA(gettid(), "trainer");

  assert(nvtxDomainRangePop(domain) == 0);
  assert(nvtxDomainRangePop(domain) < 0);
  assert(nvtxRangePop() == 1);
  nvtxMarkA(NULL);
  nvtxMarkEx(NULL);
  nvtxRangeEnd(12345);
  assert(nvtxRangePop() == 0);
  assert(nvtxRangePop() < 0);
}
