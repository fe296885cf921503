// case: green_null_stream
// expect: race
// flags: -lcuda
// why: With a green context current, the null stream is that context's own, so a sync of it does not cover the primary's.
#include <cuda.h>

#include "pipeline.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *mid = device_ints(N), *out = device_ints(N);
  CUcontext primary, as_context;
  CUdevResource multiprocessors;
  CUdevResourceDesc share;
  CUgreenCtx green;
  CK(cuCtxGetCurrent(&primary));
  CK(cuDeviceGetDevResource(0, &multiprocessors, CU_DEV_RESOURCE_TYPE_SM));
  CK(cuDevResourceGenerateDesc(&share, &multiprocessors, 1));
  CK(cuGreenCtxCreate(&green, share, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CK(cuCtxFromGreenCtx(&as_context, green));
  const cudaStream_t side = new_stream();

  CK(cuCtxSetCurrent(bug ? primary : as_context));
  produce<<<N / 256, 256>>>(mid);
  CK(cuCtxSetCurrent(as_context));
  CK(cudaStreamSynchronize(nullptr));
  CK(cuCtxSetCurrent(primary));
  consume<<<N / 256, 256, 0, side>>>(mid, out);
  say_result(device_holds(out, N, 42));
}
