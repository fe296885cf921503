// Three phases, of which the middle one is marked for recording. The edges of that window cut
// through a correct pipeline, so they must cause no finding.
#include <nvtx3/nvToolsExt.h>

#include "common.h"
constexpr int N = 4096;

// Their header is a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__global__ void before(int* data) { data[element()] = 1; }
__global__ void inside(int* data) { data[element()] += 1; }
__global__ void after(int* data) { data[element()] *= 2; }

int main(int argc, char** argv) {
  const int pause_ms = std::stoi(argument(argc, argv));
  const cudaStream_t a = new_stream(), b = new_stream();
  int* data = device_ints(N);
  preload(before, inside, after);

  before<<<N / 256, 256, 0, a>>>(data);
  order(a, b);
  sleep_ms(pause_ms);
  CK(cudaProfilerStart());
  nvtxRangePushA("middle");
  for (int i = 0; i < 20; i++) inside<<<N / 256, 256, 0, b>>>(data);
  nvtxRangePop();
  CK(cudaProfilerStop());
  sleep_ms(pause_ms);
  order(b, a);
  after<<<N / 256, 256, 0, a>>>(data);
  say_result(device_holds(data, N, 42));
}
