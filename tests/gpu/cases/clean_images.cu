// case: clean_images
// expect: clean
// why: Streams share an array by halves, and a plain number equals the handle of a texture that is being refilled.
#include "images.h"

int main() {
  const cudaStream_t a = new_stream(), b = new_stream();
  const Image front, back;
  int *ones = device_ints(N, 1), *out = device_ints(N);
  preload(paint, sample);

  front.upload(ones, 0, SIDE / 2, a);
  front.upload(ones, SIDE / 2, SIDE / 2, b);
  CK(cudaDeviceSynchronize());
  paint<<<SIDE / 2, SIDE, 0, a>>>(front.surface, 0, 7);
  paint<<<SIDE / 2, SIDE, 0, b>>>(front.surface, SIDE / 2, 7);
  CK(cudaDeviceSynchronize());

  sample<<<SIDE, SIDE, 0, a>>>(back.texture, front.texture, out);
  back.upload(ones, 0, SIDE, b);
  CK(cudaFreeArray(back.array));
  say_result(device_holds(out, N, 7 * back.texture));
}
