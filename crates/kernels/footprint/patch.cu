// The functions that the Sanitizer API splices into a program's kernels. They mark each byte that
// is touched in a bitmap, and never wait for anything.
#include <sanitizer_patching.h>
#include "layout.h"

namespace {

constexpr unsigned kMaxProbes = 64;

__device__ __forceinline__ Slot* slot_of(void* data) { return (Slot*)((u64)data & ~u64(kSlotBytes - 1)); }

__device__ __forceinline__ unsigned low_bits(unsigned count) { return 0xffffffffu >> (32 - count); }

// Marks `bits` among the 32 bytes around `address`.
__device__ __forceinline__ void mark(void* data, u64 address, unsigned bits, unsigned mode) {
  const u64 base = (u64)data & ~(kWorkspaceAlignment - 1);
  const unsigned low = (unsigned)(u64)data, slot = (low & (kWorkspaceAlignment - 1)) / kSlotBytes;
  const unsigned entry_bits = low & 31;
  const u64 page = address >> kPageBits, key = make_key(page, slot, mode);
  u64* keys = (u64*)(base + kKeysOffset);
  __builtin_assume(__isGlobal(keys));

  unsigned entry = ((unsigned)page * 0x9e3779b1u + (slot * 4 + mode) * 0x85ebca6bu) >> (32 - entry_bits);
#pragma unroll 1
  for (unsigned probe = 0; probe < kMaxProbes; probe++, entry = (entry + 1) & low_bits(entry_bits)) {
    // A stale key is harmless: at worst a page gets two entries, which the host unites.
    u64 found = keys[entry];
    if (found == 0) {
      found = atomicCAS(&keys[entry], 0, key);
      if (found == 0) {
        found = key;
        atomicMax(&slot_of(data)->end_ns, clock_ns());
      }
    }
    if (found == key) {
      unsigned* word = (unsigned*)(base + kBitmapsOffset) + (u64)entry * kBitmapWords + (unsigned)address % kPageBytes / 32;
      asm volatile("red.global.or.b32 [%0], %1;" ::"l"(word), "r"(bits));
      return;
    }
  }
  const u64 word_start = address & ~31ull;
  atomicMax(&slot_of(data)->inverted_low[mode], ~(word_start + __ffs(bits) - 1));
  atomicMax(&slot_of(data)->high[mode], word_start + 32 - __clz(bits));
}

// Lanes that continue their neighbour's access, or repeat it, leave the marking to that neighbour.
__device__ __forceinline__ void mark_for_warp(void* data, u64 address, unsigned size, unsigned mode) {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  const unsigned active = __activemask(), offset = (unsigned)address % 32;
  const u64 before = __shfl_up_sync(active, address, 1);
  const bool has_neighbour = active << 1 >> lane & 1;
  const bool continues = has_neighbour && offset != 0 && before + size == address;
  const unsigned lanes = __ffs(~(__ballot_sync(active, continues) >> lane >> 1));
  if (continues || (has_neighbour && before == address && lanes == 1)) return;
  mark(data, address, low_bits(lanes * size) << offset, mode);
}

// All lanes are given the same bulk operation. Its ends are aligned to 16 bytes.
__device__ __forceinline__ SanitizerPatchResult mark_bulk(void* data, u64 start, unsigned blocks, unsigned block_bits, unsigned mode) {
#pragma unroll 1
  for (u64 address = start, end = start + blocks * 16; data && address < end; address = (address | 31) + 1) {
    unsigned bits = block_bits * 0x10001u;
    if (address % 32) bits &= 0xffff0000u;
    if (end < (address | 31)) bits &= 0xffffu;
    if (bits) mark(data, address, bits, mode);
  }
  return SANITIZER_PATCH_SUCCESS;
}

}  // namespace

#define PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

PATCH on_block(void* data, uint64_t) {
  if (data && (threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    const u64 now = clock_ns();
    if ((blockIdx.x | blockIdx.y | blockIdx.z) == 0) slot_of(data)->start_ns = now;
    atomicMax(&slot_of(data)->end_ns, now);
  }
  return SANITIZER_PATCH_SUCCESS;
}

PATCH on_access(void* data, uint64_t, void* pointer, uint32_t size, uint32_t flags, const void* used_bytes) {
  constexpr unsigned kReads = SANITIZER_MEMORY_DEVICE_FLAG_READ, kWrites = SANITIZER_MEMORY_DEVICE_FLAG_WRITE;
  constexpr unsigned kSystem = SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_SYS | SANITIZER_MEMORY_DEVICE_FLAG_ATOMSYS;
  if (!data || flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) return SANITIZER_PATCH_SUCCESS;
  if (flags & kSystem) slot_of(data)->is_system_scoped = 1;
  const bool is_atomic = (flags & (kReads | kWrites)) == (kReads | kWrites) || flags & SANITIZER_MEMORY_DEVICE_FLAG_ATOMIC_WRITE_ONLY;
  const unsigned mode = is_atomic ? kAtomic : flags & kWrites ? kWrite : kRead;
  const u64 address = (u64)pointer;

  // The compiler widens loads over bytes that the source never reads.
  const unsigned used = mode == kRead && used_bytes ? *(const unsigned*)used_bytes & low_bits(size) : 0;
  if (used != 0 && used != low_bits(size)) {
    mark(data, address, used << address % 32, mode);
  } else {
    mark_for_warp(data, address, size, mode);
  }
  return SANITIZER_PATCH_SUCCESS;
}

PATCH on_async_copy(void* data, uint64_t, void* source, uint32_t, uint32_t size) {
  if (data && source) mark_for_warp(data, (u64)source, size, kRead);
  return SANITIZER_PATCH_SUCCESS;
}

PATCH on_bulk_load(void* data, uint64_t, uint64_t source, uint32_t, uint32_t, uint32_t mask_and_blocks, uint32_t) {
  return mark_bulk(data, source, mask_and_blocks & 0xffff, 0xffff, kRead);
}

PATCH on_bulk_store(void* data, uint64_t, uint64_t target, uint32_t, uint32_t mask_and_blocks, uint32_t has_mask) {
  return mark_bulk(data, target, mask_and_blocks & 0xffff, has_mask ? mask_and_blocks >> 16 : 0xffff, kWrite);
}

PATCH on_bulk_reduction(void* data, uint64_t, uint64_t target, uint32_t, uint32_t blocks) {
  return mark_bulk(data, target, blocks, 0xffff, kAtomic);
}

// A tensor map begins with its tensor's address. The host has the rest from the arguments.
PATCH on_tensor_load(void* data, uint64_t, uint64_t map) {
  if (data) {
    const u64 tensor = *(const u64*)map;
    mark(data, tensor, 1u << tensor % 32, kTensorLoad);
  }
  return SANITIZER_PATCH_SUCCESS;
}
