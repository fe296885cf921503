// As much of PyTorch's declarations as gives its functions their names and calling conventions.
#include <cstddef>
#include <cstdint>
#include <vector>

namespace c10 {
struct Device {
  int8_t type, index;
};
void reportMemoryUsageToProfiler(void* block, int64_t change, size_t allocated, size_t reserved, Device device);
}  // namespace c10

namespace at {
struct Tensor {
  long value;
};
}  // namespace at

namespace torch::autograd {
struct Edge {
  void (*run)();
};
struct Engine {
  std::vector<at::Tensor> execute(const std::vector<Edge>& roots, const std::vector<at::Tensor>& inputs,
                                  bool keep_graph, bool create_graph, bool accumulate,
                                  const std::vector<Edge>& outputs);
  // As in PyTorch 2.16.
  std::vector<at::Tensor> execute(const std::vector<Edge>& roots, const std::vector<at::Tensor>& inputs,
                                  bool keep_graph, bool create_graph, bool accumulate,
                                  const std::vector<Edge>& outputs, bool last);
};
}  // namespace torch::autograd
