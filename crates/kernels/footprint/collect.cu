// Runs after a patched kernel or graph, in its stream: sends its pages to the host and clears them.
#include "clock.h"
#include "layout.h"

namespace {

constexpr unsigned WARP = 0xffffffffu;
constexpr unsigned PAGE_VECTORS = PAGE_ELEMENTS / sizeof(uint4);
constexpr unsigned VECTORS_PER_LANE = PAGE_VECTORS / 32;

__device__ unsigned slot_of(u64 key) { return (unsigned)key % COUNTERS_OFFSET / SLOT_BYTES; }

// Waits while the ring is full. The host's reader makes no CUDA call, so it cannot be waiting for us.
__device__ u64 reserve(Counters* counters, Ring* ring, unsigned cells) {
  const u64 first = atomicAdd(&counters->cells_reserved, cells);
  u64 consumed = *(volatile u64*)&counters->cells_consumed;
  while (first + cells > consumed + RING_CELLS) {
    __nanosleep(1000);
    consumed = *(volatile u64*)&ring->cells_consumed;
    atomicMax(&counters->cells_consumed, consumed);
  }
  return first;
}

template <class Item> __device__ Item* payload(Ring* ring, u64 head, unsigned index) {
  constexpr unsigned PER_CELL = sizeof(Cell) / sizeof(Item);
  return (Item*)ring->cells + ((head + 1) * PER_CELL + index) % (RING_CELLS * PER_CELL);
}

// Four marks, each 0 or 1, as four bits.
__device__ unsigned as_bits(unsigned marks) { return marks * 0x10204080u >> 28; }

__device__ void publish(Ring* ring, u64 head, u64 key, unsigned kind, unsigned first = 0, unsigned end = 0) {
  const u64 contents = u64(end) << CONTENTS_END_SHIFT | first << CONTENTS_FIRST_SHIFT | kind;
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(&ring->cells[head % RING_CELLS]), "l"(key), "l"(contents) : "memory");
}

// The whole warp works on one page. Most pages are one run of elements, and need no bitmap sent.
__device__ void send_page(Counters* counters, Ring* ring, u64 key, uint4* marks, unsigned lane) {
  unsigned bits[VECTORS_PER_LANE], count = 0, first = PAGE_ELEMENTS, end = 0;
  for (unsigned i = 0; i < VECTORS_PER_LANE; i++) {
    const uint4 loaded = __ldcg(marks + i * 32 + lane);
    bits[i] = as_bits(loaded.x) | as_bits(loaded.y) << 4 | as_bits(loaded.z) << 8 | as_bits(loaded.w) << 12;
  }
  for (unsigned i = 0; i < VECTORS_PER_LANE; i++) {
    if (!bits[i]) continue;
    const unsigned vector = i * 32 + lane;
    marks[vector] = {};
    count += __popc(bits[i]);
    first = min(first, vector * 16 + __ffs(bits[i]) - 1);
    end = vector * 16 + 32 - __clz(bits[i]);
  }
  for (unsigned distance = 16; distance; distance /= 2) {
    count += __shfl_xor_sync(WARP, count, distance);
    first = min(first, __shfl_xor_sync(WARP, first, distance));
    end = max(end, __shfl_xor_sync(WARP, end, distance));
  }
  if (count == 0) return;

  const bool is_run = count == end - first;
  u64 head = lane == 0 ? reserve(counters, ring, is_run ? 1 : 1 + PAGE_ELEMENTS / 8 / sizeof(Cell)) : 0;
  head = __shfl_sync(WARP, head, 0);
  if (!is_run) {
    for (unsigned i = 0; i < VECTORS_PER_LANE; i++) *payload<unsigned short>(ring, head, i * 32 + lane) = bits[i];
    __threadfence_system();
    __syncwarp();
  }
  if (lane == 0) publish(ring, head, key, is_run ? kind::RUN : kind::BITMAP, first, end);
}

__device__ void send_slot(Counters* counters, Ring* ring, Slot* slot, unsigned index) {
  constexpr unsigned VECTORS = sizeof(Slot) / sizeof(uint4);
  const u64 head = reserve(counters, ring, 1 + sizeof(Slot) / sizeof(Cell));
  for (unsigned vector = 0; vector < VECTORS; vector++) {
    *payload<uint4>(ring, head, vector) = __ldcg((uint4*)slot + vector);
    ((uint4*)slot)[vector] = {};
  }
  __threadfence_system();
  publish(ring, head, index * SLOT_BYTES | KEY_IN_USE, kind::DONE);
}

}  // namespace

// One thread per entry of the table.
extern "C" __global__ void collect(u64 base, Ring* ring, unsigned first_slot, unsigned slot_count) {
  Slot* slots = (Slot*)base;
  Counters* counters = (Counters*)(base + COUNTERS_OFFSET);
  u64* keys = (u64*)(base + KEYS_OFFSET);
  const unsigned entry = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
  // A lone kernel ended just now. For a graph's nodes, the patch's last look at the clock must do.
  if (entry == 0 && slot_count == 1) atomicMax(&slots[first_slot].end_ns, clock_ns());

  const u64 key = __ldcg(keys + entry);
  const bool is_ours = key != 0 && slot_of(key) - first_slot < slot_count;
  for (unsigned lanes = __ballot_sync(WARP, is_ours); lanes; lanes &= lanes - 1) {
    const unsigned owner = __ffs(lanes) - 1;
    uint4* marks = (uint4*)(base + MARKS_OFFSET) + u64(entry - lane + owner) * PAGE_VECTORS;
    send_page(counters, ring, __shfl_sync(WARP, key, owner), marks, lane);
  }
  // The marks are clear before another kernel can take their entry.
  __threadfence();
  __syncwarp();
  if (is_ours) keys[entry] = 0;

  // The last block to finish tells the host, whose ring then has every page before that word.
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(&slots[first_slot].blocks_done, 1) == gridDim.x - 1;
  __syncthreads();
  for (unsigned index = threadIdx.x; is_last && index < slot_count; index += blockDim.x) {
    send_slot(counters, ring, &slots[first_slot + index], first_slot + index);
  }
}

extern "C" __global__ void read_clock(Ring* ring) { ring->clock_ns = clock_ns(); }
