// The least that measuring accesses can cost: the Sanitizer API splices FLOOR_PATCH, which does nothing, into each.
// flags: -shared -Xcompiler=-fPIC -cudart none -I$TOOLKIT/compute-sanitizer/include -L$TOOLKIT/compute-sanitizer -lsanitizer-public -Xlinker=-rpath,$TOOLKIT/compute-sanitizer
#include <sanitizer.h>

#include <utility>

#include "../../cases/check.h"

static void on_module(void*, Sanitizer_CallbackDomain, Sanitizer_CallbackId, const void* data) {
  const auto& loaded = *(const Sanitizer_ResourceModuleData*)data;
  static bool has_patch = false;
  if (!std::exchange(has_patch, true)) CK(sanitizerAddPatchesFromFile(getenv("FLOOR_PATCH"), loaded.context));
  for (const auto access : {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, SANITIZER_INSTRUCTION_MEMCPY_ASYNC}) {
    CK(sanitizerPatchInstructions(access, loaded.module, "nothing"));
  }
  CK(sanitizerPatchModule(loaded.module));
}

extern "C" int InitializeInjection() {
  Sanitizer_SubscriberHandle subscriber;
  CK(sanitizerSubscribe(&subscriber, on_module, nullptr));
  CK(sanitizerEnableCallback(1, subscriber, SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED));
  return 1;
}
