// case: clean_ipc_flags
// expect: clean
// flags: -lcuda
// why: Two processes order their work on a shared buffer without the host: by a value that one stream writes and the other waits for, and then by a flag that kernels set and poll.
#include <cuda.h>

#include "two_processes.h"

__global__ void raise_flag(volatile int* flag) { *flag = 1; }
__global__ void await_flag(volatile int* flag) { while (!*flag) {} }

int main() {
  auto exporter = [](Peer importer) {
    int* shared = device_ints(2 * N + 2);
    const cudaStream_t stream = new_stream();
    preload(raise_flag);
    importer.share(shared);
    importer.receive<bool>();
    produce<<<N / 256, 256, 0, stream>>>(shared);
    CK(cuStreamWriteValue32(stream, (CUdeviceptr)(shared + 2 * N), 1, 0));
    produce<<<N / 256, 256, 0, stream>>>(shared + N);
    raise_flag<<<1, 1, 0, stream>>>(shared + 2 * N + 1);
    importer.receive<bool>();
    CK(cudaDeviceSynchronize());
  };
  return run_both(exporter, [](Peer exporter) {
    int *shared = exporter.open(), *out = device_ints(2 * N);
    const cudaStream_t stream = new_stream();
    preload(await_flag, consume);
    CK(cuStreamWaitValue32(stream, (CUdeviceptr)(shared + 2 * N), 1, CU_STREAM_WAIT_VALUE_GEQ));
    consume<<<N / 256, 256, 0, stream>>>(shared, out);
    await_flag<<<1, 1, 0, stream>>>(shared + 2 * N + 1);
    consume<<<N / 256, 256, 0, stream>>>(shared + N, out + N);
    exporter.send(true);
    const bool ok = device_holds(out, 2 * N, 42);
    exporter.send(true);
    return ok;
  });
}
