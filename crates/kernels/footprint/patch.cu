// The functions that the Sanitizer API splices into a program's kernels. They mark each element
// that is touched, and never wait for anything.
//
// A mark is a whole byte, so that a plain store sets it and the hardware merges a warp's stores.
// One bit per byte would need atomics, and merging those per warp costs more than it saves.
#include <sanitizer_patching.h>
#include <stddef.h>
#include "layout.h"

namespace {

// The table is never near full unless it overflows, and then a short search keeps that cheap.
constexpr unsigned kMaxProbes = 32;

// The compiler cannot know that these addresses are global. Plain C++ would bring a path for every
// address space into each access, and with it spills, as a patch gets few registers.
__device__ __forceinline__ u64 load(u64 address) {
  u64 value;
  asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(address));
  return value;
}

__device__ __forceinline__ u64 set_if_zero(u64 address, u64 value) {
  asm volatile("atom.global.cas.b64 %0, [%1], 0, %0;" : "+l"(value) : "l"(address));
  return value;
}

__device__ __forceinline__ void raise_to(u64 address, u64 value) {
  asm volatile("red.global.max.u64 [%0], %1;" ::"l"(address), "l"(value));
}

__device__ __forceinline__ void set_flag(u64 address) {
  asm volatile("st.global.u8 [%0], 1;" ::"l"(address));
}

// The workspace is aligned, so places in it differ from `data` in their low half alone.
__device__ __forceinline__ u64 in_workspace(void* data, unsigned offset) {
  return (u64)data >> 32 << 32 | ((unsigned)(u64)data & ~(kWorkspaceAlignment - 1)) + offset;
}

__device__ __forceinline__ unsigned slot_offset(void* data) { return (unsigned)(u64)data & (kCountersOffset - kSlotBytes); }

#define SLOT_FIELD(data, field) in_workspace(data, slot_offset(data) + offsetof(Slot, field))

__device__ __forceinline__ unsigned hash_of(u64 key) {
  return (unsigned)(key >> 32) * 0x85ebca6bu + (unsigned)key * 0x9e3779b1u;
}

__device__ __forceinline__ unsigned entry_of(void* data, unsigned hash) { return __funnelshift_r(hash, 0, (unsigned)(u64)data); }

__device__ __forceinline__ u64 key_at(void* data, unsigned entry) { return in_workspace(data, kKeysOffset + entry * 8); }

__device__ __forceinline__ void set_mark(void* data, unsigned entry, unsigned element) {
  set_flag(in_workspace(data, 0) + (kMarksOffset + entry * kPageElements + element % kPageElements));
}

__device__ __forceinline__ u64 key_of(void* data, u64 element, unsigned scale, unsigned mode) {
  return element >> kPageBits << kKeyPageShift | slot_offset(data) | scale << kKeyScaleShift | kKeyInUse | mode;
}

// Marks the aligned element of 2^`scale` bytes at `address`.
__device__ __forceinline__ void mark(void* data, u64 address, unsigned scale, unsigned mode) {
  const u64 element = address >> scale, key = key_of(data, element, scale, mode);
  unsigned hash = hash_of(key);
#pragma unroll 1
  for (unsigned probe = 0; probe < kMaxProbes; probe++, hash += 0x2545f491u) {
    const unsigned entry = entry_of(data, hash);
    // A stale key is harmless: at worst a page gets two entries, which the host unites.
    u64 found = load(key_at(data, entry));
    if (found == 0 && (found = set_if_zero(key_at(data, entry), key)) == 0) {
      raise_to(SLOT_FIELD(data, end_ns), clock_ns());
      found = key;
    }
    if (found == key) return set_mark(data, entry, element);
  }
  raise_to(SLOT_FIELD(data, inverted_low) + mode * 8, ~address);
  raise_to(SLOT_FIELD(data, high) + mode * 8, address + (1 << scale));
}

// Nearly every access finds its page at the first try.
__device__ __forceinline__ bool mark_quickly(void* data, u64 address, unsigned scale, unsigned mode) {
  const u64 element = address >> scale, key = key_of(data, element, scale, mode);
  const unsigned entry = entry_of(data, hash_of(key));
  const bool is_found = load(key_at(data, entry)) == key;
  if (is_found) set_mark(data, entry, element);
  return is_found;
}

__device__ __forceinline__ u64 grid_id() {
  u64 id;
  asm("mov.u64 %0, %%gridid;" : "=l"(id));
  return id;
}

// The kernels of a chain in a graph all get the same user data, so each finds its own slot.
__device__ __forceinline__ void* own_slot(void* data) {
  const unsigned low = (unsigned)(u64)data, high = (u64)data >> 32;
  return (void*)(u64(high & 0xffff) << 32 | low + ((unsigned)grid_id() & high >> 16) * kSlotBytes);
}

__device__ __forceinline__ unsigned scale_of(unsigned size) { return 31 - __clz(size); }

