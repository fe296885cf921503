// What the patch, the collecting kernel and the host share. src/footprint.rs mirrors it.
//
// A workspace is device memory aligned to 16 MiB:
//
//   0        Slot[kSlots]        one per kernel in flight
//   8 MiB    Counters
//   9 MiB    key[entries]        an open-addressed table of pages
//   16 MiB   marks[entries]      one byte per element of that key's page
//
// A page is 8,192 elements of one size, and its key is
//
//   page << 24 | slot << 7 | in use << 6 | log2(element size) << 3 | mode
//
// A launch's user data tells the patch all of this without a load:
//
//   (slots of the launch - 1) << 48 | address of its first slot | 32 - log2(entries)
//
// A kernel's slot is its grid id modulo that count, which is a power of two. All zeroes is the idle
// state, which collecting restores.
#pragma once
#include <stdint.h>

typedef unsigned long long u64;

constexpr unsigned kWorkspaceAlignment = 16 << 20;
constexpr unsigned kCountersOffset = 8 << 20;
constexpr unsigned kKeysOffset = 9 << 20;
constexpr unsigned kMarksOffset = 16 << 20;
constexpr unsigned kSlotBytes = 128;
constexpr unsigned kPageBits = 13;
constexpr unsigned kPageElements = 1u << kPageBits;
constexpr unsigned kKeyPageShift = 24, kKeyInUse = 64, kKeyScaleShift = 3, kKeyModeMask = 7;

// For kTensorLoad, the marked byte is the first of a tensor that was loaded through a map.
// kStrongWrite is a volatile or release store.
enum Mode : unsigned { kRead, kWrite, kAtomic, kTensorLoad, kStrongWrite, kModes };

struct Slot {
  u64 start_ns, end_ns;
  // Per mode, what found no room in the table. The low end is inverted so that zero means none.
  u64 inverted_low[kModes], high[kModes];
  // The kernel used accesses of system scope, so it may be talking to the CPU.
  unsigned is_system_scoped;
  // In the first slot of a batch: how many blocks of the collecting kernel are done.
  unsigned blocks_done;
  u64 grid_id;
  // Around the blocks that it got from the device's own malloc.
  u64 heap_inverted_low, heap_high;
};
static_assert(sizeof(Slot) == kSlotBytes);

struct Counters {
  u64 cells_reserved;
  // A copy of the host's count, which is slow to read.
  u64 cells_consumed;
};

// Results reach the host through a ring in mapped memory. A message is one head cell and then its
// payload. Neither word of a head is zero, so the host knows when both are there, with no fence.
enum Kind : unsigned { kRun = 1, kBitmap, kDone };

struct alignas(16) Cell {
  // For kDone, only its slot counts.
  u64 key;
  // one past the last touched element << 32 | the first << 16 | kind
  u64 contents;
};

constexpr unsigned kRingCells = 1 << 20;

struct Ring {
  Cell cells[kRingCells];
  u64 cells_consumed;
  u64 clock_ns;
};

__device__ __forceinline__ u64 clock_ns() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
