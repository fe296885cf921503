// case: ipc_semaphore_before_sync
// expect: race
// check: warning
// why: A semaphore in shared memory tells the importer of a buffer whose kernel is only queued. The importer happens to be slow.
#include <semaphore.h>
#include <sys/mman.h>

#include "two_processes.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  auto* filled = (sem_t*)mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CK(sem_init(filled, 1, 0));
  auto exporter = [=](Peer importer) {
    int* mid = device_ints(N);
    importer.share(mid);
    importer.receive<bool>();
    produce<<<N / 256, 256>>>(mid);
    if (!bug) CK(cudaDeviceSynchronize());
    CK(sem_post(filled));
    if (bug) CK(cudaDeviceSynchronize());
  };
  return run_both(exporter, [=](Peer exporter) {
    int *mid = exporter.open(), *out = device_ints(N);
    exporter.send(true);
    CK(sem_wait(filled));
    sleep_ms(500);
    consume<<<N / 256, 256>>>(mid, out);
    return device_holds(out, N, 42);
  });
}
