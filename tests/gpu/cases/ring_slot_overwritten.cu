// case: ring_slot_overwritten
// expect: host-race
// why: A ring of 64-byte slots is filled by read(). The defect comes round to a slot without waiting for its upload.
#include <unistd.h>

#include "../programs/common.h"
constexpr int SLOTS = 4, N = 16, BYTES = N * sizeof(int), STEPS = 8;

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *ring = pinned_ints(SLOTS * N, 0), *device = device_ints(STEPS * N), ends[2];
  cudaEvent_t uploaded[SLOTS];
  for (cudaEvent_t& event : uploaded) CK(cudaEventCreate(&event));
  CK(pipe(ends));

  delay<<<1, 1, 0, stream>>>(50);
  bool is_right = true;
  for (int step = 0; step < STEPS; step++) {
    int* slot = ring + step % SLOTS * N;
    if (step >= SLOTS && !bug) CK(cudaEventSynchronize(uploaded[step % SLOTS]));
    const std::vector<int> values(N, step);
    is_right &= write(ends[1], values.data(), BYTES) == BYTES && read(ends[0], slot, BYTES) == BYTES;
    CK(cudaMemcpyAsync(device + step * N, slot, BYTES, cudaMemcpyHostToDevice, stream));
    CK(cudaEventRecord(uploaded[step % SLOTS], stream));
  }
  for (int step = 0; step < STEPS; step++) is_right &= device_holds(device + step * N, N, step);
  say_result(is_right);
}
