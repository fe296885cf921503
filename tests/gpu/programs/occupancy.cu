// Kernels that each meet another of a multiprocessor's limits. It prints how many blocks of each the driver says fit.
#include "common.h"

__global__ void roomy(int* data) { data[element()] += 1; }
__global__ void tiny_blocks(int* data) { data[element()] += 2; }
__global__ void odd_blocks(int* data) { data[element()] += 3; }

__global__ void many_registers(int* data) {
  int held[96];
#pragma unroll
  for (int i = 0; i < 96; i++) held[i] = ((volatile int*)data)[element() + i];
#pragma unroll
  for (int i = 0; i < 96; i++) ((volatile int*)data)[(1 << 20) + element()] = held[95 - i] * held[i];
}

__global__ void static_tile(int* data) {
  __shared__ int tile[11000];
  tile[threadIdx.x] = data[element()];
  __syncthreads();
  data[element()] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void dynamic_tile(int* data) {
  extern __shared__ int rows[];
  rows[threadIdx.x] = data[element()];
  __syncthreads();
  data[element()] = rows[blockDim.x - 1 - threadIdx.x];
}

__global__ void few_blocks(int* data) { spin_ms(2); }

void launch(bool is_first, const char* name, void (*kernel)(int*), int blocks, int threads, int shared, int* data) {
  if (is_first) {
    int fitting;
    CK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fitting, kernel, threads, shared));
    printf("fits: %s %d\n", name, fitting);
  }
  kernel<<<blocks, threads, shared>>>(data);
}

int main() {
  int* data = device_ints(1 << 22);
  for (int step = 0; step < 20; step++) {
#define LAUNCH(kernel, blocks, threads, shared) launch(step == 0, #kernel, kernel, blocks, threads, shared, data)
    LAUNCH(roomy, 2048, 256, 0);
    LAUNCH(tiny_blocks, 2048, 32, 0);
    LAUNCH(odd_blocks, 1024, 769, 0);
    LAUNCH(many_registers, 2048, 96, 0);
    LAUNCH(static_tile, 2048, 128, 0);
    LAUNCH(dynamic_tile, 2048, 64, 18500);
    LAUNCH(few_blocks, 4, 256, 0);
    CK(cudaDeviceSynchronize());
  }
  say_result(true);
}
