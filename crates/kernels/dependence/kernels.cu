// Kernels whose names say what `check --fast` must make of their machine code:
//
//   fixed_     the arguments decide the footprint. They never depend on `scale`, and always on `n`.
//   elected_   so they do, if one block is the last to finish
//   varies_    loaded data, or something else that no argument shows, has a say
#include <assert.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in, int* index, int n, float scale)
#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define GUARD if (I >= n) return

KERNEL(fixed_scale) { GUARD; out[I] = scale * in[I]; }
KERNEL(fixed_grid_stride) { for (size_t i = I; i < n; i += blockDim.x * gridDim.x) out[i] += scale * in[i]; }
KERNEL(fixed_relu) { GUARD; out[I] = in[I] > scale ? in[I] : 0; }
KERNEL(fixed_division) { out[I % n] = in[(long)I * I / n] / scale + sqrtf(in[I]); }
KERNEL(fixed_doubles) { ((double*)out)[int(I * 0.5 / n)] = exp(((const double*)in)[I]) / scale; }
KERNEL(fixed_halves) { GUARD; ((half2*)out)[I] = ((const half2*)in)[I] * __float2half2_rn(scale); }
KERNEL(fixed_vectors) { GUARD; float4 v = ((const float4*)in)[I]; ((float4*)out)[I] = {v.w * scale, v.z, v.y, v.x}; }
KERNEL(fixed_assert) { GUARD; assert(in[I] >= 0); out[I] = in[I] * scale; }
KERNEL(fixed_stencil) {
  const int x = I, y = blockIdx.y;
  if (x > 0 && y > 0 && x < n - 1) out[y * n + x] = scale * (in[y * n + x - 1] + in[y * n + min(x + 1, n)] + in[abs(y - 1) * n + x]);
}
KERNEL(fixed_sum) {
  __shared__ float sums[32];
  float sum = I < n ? in[I] : 0;
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) atomicAdd(out, sums[threadIdx.x] * scale);
}
KERNEL(fixed_tiles) {
  __shared__ __align__(32) half tile[256];
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, scale);
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    __pipeline_memcpy_async(tile + threadIdx.x * 8, in + k * 128 + threadIdx.x * 4, 16);
    __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
    load_matrix_sync(a, tile, 16), load_matrix_sync(b, tile, 16), mma_sync(c, a, b, c);
  }
  store_matrix_sync(out, c, 16, mem_row_major);
}
KERNEL(fixed_switch) {
  switch (n) {
    case 0: out[I] = ((const char*)in)[I]; break;
    case 1: out[I] = ((const short*)in)[I]; break;
    case 2: out[I] = ((const long*)in)[I]; break;
    case 3: out[I] = ((const double*)in)[I]; break;
    case 4: out[I] = ((const half*)in)[I]; break;
    case 5: out[2 * I] = in[I] * scale; break;
    case 6: out[3 * I] = 1; break;
    case 7: out[I] = ((const bool*)in)[I]; break;
  }
}
// `index` is null in the test, and so never loaded from.
KERNEL(fixed_if_null) { GUARD; out[index ? *index : I] = scale; }

KERNEL(elected_last_block) {
  __shared__ bool is_last;
  __shared__ float part[32];
  if (I < n) part[threadIdx.x % 32] = in[I];
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = part[3], __threadfence(), is_last = atomicAdd(index, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last) out[gridDim.x + threadIdx.x] = out[threadIdx.x] * scale;
}

__device__ int variable[64];
__constant__ int constant;
__device__ __noinline__ int twice(int value) { return 2 * value; }

KERNEL(varies_gather) { out[I] = in[index[I]]; }
KERNEL(varies_histogram) { atomicAdd(out + int(in[I] * scale), 1); }
KERNEL(varies_count) { for (int i = I; i < *index; i += blockDim.x) out[i] = 0; }
KERNEL(varies_mask) { if (in[I] > 0) out[I] = 0; }
KERNEL(varies_early_exit) { if (index[0]) return; for (int i = 0; i < n; i++) out[i * n + I] = in[i]; }
KERNEL(varies_pointer_table) { ((float**)index)[blockIdx.x][threadIdx.x] = 0; }
KERNEL(varies_append) { out[atomicAdd(index, 1)] = 0; }
KERNEL(varies_first_few) { if (atomicAdd(index, 1) < n) out[I] = 0; }
KERNEL(varies_list) { int at = I; for (int i = 0; i < n; i++) at = index[at]; *out = at; }
KERNEL(varies_by_last_lane) { out[((const int4*)index)[I].w] = 0; }
KERNEL(varies_by_high_half) { out[((const long*)index)[I] >> 32] = 0; }
KERNEL(varies_by_double) { out[long(((const double*)in)[I] * 0.5 + 1)] = 0; }
KERNEL(varies_by_half) { out[__half2int_rz(((const half*)in)[I] * __float2half(scale))] = 0; }
KERNEL(varies_by_quotient) { out[(long)I * n / ((const long*)index)[0]] = 0; }
KERNEL(varies_by_call) { out[twice(I)] = 0, out[twice(index[I])] = 1; }
KERNEL(varies_by_shuffle) { out[__shfl_sync(~0u, I, index[I])] = 0; }
KERNEL(varies_by_vote) { out[__popc(__ballot_sync(~0u, in[I] > 0))] = 0; }
KERNEL(varies_by_barrier) { if (__syncthreads_or(in[I] > 0)) out[I] = 0; }
KERNEL(varies_by_loop) { int turns = 0; for (float x = in[I]; x > 1; x = sqrtf(x)) turns++; out[turns] = 0; }
KERNEL(varies_by_clock) { out[clock() % n] = 0; }
KERNEL(varies_by_variable) { out[I] = variable[I]; }
KERNEL(varies_by_constant) { out[I] = constant; }
KERNEL(varies_by_texture) { out[tex1Dfetch<int>((cudaTextureObject_t)index, I)] = 0; }
KERNEL(varies_by_shared) {
  __shared__ int slots[64];
  slots[threadIdx.x] = index[I];
  __syncthreads();
  out[slots[n]] = 0;
}
KERNEL(varies_by_shared_flag) {
  __shared__ bool is_set;
  if (threadIdx.x == 0) is_set = *index;
  __syncthreads();
  if (is_set) out[I] = 0;
}
KERNEL(varies_by_async_copy) {
  __shared__ int slots[64];
  __pipeline_memcpy_async(slots + threadIdx.x, index + I, 4);
  __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
  out[slots[n]] = 0;
}
KERNEL(varies_by_local_array) {
  int slots[32] = {};
  slots[n] = index[I];
  out[slots[threadIdx.x]] = 0;
}
