// case: clean_pinned_round_trip
// expect: clean
// why: Kernels, copies and a host function pass a pinned buffer among themselves in one stream. None of that is the CPU using it too early.
#include "../programs/common.h"
constexpr int N = 1024, BYTES = N * sizeof(int);

__global__ void add_one(int* data) { data[element()]++; }

static void CUDART_CB add_one_on_host(void* data) {
  for (int i = 0; i < N; i++) static_cast<int*>(data)[i]++;
}

int main() {
  const cudaStream_t stream = new_stream();
  int *host = pinned_ints(N, 0), *device = device_ints(N);
  for (int pause_ms : {0, 20}) {
    const auto then = [=](cudaError_t status) {
      CK(status);
      sleep_ms(pause_ms);
    };
    for (int round = 0; round < 2; round++) {
      then(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyHostToDevice, stream));
      add_one<<<N / 256, 256, 0, stream>>>(device);
      then(cudaMemcpyAsync(host, device, BYTES, cudaMemcpyDeviceToHost, stream));
      then(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyHostToDevice, stream));
      for (int pass = 0; pass < 2; pass++) {
        add_one<<<N / 256, 256, 0, stream>>>(host);
        then(cudaGetLastError());
      }
    }
    then(cudaLaunchHostFunc(stream, add_one_on_host, host));
    then(cudaMemcpyAsync(device, host, BYTES, cudaMemcpyHostToDevice, stream));
    CK(cudaStreamSynchronize(stream));
  }
  say_result(all_equal(host, N, 14) && device_holds(device, N, 14));
}
