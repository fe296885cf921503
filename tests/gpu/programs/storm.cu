// The host's cost of a launch, which is the worst case for a recorder.
// flags: -O2
//
//   storm launches|writes|graphs THREADS ROUNDS KERNELS [TURNS]    runs THREADS x ROUNDS x KERNELS kernels
//
// The kernels do nothing, except with `writes`. It prints each round's time for a kernel, its peak
// memory, and when it ended. Given the pipe TURNS, it waits for a byte before each round and the end.
#include "common.h"
#include "rounds.h"
constexpr int GRAPH_NODES = 50;

__global__ void tick(int* out, const int* in, int n) {
  if (n < 0) *out = *in;
}

struct Lane {
  cudaStream_t stream = new_stream();
  int* buffer = device_ints(2);
  cudaGraphExec_t graph = nullptr;
  bool writes = false;

  void launch(int kernels) const {
    for (int i = 0; i < kernels; i++) tick<<<1, 32, 0, stream>>>(buffer, buffer + 1, writes ? -1 : i);
  }

  void capture() {
    cudaGraph_t captured;
    CK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch(GRAPH_NODES);
    CK(cudaStreamEndCapture(stream, &captured));
    CK(cudaGraphInstantiate(&graph, captured));
  }

  void run(int kernels) const {
    if (graph) {
      for (int i = 0; i < kernels / GRAPH_NODES; i++) CK(cudaGraphLaunch(graph, stream));
    } else {
      launch(kernels);
    }
    CK(cudaStreamSynchronize(stream));
  }
};

int main(int argc, char** argv) {
  if (argc < 5) return fputs("usage: storm launches|writes|graphs THREADS ROUNDS KERNELS [TURNS]\n", stderr), 2;
  std::vector<Lane> lanes(atoi(argv[2]));
  const int rounds = atoi(argv[3]), kernels = atoi(argv[4]);
  for (Lane& lane : lanes) {
    lane.writes = argument(argc, argv) == "writes";
    if (argument(argc, argv) == "graphs") lane.capture();
  }

  time_rounds(rounds, argc > 5 ? argv[5] : nullptr, double(kernels) * lanes.size(), [&] {
    std::vector<std::thread> others;
    for (size_t i = 1; i < lanes.size(); i++) others.emplace_back(&Lane::run, &lanes[i], kernels);
    lanes[0].run(kernels);
    for (std::thread& thread : others) thread.join();
  });
}
