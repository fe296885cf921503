// Runs after a patched kernel or graph, in its stream: sends its pages to the host and clears them.
#include "layout.h"

namespace {

constexpr unsigned kWarp = 0xffffffffu;
constexpr unsigned kBitmapVectors = kBitmapWords / 4;
constexpr unsigned kVectorsPerCell = sizeof(Cell) / sizeof(uint4);

// Waits while the ring is full. The host's reader makes no CUDA call, so it cannot be waiting for us.
__device__ u64 reserve(Counters* counters, Ring* ring, unsigned cells) {
  const u64 first = atomicAdd(&counters->cells_reserved, cells);
  u64 consumed = *(volatile u64*)&counters->cells_consumed;
  while (first + cells > consumed + kRingCells) {
    __nanosleep(1000);
    consumed = *(volatile u64*)&ring->cells_consumed;
    atomicMax(&counters->cells_consumed, consumed);
  }
  return first;
}

__device__ uint4* payload(Ring* ring, u64 head, unsigned vector) {
  return (uint4*)ring->cells + ((head + 1) * kVectorsPerCell + vector) % (kRingCells * kVectorsPerCell);
}

__device__ void publish(Ring* ring, u64 head, Cell message) {
  Cell* cell = &ring->cells[head % kRingCells];
  const unsigned kind = message.kind;
  message.kind = kNone;
  *cell = message;
  __threadfence_system();
  *(volatile unsigned*)&cell->kind = kind;
}

// The whole warp works on one page. Most pages are one run of bytes, and need no bitmap sent.
__device__ void send_page(Counters* counters, Ring* ring, u64 key, uint4* bitmap, unsigned lane) {
  unsigned count = 0, first = kPageBytes, end = 0;
#pragma unroll 8
  for (unsigned vector = lane; vector < kBitmapVectors; vector += 32) {
    const uint4 loaded = __ldcg(bitmap + vector);
    const unsigned words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    for (unsigned i = 0; i < 4; i++) {
      const unsigned word_start = (vector * 4 + i) * 32;
      count += __popc(words[i]);
      if (words[i]) first = min(first, word_start + __ffs(words[i]) - 1), end = word_start + 32 - __clz(words[i]);
    }
  }
  for (unsigned distance = 16; distance; distance /= 2) {
    count += __shfl_xor_sync(kWarp, count, distance);
    first = min(first, __shfl_xor_sync(kWarp, first, distance));
    end = max(end, __shfl_xor_sync(kWarp, end, distance));
  }
  if (count == 0) return;

  const bool is_run = count == end - first;
  u64 head = lane == 0 ? reserve(counters, ring, is_run ? 1 : 1 + kBitmapVectors / kVectorsPerCell) : 0;
  head = __shfl_sync(kWarp, head, 0);
  for (unsigned vector = lane; vector < kBitmapVectors; vector += 32) {
    if (!is_run) *payload(ring, head, vector) = __ldcg(bitmap + vector);
    bitmap[vector] = {};
  }
  is_run ? __threadfence() : __threadfence_system();
  __syncwarp();
  if (lane == 0) publish(ring, head, {is_run ? kRun : kBitmap, (unsigned short)(key >> 2), (unsigned short)(key & 3), key << 1 >> 19, first, end});
}

__device__ void send_slot(Counters* counters, Ring* ring, Slot* slot, unsigned index) {
  constexpr unsigned kVectors = sizeof(Slot) / sizeof(uint4);
  const u64 head = reserve(counters, ring, 1 + kVectors / kVectorsPerCell);
  for (unsigned vector = 0; vector < kVectors; vector++) {
    *payload(ring, head, vector) = __ldcg((uint4*)slot + vector);
    ((uint4*)slot)[vector] = {};
  }
  publish(ring, head, {kDone, (unsigned short)index});
}

}  // namespace

// One thread per entry of the table.
extern "C" __global__ void collect(u64 base, Ring* ring, unsigned first_slot, unsigned slot_count) {
  Slot* slots = (Slot*)base;
  Counters* counters = (Counters*)(base + kCountersOffset);
  u64* keys = (u64*)(base + kKeysOffset);
  const unsigned entry = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
  // A lone kernel ended just now. For a graph's nodes, the patch's last look at the clock must do.
  if (entry == 0 && slot_count == 1) atomicMax(&slots[first_slot].end_ns, clock_ns());

  const u64 key = __ldcg(keys + entry);
  const bool is_ours = key != 0 && (unsigned short)(key >> 2) - first_slot < slot_count;
  for (unsigned lanes = __ballot_sync(kWarp, is_ours); lanes; lanes &= lanes - 1) {
    const unsigned owner = __ffs(lanes) - 1;
    uint4* bitmap = (uint4*)(base + kBitmapsOffset) + u64(entry - lane + owner) * kBitmapVectors;
    send_page(counters, ring, __shfl_sync(kWarp, key, owner), bitmap, lane);
  }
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
