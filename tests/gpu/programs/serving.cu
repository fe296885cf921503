// Steps of a millisecond, each a kernel and a graph, and then the end that the argument names.
//
//   serving end|abort|fault|hang|slow    after three seconds of steps
//   serving until FILE                   steps until that file is there
#include <unistd.h>

#include "common.h"

__global__ void opening(int* value) { *value = 1; }
__global__ void stepping(int ms) { spin_ms(ms); }
__global__ void replayed(int* value) { *value += 1; }
__global__ void closing(int* value) { *value = 0; }

int main(int argc, char** argv) {
  const std::string end = argument(argc, argv);
  preload(opening, stepping, replayed, closing);
  const cudaStream_t stream = new_stream();
  int* value = device_ints(1);
  opening<<<1, 1, 0, stream>>>(value);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < 3; node++) replayed<<<1, 1, 0, stream>>>(value);
  CK(cudaStreamEndCapture(stream, &graph));
  CK(cudaGraphInstantiate(&executable, graph));

  int steps = 0;
  const auto step = [&](int ms) {
    stepping<<<1, 1, 0, stream>>>(ms);
    CK(cudaGraphLaunch(executable, stream));
    CK(cudaStreamSynchronize(stream));
    steps++;
  };
  say("ready");
  const auto later = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (end == "until" ? access(argv[2], F_OK) : std::chrono::steady_clock::now() < later) step(1);

  if (end == "slow" || end == "hang") step(end == "slow" ? 900 : 20'000);
  for (int more = 0; more < 50; more++) step(1);
  const bool is_right = device_holds(value, 1, 1 + 3 * steps);
  closing<<<1, 1, 0, stream>>>(end == "fault" ? nullptr : value);
  CK(cudaDeviceSynchronize());
  if (end == "abort") abort();
  say_result(is_right);
}
