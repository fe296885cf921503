// case: ipc_pool_read_early
// expect: race
// why: A pointer from a shareable pool is sent while the kernel that fills it is only queued.
#include "two_processes.h"
constexpr auto DESCRIPTOR = cudaMemHandleTypePosixFileDescriptor;

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  auto exporter = [=](Peer importer) {
    const cudaMemPoolProps properties{cudaMemAllocationTypePinned, DESCRIPTOR, {cudaMemLocationTypeDevice, 0}};
    const cudaStream_t stream = new_stream();
    cudaMemPool_t pool;
    cudaMemPoolPtrExportData data{};
    int descriptor, *mid;
    CK(cudaMemPoolCreate(&pool, &properties));
    CK(cudaMemPoolExportToShareableHandle(&descriptor, pool, DESCRIPTOR, 0));
    importer.pass(descriptor);
    CK(cudaMallocFromPoolAsync(&mid, N * sizeof(int), pool, stream));
    CK(cudaStreamSynchronize(stream));
    CK(cudaMemPoolExportPointer(&data, mid));
    produce<<<N / 256, 256, 0, stream>>>(mid);
    if (!bug) CK(cudaStreamSynchronize(stream));
    importer.send(data);
    importer.receive<bool>();
    CK(cudaFreeAsync(mid, stream));
    CK(cudaStreamSynchronize(stream));
  };
  return run_both(exporter, [](Peer exporter) {
    cudaMemPool_t pool;
    int *mid, *out = device_ints(N);
    CK(cudaMemPoolImportFromShareableHandle(&pool, (void*)(long)exporter.pass(-1), DESCRIPTOR, 0));
    auto data = exporter.receive<cudaMemPoolPtrExportData>();
    CK(cudaMemPoolImportPointer((void**)&mid, pool, &data));
    consume<<<N / 256, 256>>>(mid, out);
    const bool ok = device_holds(out, N, 42);
    CK(cudaFree(mid));
    exporter.send(true);
    return ok;
  });
}
