// A bf16 product of square matrices. From sm_90 on, cuBLAS moves them through tensor maps.
#pragma once
#include <cublas_v2.h>
#include <cuda_bf16.h>

#include "../programs/common.h"
constexpr int SIDE = 2048, CELLS = SIDE * SIDE;

__global__ void fill_ones(__nv_bfloat16* matrix) { matrix[element()] = __float2bfloat16(1); }
__global__ void to_ints(const __nv_bfloat16* matrix, int* out) { out[element()] = __bfloat162float(matrix[element()]); }

inline void clear(__nv_bfloat16* matrix) {
  CK(cudaMemset(matrix, 0, CELLS * sizeof *matrix));
  CK(cudaDeviceSynchronize());
}

struct Gemm {
  cudaStream_t stream = new_stream();
  cublasHandle_t handle;
  __nv_bfloat16 *a, *b, *c;

  Gemm() {
    CK(cublasCreate(&handle));
    CK(cublasSetStream(handle, stream));
    for (__nv_bfloat16** matrix : {&a, &b, &c}) {
      CK(cudaMalloc(matrix, CELLS * sizeof(__nv_bfloat16)));
      fill_ones<<<CELLS / 256, 256, 0, stream>>>(*matrix);
    }
    preload(to_ints);
    enqueue();
    CK(cudaDeviceSynchronize());
  }

  void enqueue() const {
    const float one = 1, zero = 0;
    CK(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, a, CUDA_R_16BF, SIDE, b, CUDA_R_16BF,
                    SIDE, &zero, c, CUDA_R_16BF, SIDE, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }
};
