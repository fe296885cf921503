// Square images of integers in CUDA arrays, and kernels that reach them through objects.
#pragma once
#include "pipeline.h"
constexpr int SIDE = 64;
static_assert(SIDE * SIDE == N);

__global__ void paint(cudaSurfaceObject_t image, int first_row, int value) {
  surf2Dwrite(value, image, threadIdx.x * sizeof(int), first_row + blockIdx.x);
}

__global__ void sample(size_t factor, cudaTextureObject_t image, int* out) {
  out[element()] = factor * tex2D<int>(image, threadIdx.x, blockIdx.x);
}

inline cudaTextureObject_t texture_of(const cudaResourceDesc& resource) {
  const cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  CK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

struct Image {
  cudaArray_t array;
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;

  Image() {
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    CK(cudaMallocArray(&array, &format, SIDE, SIDE, cudaArraySurfaceLoadStore));
    const cudaResourceDesc resource = {cudaResourceTypeArray, {array}};
    texture = texture_of(resource);
    CK(cudaCreateSurfaceObject(&surface, &resource));
  }

  void upload(const int* rows, int first, int count, cudaStream_t stream) const {
    constexpr size_t row = SIDE * sizeof(int);
    CK(cudaMemcpy2DToArrayAsync(array, 0, first, rows, row, row, count, cudaMemcpyDefault, stream));
  }
};
