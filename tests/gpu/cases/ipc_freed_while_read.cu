// case: ipc_freed_while_read
// expect: lifetime
// why: The exporter frees its buffer once the importer's kernel is queued. cudaFree waits only for the exporter's own work.
#include "two_processes.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  auto exporter = [](Peer importer) {
    int* mid = device_ints(N, 21);
    importer.share(mid);
    importer.receive<bool>();
    CK(cudaFree(mid));
    importer.send(true);
  };
  return run_both(exporter, [=](Peer exporter) {
    int *mid = exporter.open(), *out = device_ints(N);
    consume<<<N / 256, 256, 0, new_stream()>>>(mid, out);
    if (!bug) CK(cudaDeviceSynchronize());
    if (!bug) CK(cudaIpcCloseMemHandle(mid));
    exporter.send(true);
    exporter.receive<bool>();
    return device_holds(out, N, 42);
  });
}
