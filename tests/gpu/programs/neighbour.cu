// `steps` keeps the GPU busy with equal steps for some seconds. `intrude` does so for one, beside it.
#include <nvtx3/nvToolsExt.h>

#include "common.h"
constexpr int STEPS = 150;

// A fixed amount of work, unlike a spin on the clock, takes longer on a GPU that is shared.
__global__ void churn(float* out) {
  float value = threadIdx.x;
  for (int i = 0; i < 600000; i++) value = value * 0.999f + 1.0f;
  out[element()] = value;
}

int main(int argc, char** argv) {
  const bool is_intruder = argument(argc, argv) == "intrude";
  float* out = (float*)device_ints(2048 * 512);
  for (int step = 0; step < (is_intruder ? STEPS / 6 : STEPS); step++) {
    nvtxRangePushA("step");
    churn<<<2048, 512>>>(out);
    CK(cudaDeviceSynchronize());
    nvtxRangePop();
    if (step == STEPS / 3) say("a third is done");
  }
  say_result(true);
}
