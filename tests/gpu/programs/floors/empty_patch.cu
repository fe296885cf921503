#include <sanitizer_patching.h>

extern "C" __device__ __noinline__ SanitizerPatchResult nothing(void*, uint64_t) { return SANITIZER_PATCH_SUCCESS; }
