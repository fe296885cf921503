// Generated from src/footprint/layout.rs, which explains it, by build.sh.
#pragma once

typedef unsigned long long u64;
typedef unsigned u32;

constexpr u32 WORKSPACE_ALIGNMENT = 16777216;
constexpr u32 COUNTERS_OFFSET = 8388608;
constexpr u32 KEYS_OFFSET = 9437184;
constexpr u32 MARKS_OFFSET = 16777216;
constexpr u32 SLOTS = 65536;
constexpr u32 SLOT_BYTES = 128;
constexpr u32 PAGE_BITS = 13;
constexpr u32 PAGE_ELEMENTS = 8192;
constexpr u32 KEY_PAGE_SHIFT = 24;
constexpr u32 KEY_IN_USE = 64;
constexpr u32 KEY_SCALE_SHIFT = 3;
constexpr u32 KEY_SCALE_MASK = 7;
constexpr u32 KEY_MODE_MASK = 7;
constexpr u32 USER_DATA_SLOTS_SHIFT = 48;
constexpr u32 CONTENTS_FIRST_SHIFT = 16;
constexpr u32 CONTENTS_END_SHIFT = 32;
constexpr u32 RING_CELLS = 1048576;

namespace mode {
constexpr u32 READ = 0;
constexpr u32 WRITE = 1;
constexpr u32 ATOMIC = 2;
constexpr u32 TENSOR_LOAD = 3;
constexpr u32 STRONG_WRITE = 4;
constexpr u32 COUNT = 5;
}

namespace kind {
constexpr u32 RUN = 1;
constexpr u32 BITMAP = 2;
constexpr u32 DONE = 3;
}

struct alignas(8) Slot {
  u64 start_ns;
  u64 end_ns;
  u64 inverted_low[mode::COUNT];
  u64 high[mode::COUNT];
  u32 is_system_scoped;
  u32 blocks_done;
  u64 grid_id;
  u64 heap_inverted_low;
  u64 heap_high;
};
static_assert(sizeof(Slot) == 128);

struct alignas(8) Counters {
  u64 cells_reserved;
  u64 cells_consumed;
};
static_assert(sizeof(Counters) == 16);

struct alignas(16) Cell {
  u64 key;
  u64 contents;
};
static_assert(sizeof(Cell) == 16);

struct alignas(16) Ring {
  Cell cells[RING_CELLS];
  u64 cells_consumed;
  u64 clock_ns;
};
static_assert(sizeof(Ring) == 16777232);
