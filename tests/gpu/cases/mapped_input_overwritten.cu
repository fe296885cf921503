// case: mapped_input_overwritten
// expect: host-race
// why: A kernel reads one half of a mapped buffer and writes the other. A second thread overwrites a word of the input too early.
#include "../programs/common.h"
constexpr int N = 64;

__global__ void twice(const int* in, int* out) {
  spin_ms(30);
  out[element()] = 2 * in[element()];
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *out = pinned_ints(2 * N, 21), *in = out + N;
  std::thread([&] {
    for (int round = 0; round < 2; round++) twice<<<1, N, 0, stream>>>(in, out);
    if (!bug) CK(cudaStreamSynchronize(stream));
    in[N / 2] = 0;
    CK(cudaStreamSynchronize(stream));
  }).join();
  say_result(all_equal(out, N, 42));
}
