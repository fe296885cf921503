#include <stdexcept>

#include "torch.h"

#ifndef LAST
#define LAST
#endif

// Gives 7, or -1 if the engine throws.
extern "C" long run_backward(void (*node)()) {
  try {
    return torch::autograd::Engine().execute({{node}}, {{7}}, true, false, true, {{}, {}} LAST).at(0).value;
  } catch (const std::runtime_error&) {
    return -1;
  }
}
