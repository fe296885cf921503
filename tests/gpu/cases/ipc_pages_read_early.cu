// case: ipc_pages_read_early
// expect: race
// flags: -lcuda
// why: Of two allocations that are shared by descriptor, the second is read before it is filled. The exporter may unmap both while the importer still has them.
#include <cuda.h>

#include "two_processes.h"
constexpr size_t BYTES = 2 << 20;
constexpr auto DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr CUmemLocation HERE{CU_MEM_LOCATION_TYPE_DEVICE, 0};

int* map(CUmemGenericAllocationHandle pages) {
  const CUmemAccessDesc access{HERE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr address;
  CK(cuMemAddressReserve(&address, BYTES, 0, 0, 0));
  CK(cuMemMap(address, BYTES, 0, pages, 0));
  CK(cuMemSetAccess(address, BYTES, &access, 1));
  CK(cuMemRelease(pages));
  return (int*)address;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  auto exporter = [=](Peer importer) {
    const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, DESCRIPTOR, HERE};
    int* mid[2];
    for (int*& buffer : mid) {
      CUmemGenericAllocationHandle pages;
      int descriptor;
      CK(cuMemCreate(&pages, BYTES, &properties, 0));
      CK(cuMemExportToShareableHandle(&descriptor, pages, DESCRIPTOR, 0));
      close(importer.pass(descriptor));
      buffer = map(pages);
    }
    produce<<<N / 256, 256>>>(mid[1]);
    if (!bug) CK(cudaDeviceSynchronize());
    produce<<<N / 256, 256>>>(mid[0]);
    importer.send(true);
    importer.receive<bool>();
    CK(cudaDeviceSynchronize());
    for (int* buffer : mid) CK(cuMemUnmap((CUdeviceptr)buffer, BYTES));
    importer.send(true);
  };
  return run_both(exporter, [](Peer exporter) {
    int *mid[2], *out = device_ints(2 * N);
    for (int*& buffer : mid) {
      CUmemGenericAllocationHandle pages;
      CK(cuMemImportFromShareableHandle(&pages, (void*)(long)exporter.pass(-1), DESCRIPTOR));
      buffer = map(pages);
    }
    exporter.receive<bool>();
    consume<<<N / 256, 256>>>(mid[1], out);
    exporter.send(true);
    exporter.receive<bool>();
    consume<<<N / 256, 256>>>(mid[0], out + N);
    return device_holds(out, 2 * N, 42);
  });
}
