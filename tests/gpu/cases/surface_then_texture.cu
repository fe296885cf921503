// case: surface_then_texture
// expect: race
// why: One kernel fills an array through a surface, and another stream samples it through a texture.
#include "images.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  const Image image;
  int* out = device_ints(N);
  preload(paint, sample);

  paint<<<SIDE, SIDE, 0, a>>>(image.surface, 0, 21);
  if (!bug) order(a, b);
  sample<<<SIDE, SIDE, 0, b>>>(2, image.texture, out);
  say_result(device_holds(out, N, 42));
}
