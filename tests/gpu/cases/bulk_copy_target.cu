// case: bulk_copy_target
// expect: race
// why: A kernel moves its bytes only by bulk copies, from Hopper on. In the defect, another stream reads the last of them.
#include "../programs/common.h"
constexpr int N = 256;

__global__ void relay(const int* in, int* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(16) int tile[N];
  __shared__ alignas(8) unsigned long long barrier;
  const unsigned shared_tile = __cvta_generic_to_shared(tile), shared_barrier = __cvta_generic_to_shared(&barrier);
  asm volatile(
      "{ .reg .pred done;\n"
      "mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;\n"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %4;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %4, [%0];\n"
      "wait: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra wait;\n"
      "cp.async.bulk.global.shared::cta.bulk_group [%3], [%1], %4;\n"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; }" ::"r"(shared_barrier),
      "r"(shared_tile), "l"(in), "l"(out), "n"(sizeof tile)
      : "memory");
#else
  for (int i = 0; i < N; i++) out[i] = in[i];
#endif
}
__global__ void peek(const int* buffer, int index, int* seen) { *seen = buffer[index]; }

int main(int argc, char** argv) {
  const bool bug = bug_mode(argc, argv);
  int *in = device_ints(N, 42), *out = device_ints(2 * N), *seen = device_ints(1);
  relay<<<1, 1, 0, new_stream()>>>(in, out);
  peek<<<1, 1, 0, new_stream()>>>(out, bug ? N - 1 : N, seen);
  say_result(device_holds(out, N, 42) && device_holds(seen, 1, bug ? 42 : 0));
}
