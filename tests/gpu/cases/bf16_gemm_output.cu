// case: bf16_gemm_output
// expect: race
// why: Another stream reads cuBLAS's product without waiting. That it also reads an input is harmless.
// flags: -l:libcublas.so.13
#include "bf16_gemm.h"

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t consumer = new_stream();
  int* out = device_ints(CELLS);
  const Gemm gemm;
  clear(gemm.c);

  gemm.enqueue();
  to_ints<<<CELLS / 256, 256, 0, consumer>>>(gemm.a, out);
  if (!bug) order(gemm.stream, consumer);
  to_ints<<<CELLS / 256, 256, 0, consumer>>>(gemm.c, out);
  say_result(device_holds(out, CELLS, SIDE));
}
