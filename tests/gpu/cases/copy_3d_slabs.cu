// case: copy_3d_slabs
// expect: race
// record: finds it
// why: Two streams copy into the upper and lower rows of every slice of one volume. In the defect, they share a row.
#include "../programs/common.h"
constexpr int SIDE = 32, CELLS = SIDE * SIDE * SIDE, PITCH = SIDE * sizeof(int);

cudaMemcpy3DParms rows(int* volume, int* host, int first, int count) {
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(host, PITCH, SIDE, SIDE);
  copy.dstPtr = make_cudaPitchedPtr(volume, PITCH, SIDE, SIDE);
  copy.dstPos = make_cudaPos(0, first, 0);
  copy.extent = make_cudaExtent(PITCH, count, SIDE);
  copy.kind = cudaMemcpyHostToDevice;
  return copy;
}

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *host = pinned_ints(CELLS, 42), *volume = device_ints(CELLS);
  host[SIDE / 2 * SIDE] = 0;

  const cudaMemcpy3DParms upper = rows(volume, host, 0, SIDE / 2 + bug), lower = rows(volume, host, SIDE / 2, SIDE / 2);
  CK(cudaMemcpy3DAsync(&upper, a));
  CK(cudaMemcpy3DAsync(&lower, b));
  say_result(device_holds(volume, CELLS, 42));
}
