// case: clean_guest_polls_the_data
// expect: clean
// why: The CPU learns that work is done by polling a download, a plain store and a stream's value write, and lets a kernel that polls go on. It does all that alone, and again beside a busy thread.
#include <cuda.h>

#include <atomic>

#include "../programs/common.h"
constexpr int N = 1024, BYTES = N * sizeof(int);

__global__ void fill(int* out, int value) { out[element()] = value; }
__global__ void wait_for(const volatile int* flag) {
  while (!*flag) {}
}

static void poll(const volatile int* word, int value) {
  while (*word != value) std::this_thread::yield();
}

// Each instance has sites of its own, so that neither is excused by the other's polling.
template <int ROUND> static bool run(cudaStream_t stream, int* device) {
  int *data = pinned_ints(N, 0), *flag = pinned_ints(1, 0);
  CK(cudaMemcpyAsync(data, device, BYTES, cudaMemcpyDeviceToHost, stream));
  for (int i = 0; i < N; i++) poll(data + i, 42);
  CK(cudaStreamSynchronize(stream));

  fill<<<N / 256, 256, 0, stream>>>(data, 7);
  fill<<<1, 1, 0, stream>>>(flag, 1);
  poll(flag, 1);
  bool is_right = all_equal(data, N, 7);
  CK(cudaStreamSynchronize(stream));

  CUresult (*write_value)(CUstream, CUdeviceptr, cuuint32_t, unsigned);
  CK(cudaGetDriverEntryPointByVersion("cuStreamWriteValue32", (void**)&write_value, 12000, cudaEnableDefault));
  CK(cudaMemcpyAsync(data, device, BYTES, cudaMemcpyDeviceToHost, stream));
  CK(write_value(stream, (CUdeviceptr)flag, 0, 0));
  sleep_ms(30);
  poll(flag, 0);
  is_right &= all_equal(data, N, 42);
  CK(cudaStreamSynchronize(stream));

  wait_for<<<1, 1, 0, stream>>>(flag);
  CK(cudaMemcpyAsync(device + N, data, BYTES, cudaMemcpyHostToDevice, stream));
  std::fill_n(data, N, ROUND);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  return device_holds(device + N, N, ROUND) && is_right;
}

int main() {
  const cudaStream_t stream = new_stream();
  int* device = device_ints(2 * N, 42);
  preload(fill, wait_for);
  bool is_right = run<1>(stream, device);
  std::atomic<bool> is_done{false};
  std::thread busy([&] {
    while (!is_done) sleep_ms(1);
  });
  is_right &= run<2>(stream, device);
  is_done = true;
  busy.join();
  say_result(is_right);
}
