// The second stream copies `left` with nothing to say that `produce` has written it. The output is
// usually right, because the kernel is quick. An event after `produce` makes it always right.
#include "../common.h"
constexpr size_t N = 16 << 10, BYTES = N * sizeof(int);

__global__ void produce(int* left, int* right) {
  left[element()] = 1;
  right[element()] = 2;
}
__global__ void scale(int* values, int factor) { values[element()] *= factor; }
__global__ void combine(const int* left, const int* right, int* out) {
  out[element()] = left[element()] + right[element()];
}

int main(int argc, char** argv) {
  const bool fixed = argument(argc, argv) == "fixed";
  int *left, *right, *copy, *out;
  cudaStream_t first, second;
  cudaEvent_t produced, copied;
  preload(produce, scale, combine);
  CK(cudaMalloc(&left, BYTES));
  CK(cudaMalloc(&right, BYTES));
  CK(cudaMalloc(&copy, BYTES));
  CK(cudaMalloc(&out, BYTES));
  CK(cudaStreamCreate(&first));
  CK(cudaStreamCreate(&second));
  CK(cudaEventCreate(&produced));
  CK(cudaEventCreate(&copied));

  produce<<<N / 256, 256, 0, first>>>(left, right);
  if (fixed) {
    CK(cudaEventRecord(produced, first));
    CK(cudaStreamWaitEvent(second, produced));
  }
  CK(cudaMemcpyAsync(copy, left, BYTES, cudaMemcpyDeviceToDevice, second));
  CK(cudaEventRecord(copied, second));
  scale<<<N / 256, 256, 0, first>>>(right, 10);
  CK(cudaEventSynchronize(copied));
  combine<<<N / 256, 256, 0, first>>>(copy, right, out);

  std::vector<int> sums(N);
  CK(cudaMemcpy(sums.data(), out, BYTES, cudaMemcpyDeviceToHost));
  say_result(all_equal(sums.data(), N, 21));
}
