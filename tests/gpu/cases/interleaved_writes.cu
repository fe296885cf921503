// case: interleaved_writes
// expect: race
// why: Two streams write alternate elements of one buffer. In the defect, one element is written by both.
#include "../programs/common.h"
constexpr int N = 1 << 16;

__global__ void fill_alternate(int* data, int parity, int stray) {
  data[2 * element() + parity] = 42;
  if (element() == 0 && stray >= 0) data[stray] = 0;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t even = new_stream(), odd = new_stream();
  int* data = device_ints(N);
  preload(fill_alternate);

  fill_alternate<<<N / 512, 256, 0, even>>>(data, 0, bug ? N / 2 + 1 : -1);
  fill_alternate<<<N / 512, 256, 0, odd>>>(data, 1, -1);
  say_result(device_holds(data, N, 42));
}
