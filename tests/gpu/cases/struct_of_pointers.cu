// case: struct_of_pointers
// expect: race
// why: Both kernels are given both buffers, and each uses one. In the defect, it is the same one.
#include "../programs/common.h"
constexpr int N = 4096;
struct Buffers { int *first, *second; };

__global__ void fill_one(Buffers buffers, bool is_first) { (is_first ? buffers.first : buffers.second)[element()] = 42; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  const Buffers buffers = {device_ints(N), device_ints(N)};
  preload(fill_one);

  fill_one<<<N / 256, 256, 0, a>>>(buffers, true);
  fill_one<<<N / 256, 256, 0, b>>>(buffers, bug);
  say_result(device_holds(buffers.first, N, 42) && device_holds(buffers.second, N, 42));
}
