// case: clean_green_context
// expect: clean
// flags: -lcuda
// why: A sync of the primary context covers the work of a green one, whose allocations are the primary's.
#include "pipeline.h"
#include <cuda.h>

int main() {
  int* out = device_ints(N);
  CUcontext primary, as_context;
  CUdevResource multiprocessors;
  CUdevResourceDesc share;
  CUgreenCtx green;
  CK(cuCtxGetCurrent(&primary));
  CK(cuDeviceGetDevResource(0, &multiprocessors, CU_DEV_RESOURCE_TYPE_SM));
  CK(cuDevResourceGenerateDesc(&share, &multiprocessors, 1));
  CK(cuGreenCtxCreate(&green, share, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CK(cuCtxFromGreenCtx(&as_context, green));

  CK(cuCtxSetCurrent(as_context));
  int* mid = device_ints(N);
  const cudaStream_t inside = new_stream();
  produce<<<N / 256, 256, 0, inside>>>(mid);
  CK(cuCtxSetCurrent(primary));
  CK(cuCtxSynchronize());
  consume<<<N / 256, 256, 0, new_stream()>>>(mid, out);
  CK(cuCtxSynchronize());

  CK(cudaStreamDestroy(inside));
  CK(cuGreenCtxDestroy(green));
  consume<<<N / 256, 256>>>(mid, out);
  say_result(device_holds(out, N, 42));
}
