// The functions that the Sanitizer API splices into a program's kernels. They mark each element
// that is touched, and never wait for anything.
//
// A mark is a whole byte, so that a plain store sets it and the hardware merges a warp's stores.
// One bit per byte would need atomics, and merging those per warp costs more than it saves.
//
// The splice saves 148 bytes of registers for each thread at each access, and those stores are what
// a patched kernel waits for. Every register that a patch saves in turn adds to them, so on_access
// calls nothing and keeps within the 14 that are free. build.sh checks that.
#include <sanitizer_patching.h>
#include <stddef.h>
#include <stdint.h>
#include "clock.h"
#include "layout.h"

namespace {

// The table is never near full unless it overflows, and then a short search keeps that cheap.
constexpr unsigned MAX_PROBES = 32;

// The compiler cannot know that these addresses are global. Plain C++ would bring a path for every
// address space into each access.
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
  return (u64)data >> 32 << 32 | ((unsigned)(u64)data & ~(WORKSPACE_ALIGNMENT - 1)) + offset;
}

__device__ __forceinline__ unsigned slot_offset(void* data) { return (unsigned)(u64)data & (COUNTERS_OFFSET - SLOT_BYTES); }

#define SLOT_FIELD(data, field) in_workspace(data, slot_offset(data) + offsetof(Slot, field))

__device__ __forceinline__ unsigned hash_of(u64 key) {
  return (unsigned)(key >> 32) * 0x85ebca6bu + (unsigned)key * 0x9e3779b1u;
}

__device__ __forceinline__ unsigned entry_of(void* data, unsigned hash) { return __funnelshift_r(hash, 0, (unsigned)(u64)data); }

__device__ __forceinline__ u64 key_at(void* data, unsigned entry) { return in_workspace(data, KEYS_OFFSET + entry * 8); }

__device__ __forceinline__ u64 bound_at(void* data, unsigned field, u64 key) {
  return in_workspace(data, slot_offset(data) + field + (unsigned)(key & KEY_MODE_MASK) * 8);
}

// Atomics on one word take turns across the whole device, and nearly all would change nothing.
__device__ __forceinline__ void widen(u64 bound, u64 value) {
  if (load(bound) < value) raise_to(bound, value);
}

// Marks aligned elements of 2^`scale` bytes in one page: bit 0 of `chosen` stands for the one at `address`.
__device__ __forceinline__ void mark(void* data, u64 address, unsigned scale, unsigned mode, unsigned chosen = 1) {
  u64 key = address >> scale >> PAGE_BITS << KEY_PAGE_SHIFT | slot_offset(data) | KEY_IN_USE | scale << KEY_SCALE_SHIFT | mode;
  // The element within its page, and above it the count of probes.
  unsigned progress = unsigned(address) >> scale & PAGE_ELEMENTS - 1;
  // The empty statements stop the compiler from keeping parts of these values in registers as well.
  asm volatile("" : "+l"(key), "+r"(progress), "+r"(chosen));
#pragma unroll 1
  do {
    asm volatile("" : "+l"(data));
    const unsigned entry = entry_of(data, hash_of(key + (progress >> PAGE_BITS) * 0x2545f491u));
    // A stale key is harmless: at worst a page gets two entries, which the host unites.
    u64 found = load(key_at(data, entry));
    if (found == 0 && (found = set_if_zero(key_at(data, entry), key)) == 0) {
      raise_to(SLOT_FIELD(data, end_ns), clock_ns());
      found = key;
    }
    if (found == key) {
      unsigned offset = MARKS_OFFSET + entry * PAGE_ELEMENTS + progress % PAGE_ELEMENTS;
#pragma unroll 1
      do {
        if (chosen & 1) set_flag(in_workspace(data, 0) + offset);
      } while (offset++, chosen >>= 1);
      return;
    }
    // A kernel that has overflowed the table would search it in vain at each access.
    asm volatile("" : "+l"(data), "+l"(key));
    if (load(bound_at(data, offsetof(Slot, high), key)) != 0) break;
  } while ((progress += PAGE_ELEMENTS) < MAX_PROBES * PAGE_ELEMENTS);
  // No room. Taken from the key, these need no registers in the loop.
  asm volatile("" : "+l"(data), "+l"(key));
  scale = key >> KEY_SCALE_SHIFT & KEY_SCALE_MASK;
  const u64 first = key >> KEY_PAGE_SHIFT << PAGE_BITS | progress % PAGE_ELEMENTS;
  widen(bound_at(data, offsetof(Slot, inverted_low), key), ~(first << scale));
  widen(bound_at(data, offsetof(Slot, high), key), first + (32 - __clz(chosen)) << scale);
}

