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
//   page << 24 | slot << 7 | log2(element size) << 3 | in use << 2 | mode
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
constexpr unsigned kKeyPageShift = 24, kKeyScaleShift = 3, kKeyInUse = 4;

// For kTensorLoad, the marked byte is the first of a tensor that was loaded through a map.
enum Mode : unsigned { kRead, kWrite, kAtomic, kTensorLoad };

struct Slot {
  u64 start_ns, end_ns;
  // Per mode, what found no room in the table. The low end is inverted so that zero means none.
  u64 inverted_low[4], high[4];
  // The kernel used accesses of system scope, so it may be talking to the CPU.
  unsigned is_system_scoped;
  // In the first slot of a batch: how many blocks of the collecting kernel are done.
  unsigned blocks_done;
  u64 grid_id;
  // Around the blocks that it got from the device's own malloc.
  u64 heap_inverted_low, heap_high;
  u64 padding[2];
};
static_assert(sizeof(Slot) == kSlotBytes);

struct Counters {
  u64 cells_reserved;
  // A copy of the host's count, which is slow to read.
  u64 cells_consumed;
};

// Results reach the host through a ring in mapped memory. A message is one head cell, whose kind
// is written last, and then its payload.
enum Kind : unsigned { kNone, kRun, kBitmap, kDone };

struct Cell {
  unsigned kind;
  unsigned short slot, mode;
  u64 page;
  // The first touched element of the page, and one past the last.
  unsigned first, end;
  u64 element_bytes;
};
static_assert(sizeof(Cell) == 32);

constexpr unsigned kRingCells = 1 << 19;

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
