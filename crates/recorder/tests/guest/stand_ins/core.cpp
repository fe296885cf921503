// The functions that PyTorch's other libraries call. They notice arguments that went astray.
#include <pthread.h>

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "torch.h"

extern "C" {
long reported_bytes = 0;
}

void c10::reportMemoryUsageToProfiler(void*, int64_t change, size_t allocated, size_t reserved, Device device) {
  if (allocated != 11 || reserved != 22 || device.type != 1 || device.index != 3) abort();
  __atomic_add_fetch(&reported_bytes, change, __ATOMIC_RELAXED);
}

std::vector<at::Tensor> torch::autograd::Engine::execute(const std::vector<Edge>& roots,
                                                         const std::vector<at::Tensor>& inputs, bool keep_graph,
                                                         bool create_graph, bool accumulate,
                                                         const std::vector<Edge>& outputs) {
  if (!keep_graph || create_graph || !accumulate || outputs.size() != 2) abort();
  if (!roots[0].run) throw std::runtime_error("nothing to differentiate");
  std::thread([&] {
    pthread_setname_np(pthread_self(), "pt_autograd_0");
    roots[0].run();
  }).join();
  return inputs;
}

std::vector<at::Tensor> torch::autograd::Engine::execute(const std::vector<Edge>& roots,
                                                         const std::vector<at::Tensor>& inputs, bool keep_graph,
                                                         bool create_graph, bool accumulate,
                                                         const std::vector<Edge>& outputs, bool last) {
  if (!last) abort();
  return execute(roots, inputs, keep_graph, create_graph, accumulate, outputs);
}
