// The least that measuring accesses can cost: the Sanitizer API splices FLOOR_PATCH, which does nothing, into each.
#include <sanitizer.h>

#include <utility>

#include "floor.h"

static void on_resource(void*, Sanitizer_CallbackDomain, Sanitizer_CallbackId id, const void* data) {
  if (id != SANITIZER_CBID_RESOURCE_MODULE_LOADED) return;
  const auto& loaded = *(const Sanitizer_ResourceModuleData*)data;
  static bool has_patch = false;
  if (!std::exchange(has_patch, true)) {
    CK(sanitizerAddPatchesFromFile(getenv("FLOOR_PATCH"), loaded.context));
  }
  for (const auto access : {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, SANITIZER_INSTRUCTION_MEMCPY_ASYNC}) {
    CK(sanitizerPatchInstructions(access, loaded.module, "nothing"));
  }
  CK(sanitizerPatchModule(loaded.module));
}

extern "C" int InitializeInjection() {
  Sanitizer_SubscriberHandle subscriber;
  CK(sanitizerSubscribe(&subscriber, on_resource, nullptr));
  CK(sanitizerEnableDomain(1, subscriber, SANITIZER_CB_DOMAIN_RESOURCE));
  return announce();
}
