// Moves runs of bytes between global and shared memory in aligned 16-byte chunks, whatever the
// runs' own alignment. The whole block takes part.
#include "arguments.cuh"

constexpr int CHUNK = 16;
constexpr int SECTOR = 32;

struct Run {
  char* global;
  int shared;
};

DEVICE int phase(const char* address, int period) {
  return reinterpret_cast<u64>(address) & (period - 1);
}

struct Runs {
  int count, bytes;
  const Divider& slots;  // the most chunks that one run can touch

  // Calls visit(run, chunk) for every slot. ONE saves the division when there is a single run.
  template <bool ONE, class Locate, class Visit>
  DEVICE void for_each_slot(Locate locate, Visit visit) const {
    int total = ONE ? int(slots.divisor) : count * int(slots.divisor);
#pragma unroll 1
    for (int slot = threadIdx.x; slot < total; slot += blockDim.x) {
      Division<u32> split = ONE ? Division<u32>{0, u32(slot)} : slots.divide(u32(slot));
      visit(locate(int(split.quotient)), int(split.remainder) * CHUNK);
    }
  }
};

// The low address bits of the chunk that an array's bound cuts, which must be read byte by byte;
// bits that no chunk has, if the bound lies between chunks.
DEVICE u32 cut_chunk(const char* bound) {
  return pinned(phase(bound, CHUNK) ? u32(reinterpret_cast<u64>(bound)) & -CHUNK : 1);
}

// Starts to load the chunks that cover each run. A run's shared offset must equal its address
// modulo 16, and up to 15 bytes on either side of it are overwritten.
template <bool ONE, class Locate>
DEVICE void load_runs(Runs runs, Bounds bounds, Locate locate) {
  u32 first_edge = cut_chunk(bounds.low), last_edge = cut_chunk(bounds.high);
  runs.for_each_slot<ONE>(locate, [&](Run run, int offset) {
    offset -= phase(run.global, CHUNK);
    if (offset >= runs.bytes) return;
    const char* from = run.global + offset;
    char* to = shared_memory() + run.shared + offset;
    u32 low_bits = reinterpret_cast<u64>(from);
    if (low_bits == first_edge || low_bits == last_edge) {
#pragma unroll 1
      for (int byte = max(0, -offset); byte < min(CHUNK, runs.bytes - offset); ++byte) {
        to[byte] = from[byte];
      }
    } else {
      copy_async(to, from);
    }
  });
}

// The 16 bytes at any shared offset. Reads both aligned chunks that they lie in.
DEVICE Chunk read_chunk(int offset) {
  const Chunk* chunks = &item_at<Chunk>(shared_memory() + (offset & -CHUNK));
  Chunk low = chunks[0];
  if (offset % CHUNK == 0) return low;
  Chunk high = chunks[1];
  u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = offset & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = offset & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], offset * 8);
  return {words[0], words[1], words[2], words[3]};
}

// A store that fills only part of a 32-byte sector costs as much as about a hundred bytes of
// whole ones. So short runs overlap their neighbours by a sector, and an end with such a
// neighbour is trimmed back to the sector's edge.
struct Ends {
  bool ragged;  // some run may start or stop inside a chunk
  bool trim_head, trim_tail;
};

// Stores each run, and no byte outside it. Shared offsets need only suit Item.
template <bool ONE, class Item, class Locate>
DEVICE void store_runs(Runs runs, Ends ends, Locate locate) {
  int head_mask = ends.trim_head ? SECTOR - 1 : 0, tail_mask = ends.trim_tail ? SECTOR - 1 : 0;
  runs.for_each_slot<ONE>(locate, [&](Run run, int offset) {
    // Slots count from a sector's edge, so that one warp stores both of a sector's chunks.
    int start = phase(run.global, SECTOR);
    int first = -start & head_mask, last = runs.bytes - ((start + runs.bytes) & tail_mask);
    offset -= start;
    if (offset >= first && offset + CHUNK <= last) {
      item_at<Chunk>(run.global + offset) = read_chunk(run.shared + offset);
    }
  });
  if (!ends.ragged || (ends.trim_head && ends.trim_tail)) return;

  constexpr int SIZE = sizeof(Item), PER_RUN = 2 * CHUNK / SIZE;
#pragma unroll 1
  for (u32 slot = threadIdx.x; slot < runs.count * PER_RUN; slot += blockDim.x) {
    Run run = locate(int(slot / PER_RUN));
    int head = min(runs.bytes, -phase(run.global, CHUNK) & (CHUNK - 1));
    int offset = slot % PER_RUN * SIZE;
    bool wanted = offset < head && !ends.trim_head;
    if (offset >= CHUNK) {
      offset += head + ((runs.bytes - head) & -CHUNK) - CHUNK;
      wanted = offset < runs.bytes && !ends.trim_tail;
    }
    if (wanted) {
      item_at<Item>(run.global + offset) = item_at<Item>(shared_memory() + run.shared + offset);
    }
  }
}

// Stores runs in which only the first `used` bytes of each period belong to the array.
template <class Item, class Locate>
DEVICE void store_runs_with_gaps(int count, const Divider& items, int used, const Divider& period,
                                 Locate locate) {
#pragma unroll 4
  for (u32 slot = threadIdx.x; slot < count * u32(items.divisor); slot += blockDim.x) {
    Division<u32> split = items.divide(slot);
    Run run = locate(int(split.quotient));
    u32 offset = split.remainder * sizeof(Item);
    if (period.divide(offset).remainder < used) {
      item_at<Item>(run.global + offset) = item_at<Item>(shared_memory() + run.shared + offset);
    }
  }
}
