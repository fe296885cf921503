// case: bf16_gemm_input
// expect: race
// why: cuBLAS reads a matrix that another stream is filling. The fix waits for it.
// flags: -l:libcublas.so.13
#include "bf16_gemm.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t producer = new_stream();
  int* out = device_ints(CELLS);
  const Gemm gemm;
  clear(gemm.a);

  fill_ones<<<CELLS / 256, 256, 0, producer>>>(gemm.a);
  if (!bug) order(producer, gemm.stream);
  gemm.enqueue();
  to_ints<<<CELLS / 256, 256, 0, gemm.stream>>>(gemm.c, out);
  say_result(device_holds(out, CELLS, SIDE));
}
