// The least that a recorder can cost: CUPTI times the device's work, and the records are thrown away.
// With FLOOR_CALLBACKS set, it also calls a function that does nothing around each call that is no query.
#include <cupti.h>

#include <atomic>
#include <cstring>
#include <regex>

#include "floor.h"

// As in `record`, buffers are cleared when they come back, which is off the thread that launches.
constexpr size_t BUFFER_BYTES = 512 << 10;
static std::atomic<uint8_t*> spare;

static void lend(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *bytes = BUFFER_BYTES, *most_records = 0;
  if (!(*buffer = spare.exchange(nullptr))) *buffer = (uint8_t*)calloc(BUFFER_BYTES, 1);
}

static void discard(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  memset(buffer, 0, used);
  free(spare.exchange(buffer));
}

static void subscribe() {
  const std::regex query("Get|Peek|IsCapturing|SetDevice|Occupancy|CallConfiguration|SetAttribute|Current|cuTensorMap");
  CUpti_SubscriberHandle subscriber;
  CK(cuptiSubscribe(&subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr));
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    const char* name;
    for (uint32_t id = 1; cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS; id++) {
      CK(cuptiEnableCallback(!std::regex_search(name, query), subscriber, domain, id));
    }
  }
}

extern "C" int InitializeInjection() {
  if (getenv("FLOOR_CALLBACKS")) subscribe();
  size_t size = 1;
  uint8_t is_zeroed = 1;
  CK(cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &is_zeroed));
  CK(cuptiActivityRegisterCallbacks(lend, discard));
  for (const auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET}) {
    CK(cuptiActivityEnable(kind));
  }
  return announce();
}