// All lanes are given the same bulk operation, in blocks of 16 bytes of which it uses `used_bytes`.
__device__ __forceinline__ SanitizerPatchResult mark_bulk(void* data, u64 start, unsigned blocks, unsigned used_bytes, unsigned mode) {
  const unsigned scale = used_bytes == 0xffff ? 4 : 0;
#pragma unroll 1
  for (unsigned offset = 0; data && offset < blocks * 16; offset += 1 << scale) {
    if (used_bytes >> offset % 16 & 1) mark(own_slot(data), start + offset, scale, mode);
  }
  return SANITIZER_PATCH_SUCCESS;
}

constexpr unsigned kReads = SANITIZER_MEMORY_DEVICE_FLAG_READ, kWrites = SANITIZER_MEMORY_DEVICE_FLAG_WRITE;
constexpr unsigned kSystemScoped = SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_SYS | SANITIZER_MEMORY_DEVICE_FLAG_ATOMSYS;
constexpr unsigned kStrong = kSystemScoped | SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_GPU;
constexpr unsigned kRareFlags = kStrong | SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH | SANITIZER_MEMORY_DEVICE_FLAG_ATOMIC_WRITE_ONLY;

__device__ __forceinline__ unsigned mode_of(unsigned flags) {
  static_assert(kReads - 1 == kRead && kWrites - 1 == kWrite && (kReads | kWrites) - 1 == kAtomic);
  return (flags - 1) & (kReads | kWrites);
}

// The compiler widens loads over bytes that the source never reads. These are the bytes that it skips.
__device__ __forceinline__ unsigned skipped_bytes(unsigned size, unsigned flags, const void* used_bytes) {
  return flags & kWrites || !used_bytes ? 0 : __funnelshift_lc(~0u, 0, size) & ~*(const unsigned*)used_bytes;
}

// It is a call so that the registers that it needs are not saved on every access.
__device__ __noinline__ void mark_access(void* data, u64 address, unsigned size, unsigned flags, unsigned skipped) {
  if (flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) return;
  if (flags & kSystemScoped) set_flag(SLOT_FIELD(data, is_system_scoped));
  const unsigned mode = flags & SANITIZER_MEMORY_DEVICE_FLAG_ATOMIC_WRITE_ONLY ? kAtomic : mode_of(flags);
  const bool is_partial = skipped != 0 && __popc(skipped) != size;
  const unsigned scale = is_partial ? 0 : scale_of(size);
#pragma unroll 1
  for (unsigned offset = 0; offset < size; offset += 1 << scale) {
    if (!is_partial || !(skipped >> offset & 1)) mark(data, address + offset, scale, mode);
  }
  // A volatile or release store may be plain data or may raise a flag, so it is marked as both.
  if (mode == kWrite && flags & kStrong) mark(data, address, scale, kAtomic);
}

__device__ __forceinline__ SanitizerPatchResult access(void* data, void* address, unsigned size, unsigned flags, unsigned skipped) {
  if (!data) return SANITIZER_PATCH_SUCCESS;
  data = own_slot(data);
  if (((flags & kRareFlags) | skipped) != 0 || !mark_quickly(data, (u64)address, scale_of(size), mode_of(flags))) {
    mark_access(data, (u64)address, size, flags, skipped);
  }
  return SANITIZER_PATCH_SUCCESS;
}

}  // namespace

#define PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

PATCH on_block(void* data, uint64_t) {
  if (data && (threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    const u64 now = clock_ns();
    data = own_slot(data);
    if ((blockIdx.x | blockIdx.y | blockIdx.z) == 0) {
      raise_to(SLOT_FIELD(data, start_ns), now);
      raise_to(SLOT_FIELD(data, grid_id), grid_id());
    }
    raise_to(SLOT_FIELD(data, end_ns), now);
  }
  return SANITIZER_PATCH_SUCCESS;
}

PATCH on_access(void* data, uint64_t, void* address, uint32_t size, uint32_t flags, const void* used_bytes) {
  return access(data, address, size, flags, skipped_bytes(size, flags, used_bytes));
}

PATCH on_async_copy(void* data, uint64_t, void* source, uint32_t, uint32_t size) {
  return source ? access(data, source, size, kReads, 0) : SANITIZER_PATCH_SUCCESS;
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

PATCH on_malloc(void* data, uint64_t, void* block, uint64_t size) {
  if (data && block) {
    raise_to(SLOT_FIELD(own_slot(data), heap_inverted_low), ~(u64)block);
    raise_to(SLOT_FIELD(own_slot(data), heap_high), (u64)block + size);
  }
  return SANITIZER_PATCH_SUCCESS;
}

// A tensor map begins with its tensor's address. The host has the rest from the arguments.
PATCH on_tensor_load(void* data, uint64_t, uint64_t map) {
  if (data) mark(own_slot(data), *(const u64*)map, 0, kTensorLoad);
  return SANITIZER_PATCH_SUCCESS;
}