__device__ __forceinline__ u64 grid_id() {
  u64 id;
  asm("mov.u64 %0, %%gridid;" : "=l"(id));
  return id;
}

// The kernels of a chain in a graph all get the same user data, so each finds its own slot.
__device__ __forceinline__ void* own_slot(void* data) {
  const unsigned low = (unsigned)(u64)data, high = (u64)data >> 32;
  constexpr unsigned SHIFT = USER_DATA_SLOTS_SHIFT - 32;
  return (void*)(u64(high & (1 << SHIFT) - 1) << 32 | low + ((unsigned)grid_id() & high >> SHIFT) * SLOT_BYTES);
}

__device__ __forceinline__ unsigned scale_of(unsigned size) { return 31 - __clz(size); }

// All lanes are given the same bulk operation, in blocks of 16 bytes of which it uses `used_bytes`.
__device__ __forceinline__ SanitizerPatchResult mark_bulk(void* data, u64 start, unsigned blocks, unsigned used_bytes, unsigned mode) {
  const bool is_whole = used_bytes == 0xffff;
#pragma unroll 1
  for (unsigned block = 0; data && used_bytes && block < blocks; block++) {
    mark(own_slot(data), start + block * 16, is_whole ? 4 : 0, mode, is_whole ? 1 : used_bytes);
  }
  return SANITIZER_PATCH_SUCCESS;
}

constexpr unsigned READS = SANITIZER_MEMORY_DEVICE_FLAG_READ, WRITES = SANITIZER_MEMORY_DEVICE_FLAG_WRITE;
constexpr unsigned SYSTEM_SCOPED = SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_SYS | SANITIZER_MEMORY_DEVICE_FLAG_ATOMSYS;
constexpr unsigned STRONG = SYSTEM_SCOPED | SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_GPU;

__device__ __forceinline__ unsigned mode_of(unsigned flags) {
  static_assert(READS - 1 == mode::READ && WRITES - 1 == mode::WRITE && (READS | WRITES) - 1 == mode::ATOMIC);
  const unsigned mode = flags & SANITIZER_MEMORY_DEVICE_FLAG_ATOMIC_WRITE_ONLY ? mode::ATOMIC : (flags - 1) & (READS | WRITES);
  return mode == mode::WRITE && flags & STRONG ? mode::STRONG_WRITE : mode;
}

// `used` has a bit for each byte of the access that counts. With none, all do.
__device__ __forceinline__ SanitizerPatchResult mark_access(void* data, void* address, unsigned size, unsigned mode, unsigned used) {
  const unsigned all = __funnelshift_lc(~0u, 0, size);
  used &= all;
  const bool is_partial = used != 0 && used != all;
  mark(data, (u64)address, is_partial ? 0 : scale_of(size), mode, is_partial ? used : 1);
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
  if (!data || flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) return SANITIZER_PATCH_SUCCESS;
  data = own_slot(data);
  if (flags & SYSTEM_SCOPED) set_flag(SLOT_FIELD(data, is_system_scoped));
  // The compiler widens loads over bytes that the source never reads.
  const unsigned used = flags & WRITES || !used_bytes ? 0 : *(const unsigned*)used_bytes;
  return mark_access(data, address, size, mode_of(flags), used);
}

PATCH on_async_copy(void* data, uint64_t, void* source, uint32_t, uint32_t size) {
  return data && source ? mark_access(own_slot(data), source, size, mode::READ, 0) : SANITIZER_PATCH_SUCCESS;
}

// From version 13.5 on, the library says how many of the last bytes are zeroes and not read.
PATCH on_padded_async_copy(void* data, uint64_t, void* source, uint32_t, uint32_t size, uint32_t zeroes) {
  return data && source ? mark_access(own_slot(data), source, size, mode::READ, (1u << size - zeroes) - 1) : SANITIZER_PATCH_SUCCESS;
}

PATCH on_bulk_load(void* data, uint64_t, uint64_t source, uint32_t, uint32_t, uint32_t mask_and_blocks, uint32_t) {
  return mark_bulk(data, source, mask_and_blocks & 0xffff, 0xffff, mode::READ);
}

PATCH on_bulk_store(void* data, uint64_t, uint64_t target, uint32_t, uint32_t mask_and_blocks, uint32_t has_mask) {
  return mark_bulk(data, target, mask_and_blocks & 0xffff, has_mask ? mask_and_blocks >> 16 : 0xffff, mode::WRITE);
}

PATCH on_bulk_reduction(void* data, uint64_t, uint64_t target, uint32_t, uint32_t blocks) {
  return mark_bulk(data, target, blocks, 0xffff, mode::ATOMIC);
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
  if (data) mark(own_slot(data), *(const u64*)map, 0, mode::TENSOR_LOAD);
  return SANITIZER_PATCH_SUCCESS;
}
