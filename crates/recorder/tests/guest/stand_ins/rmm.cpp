// The two functions of RMM's pool that librmm.so has, or with -DUSER a library that calls them.
#include <cstddef>
#include <cstdlib>
#include <utility>

namespace rmm::_RMM_26_10::mr::detail {
struct block {
  char* pointer;
  size_t size;
  bool is_head;
};
struct pool_memory_resource_impl {
  std::pair<block, block> allocate_from_block(const block& free, size_t size);
  block free_block(void* pointer, size_t size);
};
}  // namespace rmm::_RMM_26_10::mr::detail
using namespace rmm::_RMM_26_10::mr::detail;

#ifdef USER
extern "C" void carve(char* address, size_t size) {
  auto [taken, rest] = pool_memory_resource_impl().allocate_from_block({address, 4096, true}, size);
  if (taken.pointer != address || rest.size != 4096 - size) abort();
}

extern "C" void take_back(char* address, size_t size) {
  if (pool_memory_resource_impl().free_block(address, size).size != size) abort();
}
#else
std::pair<block, block> pool_memory_resource_impl::allocate_from_block(const block& free, size_t size) {
  return {{free.pointer, size, free.is_head}, {free.pointer + size, free.size - size, false}};
}

block pool_memory_resource_impl::free_block(void* pointer, size_t size) { return {(char*)pointer, size, false}; }
#endif
