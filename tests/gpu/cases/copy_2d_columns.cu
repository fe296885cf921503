// case: copy_2d_columns
// expect: race
// record: finds it
// why: Two streams copy into the left and right columns of one matrix. In the defect, they share a column.
#include "../programs/common.h"
constexpr int ROWS = 64, COLUMNS = 256, HALF = COLUMNS / 2, PITCH = COLUMNS * sizeof(int);

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *host = pinned_ints(ROWS * COLUMNS, 42), *matrix = device_ints(ROWS * COLUMNS);
  host[HALF] = 0;

  const size_t left = (HALF + bug) * sizeof(int), right = HALF * sizeof(int);
  CK(cudaMemcpy2DAsync(matrix, PITCH, host, PITCH, left, ROWS, cudaMemcpyHostToDevice, a));
  CK(cudaMemcpy2DAsync(matrix + HALF, PITCH, host, PITCH, right, ROWS, cudaMemcpyHostToDevice, b));
  say_result(device_holds(matrix, ROWS * COLUMNS, 42));
}
