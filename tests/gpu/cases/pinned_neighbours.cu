// case: pinned_neighbours
// expect: host-race
// why: The CPU uses the bytes beside a download, on its first and last pages. In the defect, it then reads one of the download too.
#include "../programs/common.h"
constexpr int N = 3000;

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  const cudaStream_t stream = new_stream();
  int *device = device_ints(N, 42), *page = pinned_ints(3 * N, 0);
  int *before = page, *download = page + N, *after = page + 2 * N;

  delay<<<1, 1, 0, stream>>>(50);
  CK(cudaMemcpyAsync(download, device, N * sizeof(int), cudaMemcpyDeviceToHost, stream));
  for (int i = 0; i < N; i++) before[i] = after[i] = 42;
  const int seen = bug ? download[N / 2] : after[0];
  CK(cudaStreamSynchronize(stream));
  say_result(seen == 42 && all_equal(page, 3 * N, 42));
}
