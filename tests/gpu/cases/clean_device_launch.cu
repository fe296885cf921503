// case: clean_device_launch
// expect: clean
// flags: -rdc=true
// why: A kernel launches another from the device, which no callback announces.
#include "pipeline.h"

__global__ void delegate(int* out) { produce<<<N / 256, 256>>>(out); }

int main() {
  int *mid = device_ints(N), *out = device_ints(N);
  delegate<<<1, 1>>>(mid);
  consume<<<N / 256, 256>>>(mid, out);
  say_result(device_holds(out, N, 42));
}
