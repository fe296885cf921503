// case: texture_over_buffer
// expect: race
// why: The consumer fetches the producer's output through a texture, so none of its arguments is that address.
#include "images.h"

struct Fetch {
  int* out;
  cudaTextureObject_t in;
};

__global__ void fetch(Fetch job) { job.out[element()] = 2 * tex1Dfetch<int>(job.in, element()); }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *mid = device_ints(N), *out = device_ints(N);
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {mid, cudaCreateChannelDesc<int>(), N * sizeof(int)};
  const Fetch job = {out, texture_of(resource)};
  preload(produce, fetch);

  produce<<<N / 256, 256, 0, a>>>(mid);
  if (!bug) order(a, b);
  fetch<<<N / 256, 256, 0, b>>>(job);
  say_result(device_holds(out, N, 42));
}
