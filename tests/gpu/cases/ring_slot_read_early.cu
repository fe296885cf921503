// case: ring_slot_read_early
// expect: host-race
// why: Results come down into 16-byte slots of one page, with nothing to delay them. The defect reads the slot after the one that it waited for.
#include "../programs/common.h"
constexpr int SLOTS = 4, N = 4;

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *ring = pinned_ints(SLOTS * N, 0), *device = device_ints(N, 42);
  cudaEvent_t downloaded[SLOTS];
  for (int slot = 0; slot < SLOTS; slot++) {
    CK(cudaEventCreate(&downloaded[slot]));
    CK(cudaMemcpyAsync(ring + slot * N, device, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
    CK(cudaEventRecord(downloaded[slot], stream));
  }
  CK(cudaEventSynchronize(downloaded[1]));
  const int seen = ring[(bug ? 2 : 1) * N];
  CK(cudaStreamSynchronize(stream));
  say_result(seen == 42);
}
