// A worker that computes while the main thread waits for its result: `program MILLISECONDS`.
#include <chrono>
#include <future>
#include <string>

namespace mesh {
__attribute__((noipa)) double refine(std::chrono::milliseconds length) {
  double sum = 0;
  for (auto end = std::chrono::steady_clock::now() + length; std::chrono::steady_clock::now() < end;)
    for (int i = 1; i < 20000; i++) sum += 1.0 / i;
  return sum;
}
}  // namespace mesh

int main(int, char** words) {
  std::chrono::milliseconds length(std::stol(words[1]));
  auto result = std::async(std::launch::async, [=] {
    return 1 + mesh::refine(length);  // refines
  });
  return result.get() < 0;  // waits for the result
}
