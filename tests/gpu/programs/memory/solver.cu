// A loop with a leak and a peak, on cudaMalloc or, with `async`, on cudaMallocAsync. It ends by asking for too much.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>

__global__ void touch(char* bytes) { bytes[threadIdx.x] = 1; }

int main(int, char** argv) {
  bool is_async = !strcmp(argv[1], "async");
  size_t mib = 1 << 20;
  char *field, *scratch, *result;
  cudaMalloc(&field, 32 * mib);
  for (int step = 0; step < 24; step++) {
    touch<<<1, 32>>>(field);
    is_async ? cudaMallocAsync(&scratch, 256 * mib, 0) : cudaMalloc(&scratch, 256 * mib);  // the peak
    touch<<<1, 32>>>(scratch);
    is_async ? cudaFreeAsync(scratch, 0) : cudaFree(scratch);
    is_async ? cudaMallocAsync(&result, 4 * mib, 0) : cudaMalloc(&result, 4 * mib);  // the leak
    touch<<<1, 32>>>(result);
    cudaDeviceSynchronize();
  }
  cudaError_t status = cudaMalloc(&scratch, mib * mib);  // too much
  puts(status == cudaErrorMemoryAllocation ? "result: ok" : "result: wrong");
}
