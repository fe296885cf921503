// A kernel does the same for many steps. In the last step another stream clears one number meanwhile.
//
//   repeats same|beside       a number that the kernel reads, or the one after its last
//   repeats smaller           one that it no longer reads, since its size has changed
//   repeats new|old           the one that a loaded index now names, or the one that it used to
//   repeats waiting           a running kernel waits for the host, which first launches another
#include "common.h"
constexpr int COUNT = 1000, STEPS = 40, SPACING = 4096;

__global__ void copy(int* out, const int* in, int count, int step) {
  if (element() < count) out[element()] = in[element()] + step;
}

__global__ void gather(int* out, const int* in, const int* index) { *out = in[*index]; }

__global__ void await(volatile int* flag) {
  while (!*flag) {}
}

int main(int argc, char** argv) {
  const std::string variant = argument(argc, argv);
  const bool is_gather = variant == "new" || variant == "old";
  preload(copy, gather, await);
  const cudaStream_t first = new_stream(), second = new_stream();
  int *out = device_ints(COUNT), *in = device_ints(STEPS * SPACING), *index = device_ints(1);
  int* flag = pinned_ints(1, 0);
  const auto step = [&](int number, int count) {
    int* const part = in + number * SPACING;
    if (is_gather) gather<<<1, 1, 0, first>>>(out, part, index);
    else copy<<<4, 256, 0, first>>>(out, part, count, number);
    return part;
  };
  if (variant == "waiting") {
    step(0, COUNT);
    CK(cudaDeviceSynchronize());
    await<<<1, 1, 0, second>>>(flag);
  }
  for (int number = 0; number < STEPS - 1; number++) {
    step(number, COUNT);
    CK(cudaStreamSynchronize(first));
    sleep_ms(5);
  }
  *(volatile int*)flag = 1;

  CK(cudaMemsetAsync(index, 7, 1, first));
  int* const part = step(STEPS - 1, variant == "smaller" ? COUNT - 1 : COUNT);
  const int cleared = variant == "new" ? 7 : variant == "old" ? 0 : variant == "same" || variant == "smaller" ? COUNT - 1 : COUNT;
  CK(cudaMemsetAsync(part + cleared, 0, sizeof(int), second));
  say_result(device_holds(out, 1, is_gather ? 0 : STEPS - 1));
}
