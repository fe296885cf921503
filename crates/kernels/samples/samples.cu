// The samples' kernels. Their names stay mangled, since `const` is read from them.
// After a change, run ./build.sh.

__device__ static int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void produce(int* left, int* right) {
  left[element()] = 1;
  right[element()] = 2;
}

__global__ void scale(int* values, int factor) { values[element()] *= factor; }

__global__ void combine(const int* left, const int* right, int* out) {
  out[element()] = left[element()] + right[element()];
}

__global__ void twice(const int* in, int* out) { out[element()] = 2 * in[element()]; }

__global__ void slow_twice(const int* in, int* out, long long cycles) {
  const long long start = clock64();
  while (blockIdx.x == 0 && clock64() - start < cycles) {}
  out[element()] = 2 * in[element()];
}
