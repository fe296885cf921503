// case: rows_and_columns
// expect: race
// why: Two streams write the left and right columns of one matrix, then alternate rows of another. In the defect, they share a column.
#include "../programs/common.h"
constexpr int ROWS = 512, COLUMNS = 512;

__global__ void fill_columns(int* matrix, int first, int end) {
  const int column = first + threadIdx.x;
  matrix[blockIdx.x * COLUMNS + column] = column < end ? 42 : 0;
}
__global__ void fill_rows(int* matrix, int parity) { matrix[(2 * blockIdx.x + parity) * COLUMNS + threadIdx.x] = 42; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t a = new_stream(), b = new_stream();
  int *by_columns = device_ints(ROWS * COLUMNS), *by_rows = device_ints(ROWS * COLUMNS);
  preload(fill_columns, fill_rows);

  fill_columns<<<ROWS, bug ? 101 : 100, 0, a>>>(by_columns, 0, 100);
  fill_columns<<<ROWS, COLUMNS - 100, 0, b>>>(by_columns, 100, COLUMNS);
  fill_rows<<<ROWS / 2, COLUMNS, 0, a>>>(by_rows, 0);
  fill_rows<<<ROWS / 2, COLUMNS, 0, b>>>(by_rows, 1);
  say_result(device_holds(by_columns, ROWS * COLUMNS, 42) && device_holds(by_rows, ROWS * COLUMNS, 42));
}
