// case: vmm_unmap_of_several
// expect: lifetime
// record: finds it
// flags: -lcuda
// why: One unmap takes away two mappings, made before a reset of the device, while a kernel may still use the second.
#include "pipeline.h"
#include <cuda.h>

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  CK(cudaFree(nullptr));
  const CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
  const CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t bytes;
  CUdeviceptr first;
  CK(cuMemGetAllocationGranularity(&bytes, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CK(cuMemAddressReserve(&first, 2 * bytes, 0, 0, 0));
  for (CUdeviceptr address : {first, first + bytes}) {
    CUmemGenericAllocationHandle pages;
    CK(cuMemCreate(&pages, bytes, &kind, 0));
    CK(cuMemMap(address, bytes, 0, pages, 0));
  }
  CK(cudaDeviceReset());

  const cudaStream_t stream = new_stream();
  CK(cuMemSetAccess(first, 2 * bytes, &access, 1));
  int *mid = (int*)(first + bytes), *out = device_ints(N);
  produce<<<N / 256, 256, 0, stream>>>(mid);
  consume<<<N / 256, 256, 0, stream>>>(mid, out);
  sleep_ms(500);
  if (!bug) CK(cudaStreamSynchronize(stream));
  CK(cuMemUnmap(first, 2 * bytes));
  say_result(device_holds(out, N, 42));
}
