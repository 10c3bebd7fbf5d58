// Moves runs of bytes between global and shared memory in aligned 16-byte chunks, whatever the
// runs' own alignment. The whole block takes part.
#include "common/arguments.cuh"

constexpr int CHUNK = 16;
constexpr int SECTOR = 32;

struct Run {
  char *global, *shared;
};

DEVICE int residue(const char* address, int period) {
  return reinterpret_cast<u64>(address) & (period - 1);
}

// Runs that are evenly spaced. Those a period apart lie alike in their sectors.
struct Series {
  int period;  // at most the number of groups, or else of all the runs
  i64 global_step;
  int shared_step;
};

// Short runs are best moved IN_SERIES: a thread then works out its chunks once, for all its runs.
template <bool IN_SERIES>
struct Runs {
  int count, bytes;
  int group_shift;  // a run is moved by this power of two threads: up to a warp, or all
  Series series = {};

  // Calls visit(run, place in the group, size of the group); in series, for the first period only.
  template <class Locate, class Visit>
  DEVICE void for_each(Locate locate, Visit visit) const {
    int group = pinned(min(1 << group_shift, int(blockDim.x)));
    int member = threadIdx.x & ((1 << group_shift) - 1);
    int groups = pinned(max(1, int(blockDim.x >> group_shift)));
    int end = IN_SERIES ? min(count, series.period) : count;
#pragma unroll 1
    for (int run = threadIdx.x >> group_shift; run < end; run += groups) {
      visit(locate(run), member, group);
    }
  }

  // Calls visit(global, shared) for a place in a run, and for the same in the rest of its series.
  template <class Visit>
  DEVICE void repeat(char* global, char* shared, Visit visit) const {
    if constexpr (!IN_SERIES) return visit(global, shared);
#pragma unroll 1
    for (int run = threadIdx.x >> group_shift; run < count; run += series.period) {
      visit(global, shared);
      global += series.global_step;
      shared += series.shared_step;
    }
  }

  // Visits the chunks that start in [first, end). They are dealt out from a sector's edge, so that
  // both chunks of a sector travel in one request.
  template <class Visit>
  DEVICE void for_each_chunk(Run run, int first, int end, int member, int group,
                             Visit visit) const {
    int at = first - residue(run.global + first, SECTOR) + member * CHUNK, step = group * CHUNK;
    if (at < first) at += step;
    char *global = run.global + at, *shared = run.shared + at;
#pragma unroll 1
    for (int left = end - at; left > 0; left -= step, global += step, shared += step) {
      repeat(global, shared, visit);
    }
  }
};

// The part of a run that is made of whole chunks.
struct Body {
  int first, end;

  DEVICE Body(const char* global, int bytes) {
    first = min(bytes, -residue(global, CHUNK) & (CHUNK - 1));
    end = first + ((bytes - first) & -CHUNK);
  }
};

template <class Item>
DEVICE void copy_items(char* to, const char* from, int first, int end, int member, int group) {
#pragma unroll 1
  for (int at = first + member * sizeof(Item); at < end; at += group * sizeof(Item)) {
    item_at<Item>(to + at) = item_at<Item>(from + at);
  }
}

// Starts to load the chunks that cover each run. A run's two addresses must be equal modulo 16,
// and up to 15 bytes on either side of the shared one are overwritten.
template <bool WHOLE_CACHE_LINES, bool IN_SERIES, class Locate>
DEVICE void load_runs(Runs<IN_SERIES> runs, Bounds bounds, Locate locate) {
  wait_for_previous_grid();
  // Comparing the low bits alone is enough: the careful path is right for any run.
  u32 low = pinned(u32(reinterpret_cast<u64>(bounds.low)));
  u32 high = pinned(u32(reinterpret_cast<u64>(bounds.high)) - runs.bytes);
  auto may_stick_out = [=](Run run) {
    u32 start = reinterpret_cast<u64>(run.global);
    return start - low < CHUNK || high - start < CHUNK;
  };
  bool careful = !IN_SERIES || may_stick_out(locate(0)) || may_stick_out(locate(runs.count - 1));
  if (careful) runs.series.period = runs.count;
  runs.for_each(locate, [&](Run run, int member, int group) {
    int first = -residue(run.global, CHUNK), end = runs.bytes;
    if (careful && may_stick_out(run)) {
      Body body(run.global, runs.bytes);
      copy_items<u8>(run.shared, run.global, 0, body.first, member, group);
      copy_items<u8>(run.shared, run.global, body.end, runs.bytes, member, group);
      first = body.first;
      end = body.end;
    }
    runs.for_each_chunk(run, first, end, member, group, [](char* global, char* shared) {
      copy_async<WHOLE_CACHE_LINES>(shared, global);
    });
  });
}

