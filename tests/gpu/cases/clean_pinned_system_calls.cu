// case: clean_pinned_system_calls
// expect: clean
// why: System calls read a buffer that is being uploaded, and fill the bytes beside a download. A protected page would fail them.
#include <unistd.h>

#include "../programs/common.h"
constexpr int N = 128, BYTES = N * sizeof(int);

int main() {
  const cudaStream_t stream = new_stream();
  int *device = device_ints(N), *page = pinned_ints(4 * N, 0);
  int *upload = page, *download = page + N, *beside = page + 2 * N, *buffered = page + 3 * N;
  int ends[2];
  CK(pipe(ends));
  FILE* file = tmpfile();
  std::fill_n(upload, N, 42);

  delay<<<1, 1, 0, stream>>>(50);
  CK(cudaMemcpyAsync(device, upload, BYTES, cudaMemcpyHostToDevice, stream));
  CK(cudaMemcpyAsync(download, device, BYTES, cudaMemcpyDeviceToHost, stream));
  bool worked = write(ends[1], upload, BYTES) == BYTES && read(ends[0], beside, BYTES) == BYTES;
  // Unbuffered, the C library hands these addresses straight to the kernel.
  setbuf(file, nullptr);
  worked &= fwrite(upload, BYTES, 1, file) == 1 && !fseek(file, 0, SEEK_SET) && fread(buffered, BYTES, 1, file) == 1;
  CK(cudaStreamSynchronize(stream));
  worked = worked && write(ends[1], download, BYTES) == BYTES && read(ends[0], upload, BYTES) == BYTES;
  say_result(worked && all_equal(page, 4 * N, 42));
}
