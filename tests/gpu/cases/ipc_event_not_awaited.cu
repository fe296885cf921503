// case: ipc_event_not_awaited
// expect: race
// record: finds it
// why: The exporter sends an event along with its buffer, and the importer does not wait for it.
#include "two_processes.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  auto exporter = [](Peer importer) {
    int* mid = device_ints(N);
    const cudaStream_t stream = new_stream();
    cudaEvent_t filled;
    cudaIpcEventHandle_t handle;
    CK(cudaEventCreateWithFlags(&filled, cudaEventInterprocess | cudaEventDisableTiming));
    CK(cudaIpcGetEventHandle(&handle, filled));
    importer.share(mid);
    importer.receive<bool>();
    delay<<<1, 1, 0, stream>>>(100);
    produce<<<N / 256, 256, 0, stream>>>(mid);
    CK(cudaEventRecord(filled, stream));
    importer.send(handle);
    importer.receive<bool>();
  };
  return run_both(exporter, [=](Peer exporter) {
    int *mid = exporter.open(), *out = device_ints(N);
    const cudaStream_t stream = new_stream();
    cudaEvent_t filled;
    exporter.send(true);
    CK(cudaIpcOpenEventHandle(&filled, exporter.receive<cudaIpcEventHandle_t>()));
    if (!bug) CK(cudaStreamWaitEvent(stream, filled));
    consume<<<N / 256, 256, 0, stream>>>(mid, out);
    const bool ok = device_holds(out, N, 42);
    CK(cudaIpcCloseMemHandle(mid));
    exporter.send(true);
    return ok;
  });
}
