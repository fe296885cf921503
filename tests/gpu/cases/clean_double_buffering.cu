// case: clean_double_buffering
// expect: clean
// why: A pipeline over registered memory, pool allocations, a dependent launch and Thrust, in which events guard every reuse.
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include "../programs/common.h"
constexpr int N = 5000, STEPS = 8;

__global__ void twice(int* data) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  if (element() < N) data[element()] *= 2;
}

static void launch_dependent(int* data, cudaStream_t stream) {
  cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {dim3(N / 256 + 1), dim3(256), 0, stream, &attribute, 1};
  CK(cudaLaunchKernelEx(&config, twice, data));
}

int main() {
  std::vector<int> staging(2 * N), results(STEPS * N);
  for (auto* host : {&staging, &results}) CK(cudaHostRegister(host->data(), host->size() * sizeof(int), 0));
  const cudaStream_t copier = new_stream(), workers[] = {new_stream(), new_stream()};
  cudaEvent_t uploaded[2];
  for (cudaEvent_t& event : uploaded) CK(cudaEventCreate(&event));

  for (int step = 0; step < STEPS; step++) {
    const int side = step % 2;
    int* device;
    if (step >= 2) CK(cudaEventSynchronize(uploaded[side]));
    std::fill_n(&staging[side * N], N, 10);
    CK(cudaMallocAsync(&device, N * sizeof(int), copier));
    CK(cudaMemcpyAsync(device, &staging[side * N], N * sizeof(int), cudaMemcpyHostToDevice, copier));
    CK(cudaEventRecord(uploaded[side], copier));
    CK(cudaStreamWaitEvent(workers[side], uploaded[side]));
    thrust::sort(thrust::cuda::par_nosync.on(workers[side]), device, device + N);
    for (int pass = 0; pass < 2; pass++) launch_dependent(device, workers[side]);
    CK(cudaMemcpyAsync(&results[step * N], device, N * sizeof(int), cudaMemcpyDeviceToHost, workers[side]));
    CK(cudaFreeAsync(device, workers[side]));
  }
  for (cudaStream_t worker : workers) CK(cudaStreamSynchronize(worker));
  say_result(all_equal(results.data(), results.size(), 40));
}
