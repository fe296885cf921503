// case: widened_load
// expect: race
// why: One wide load fetches a struct of which three fields are used. Another stream writes the unused one, or in the defect a used one.
#include "../programs/common.h"

__global__ void sum(const int4* in, int* out) {
  const int4 fields = *in;
  *out = (fields.x + fields.y + fields.w) / 3;
}
__global__ void set(int* element) { *element = 0; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *buffer = device_ints(4, 42), *out = device_ints(1);
  sum<<<1, 1, 0, new_stream()>>>((const int4*)buffer, out);
  set<<<1, 1, 0, new_stream()>>>(buffer + (bug ? 3 : 2));
  say_result(device_holds(out, 1, 42));
}
