// A little of everything that a profiler sees, in steps: to compare Nsight Systems' export with our own recording.
// `slow` prepares each step on the host for longer than the GPU takes to run it.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"
constexpr int N = 1 << 18, BYTES = N * sizeof(int), STEPS = 24;

__global__ void twice(const int* in, int* out) { out[element()] = 2 * in[element()]; }
__global__ void solve(int ms) { spin_ms(ms); }
__global__ void replayed(int* data) { data[element()] += 1; }

__attribute__((noinline)) double prepare(int ms) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(ms);
  double sum = 0;
  while (std::chrono::steady_clock::now() < end)
    for (int i = 1; i < 2000; i++) sum += 1.0 / i;
  return sum;
}

cudaGraphExec_t capture(cudaStream_t stream, int* data) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  CK(cudaMemsetAsync(data, 0, BYTES, stream));
  for (int i = 0; i < 3; i++) replayed<<<N / 256, 256, 0, stream>>>(data);
  CK(cudaStreamEndCapture(stream, &graph));
  CK(cudaGraphInstantiate(&ready, graph));
  return ready;
}

int main(int argc, char** argv) {
  const bool is_slow = argument(argc, argv) == "slow";
  const cudaStream_t upload = new_stream(), compute = new_stream();
  nvtxNameOsThreadA(syscall(SYS_gettid), "trainer");
  int *host = pinned_ints(N, 21), *input = device_ints(N), *output = device_ints(N), *counts = device_ints(N);
  std::vector<int> result(N);
  const cudaGraphExec_t graph = capture(compute, counts);
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
  nvtxEventAttributes_t solving = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  solving.colorType = NVTX_COLOR_ARGB, solving.color = 0xff2080f0;
  solving.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  solving.message.registered = nvtxDomainRegisterStringA(domain, "solve \"é\"");
  solving.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  cudaEvent_t uploaded, solved;
  CK(cudaEventCreateWithFlags(&uploaded, cudaEventDisableTiming));
  CK(cudaEventCreate(&solved));

  std::thread([&] {
    pthread_setname_np(pthread_self(), "warmer");
    solve<<<1, 32>>>(1);
    CK(cudaDeviceSynchronize());
  }).join();
  const nvtxRangeId_t all = nvtxRangeStartA("training");
  double sum = 0;
  for (int step = 0; step < STEPS; step++) {
    nvtxRangePushA("step");
    if (is_slow) {
      sum += prepare(8);
      sleep_ms(3);
    }
    CK(cudaMemcpyAsync(input, host, BYTES, cudaMemcpyHostToDevice, upload));
    CK(cudaEventRecord(uploaded, upload));
    CK(cudaStreamWaitEvent(compute, uploaded));
    twice<<<N / 256, 256, 0, compute>>>(input, output);
    solving.payload.llValue = step;
    nvtxDomainRangePushEx(domain, &solving);
    solve<<<4, 64, 0, compute>>>(4);
    nvtxDomainRangePop(domain);
    CK(cudaEventRecord(solved, compute));
    CK(cudaGraphLaunch(graph, compute));
    CK(cudaEventSynchronize(solved));
    CK(cudaMemcpyAsync(result.data(), output, BYTES, cudaMemcpyDeviceToHost, compute));
    CK(cudaStreamSynchronize(compute));
    nvtxMarkA("done");
    nvtxRangePop();
  }
  nvtxRangeEnd(all);
  CK(cudaFree(counts));
  say_result(all_equal(result.data(), N, 42) && sum >= 0);
}
