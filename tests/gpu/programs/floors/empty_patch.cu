// flags: --fatbin --compile-as-tools-patch -I$TOOLKIT/compute-sanitizer/include
#include <sanitizer_patching.h>

extern "C" __device__ __noinline__ SanitizerPatchResult nothing() { return SANITIZER_PATCH_SUCCESS; }