template <class Item>
DEVICE Chunk repeated(Item value) {
  Item items[CHUNK / sizeof(Item)];
#pragma unroll
  for (Item& item : items) item = value;
  Chunk chunk;
  memcpy(&chunk, items, CHUNK);
  return chunk;
}

// Fills the chunks of shared memory that start in [first, end).
template <class Item>
DEVICE void fill_shared(int first, int end, Item value) {
  Chunk chunk = repeated(value);
  chunk = {pinned(chunk.x), pinned(chunk.y), pinned(chunk.z), pinned(chunk.w)};
  char* shared = pinned_shared(shared_memory());
#pragma unroll 2
  for (int at = first + threadIdx.x * CHUNK; at < end; at += blockDim.x * CHUNK) {
    item_at<Chunk>(shared + at) = chunk;
  }
}

// The 16 bytes that start `shift` bytes into two chunks.
DEVICE Chunk shifted_chunk(Chunk low, Chunk high, int shift) {
  u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = shift & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], shift * 8);
  return {words[0], words[1], words[2], words[3]};
}

DEVICE Chunk read_shifted(const char* aligned, int shift) {
  return shifted_chunk(item_at<Chunk>(aligned), item_at<Chunk>(aligned + CHUNK), shift);
}

// A store that fills only part of a 32-byte sector costs as much as about a hundred bytes of
// whole ones. So short runs overlap their neighbours by a sector, and an end with such a
// neighbour is trimmed back to the sector's edge.
struct Trim {
  bool head, tail;
  bool ragged;  // some run may start or end inside a chunk
};

// A partial store is far cheaper if its sector is already in the L2 cache.
template <class Runs, class Locate>
DEVICE void prefetch_partial_sectors(Runs runs, Trim trim, Locate locate) {
  if (trim.head && trim.tail) return;
#pragma unroll 1
  for (int number = threadIdx.x; number < runs.count; number += blockDim.x) {
    char* start = locate(number).global;
    if (!trim.head && residue(start, SECTOR)) prefetch(start);
    if (!trim.tail && residue(start + runs.bytes, SECTOR)) prefetch(start + runs.bytes - 1);
  }
}

// Stores each run, and no byte outside it. Unless they are `shifted`, a run's two addresses must be
// equal modulo 16.
template <class Item, bool STREAMING = false, class Runs, class Locate>
DEVICE void store_runs(Runs runs, Trim trim, bool shifted, Locate locate) {
  auto store = [](char* to, Chunk chunk) {
    if (STREAMING) return store_streaming(to, chunk);
    item_at<Chunk>(to) = chunk;
  };
  int head_mask = pinned(trim.head ? SECTOR - 1 : CHUNK - 1);
  int tail_mask = pinned(trim.tail ? SECTOR - 1 : CHUNK - 1);
  runs.for_each(locate, [&](Run run, int member, int group) {
    int start = residue(run.global, SECTOR);
    int first = -start & head_mask, end = runs.bytes - ((start + runs.bytes) & tail_mask);
    if (shifted) {
      int shift = shared_residue(run.shared + first);
      runs.for_each_chunk({run.global, run.shared - shift}, first, end, member, group,
                          [&](char* to, char* from) { store(to, read_shifted(from, shift)); });
    } else {
      runs.for_each_chunk(run, first, end, member, group,
                          [&](char* to, char* from) { store(to, item_at<Chunk>(from)); });
    }
  });
  if (!trim.ragged || (trim.head && trim.tail)) return;
  runs.series.period = runs.count;
  runs.for_each(locate, [&](Run run, int member, int group) {
    Body body(run.global, runs.bytes);
    if (!trim.head) copy_items<Item>(run.global, run.shared, 0, body.first, member, group);
    if (!trim.tail) copy_items<Item>(run.global, run.shared, body.end, runs.bytes, member, group);
  });
}
