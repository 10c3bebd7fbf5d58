// Copies any view to any other through shared memory, in one pass over global memory. Serves
// transposes, shuffles, narrow items and ragged rows.
//
// A tile holds a few short axes whole, and two windows: one on the flattened axes that continue
// the source's runs, one on those that continue the target's. A block
//   1. lists the address of each of the tile's runs,
//   2. loads the source's runs in aligned chunks,
//   3. moves the items to where they lie in the target's runs, each thread walking along one axis,
//   4. stores the target's runs in aligned chunks.
// A window that would stick out is moved back, so all tiles are full and some bytes are stored
// twice with the same value. Source and target must not overlap.
//
// With the arrays ON and OFF this is one_hot of few classes. The classes are then a whole axis of
// the tile, which starts out filled with OFF, and step 3 sets one item for each label.
#include "common/labels.cuh"
#include "common/staging.cuh"
#include "map/operands.cuh"

// The values of the operands from ARRAY on, for one item. Only X is staged.
template <int ARRAY = 2, bool ANY = (ARRAY < ARRAYS && !has<ON>)>
struct Others {
  template <class Offsets>
  DEVICE Others(const Call&, const Offsets&) {}
};

template <int ARRAY>
struct Others<ARRAY, true> : Others<ARRAY + 1> {
  TypeOf<ARRAY> value;

  template <class Offsets>
  DEVICE Others(const Call& call, const Offsets& offsets)
      : Others<ARRAY + 1>(call, offsets),
        value(load<ARRAY>(call.address<ARRAY>() + offsets[ARRAY])) {}
};

struct Item {
  Source source;
  const Others<>& others;

  template <int ARRAY, class T>
  DEVICE T get() const {
    if constexpr (ARRAY == X) {
      return cast<T>(source);
    } else {
      return cast<T>(static_cast<const Others<ARRAY>&>(others).value);
    }
  }
};

// Some of Geometry::axes, flattened.
struct Group {
  Count first, rank;
};

struct Window {
  Group group;
  Divider tiles;
  i64 step, last_start;
};

// The runs of the source or of the target. They are numbered by the whole axes outside a run,
// then by the two windows; a window that lies inside the runs counts as one.
struct Side {
  Group whole;
  Divider whole_count, first_window_count;
  Count count, bytes, group_shift;
  Count table, start, pitch;  // in shared memory
  i64 low;                    // from a run's first item to its lowest byte

  DEVICE Runs<false> runs() const { return {count, bytes, group_shift}; }
};

// Only the start of each period belongs to the target. A place in a run, times the inverse, wraps
// round to the share of its period that lies before it (Lemire's method). That is exact while
// the place times the period is below 2^32; periods are under 100 bytes.
struct Gap {
  Count period, inverse, last_used;  // shares are in units of 2^-32
};

// What one step along an axis of the tile adds: bytes for each array, then these.
enum { SOURCE_RUN = ARRAYS, WALKED, UNIT_FIELDS };

struct Geometry {
  Window windows[2];
  Group batch;
  Count second_window_fastest, overlapping_window, shifted, prefetches, prefetch_shift, ragged;
  Side source, target;
  Gap gaps[GAPS ? GAPS : 1];           // from the longest period
  Count classes, class_step, wrapped;  // the last is what a negative label is raised by
  Count units, walk_extent, walk_step, walk_stride[ARRAYS];
  Axis<UNIT_FIELDS> unit_axes[UNIT_RANK];
  Axis<ARRAYS> axes[AXES];
};

struct Tile {
  const Geometry& geometry;
  u32 batch, numbers[2];

  DEVICE Tile(const Geometry& geometry) : geometry(geometry) {
    int fast = geometry.second_window_fastest;
    Division<u32> inner = geometry.windows[fast].tiles.divide(blockIdx.x);
    Division<u32> outer = geometry.windows[1 - fast].tiles.divide(inner.quotient);
    numbers[0] = fast ? outer.remainder : inner.remainder;
    numbers[1] = fast ? inner.remainder : outer.remainder;
    batch = outer.quotient;
  }

  DEVICE void find_run(i64 (&offsets)[ARRAYS], const Side& side, u32 run) const {
    Division<u32> whole = side.whole_count.divide(run);
    Division<u32> windows = side.first_window_count.divide(whole.quotient);
    move(offsets, geometry.batch, batch);
    move(offsets, side.whole, whole.remainder);
    move(offsets, geometry.windows[0].group, start(0) + windows.remainder);
    move(offsets, geometry.windows[1].group, start(1) + windows.quotient);
  }

  DEVICE Index start(int window) const {
    const Window& cut = geometry.windows[window];
    return min(numbers[window] * Index(cut.step), Index(cut.last_start));
  }

  DEVICE void move(i64 (&offsets)[ARRAYS], Group group, Index index) const {
    if (group.rank == 0) return;
    int last = group.first + group.rank - 1;
#pragma unroll 1
    for (int axis = group.first; axis < last; ++axis) {
      Division<Index> split = geometry.axes[axis].extent.divide(index);
      advance(offsets, geometry.axes + axis, 1, split.remainder);
      index = split.quotient;
    }
    advance(offsets, geometry.axes + last, 1, index);
  }

  DEVICE Trim trim() const {
    int window = geometry.overlapping_window;
    u32 number = window ? numbers[1] : numbers[0];
    u32 tiles = geometry.windows[window != 0].tiles.divisor;
    return {window >= 0 && number > 0, window >= 0 && number + 1 < tiles, bool(geometry.ragged)};
  }
};

// A source run's entry also holds the offsets of the other operands.
constexpr int SOURCE_ENTRY = ARRAYS > 2 && !has<ON> ? ARRAYS : 1;

DEVICE i64* table(char* shared, const Side& side) { return &item_at<i64>(shared + side.table); }

DEVICE void list_runs(const Call& call, const Tile& tile, char* shared) {
  const Side &source = tile.geometry.source, &target = tile.geometry.target;
#pragma unroll 1
  for (int run = threadIdx.x; run < source.count + target.count; run += blockDim.x) {
    bool of_source = run < source.count;
    i64 offsets[ARRAYS] = {};
    tile.find_run(offsets, of_source ? source : target, of_source ? run : run - source.count);
    if (of_source) {
      offsets[X] += reinterpret_cast<i64>(call.address<X>() + source.low);
      i64* entry = table(shared, source) + run * SOURCE_ENTRY;
#pragma unroll
      for (int i = 0; i < SOURCE_ENTRY; ++i) entry[i] = offsets[i];
    } else {
      char* address = call.address<OUT>() + offsets[OUT];
      table(shared, target)[run - source.count] = reinterpret_cast<i64>(address);
    }
  }
}

// Finds the runs of one side by their table. The source's lie in shared memory as they do in
// chunks.
template <int ENTRY, bool KEEPS_RESIDUE>
struct Listing {
  const i64* entries;
  char* start;
  int pitch;

  DEVICE Listing(char* shared, const Side& side)
      : entries(&item_at<i64>(pinned_shared(shared + side.table))),
        start(pinned_shared(shared + side.start)),
        pitch(side.pitch) {}

  DEVICE Run operator()(int run) const {
    char* address = in_global_memory(reinterpret_cast<char*>(entries[run * ENTRY]));
    return {address, start + run * pitch + (KEEPS_RESIDUE ? residue(address, CHUNK) : 0)};
  }
};
using SourceListing = Listing<SOURCE_ENTRY, true>;

// One thread's walk through the tile.
struct Walk {
  const Call& call;
  const Geometry& geometry;
  const char* from;
  char* to;
  int offsets[ARRAYS] = {};  // of the other operands, which span less than 2 GiB
  int left;
  Target on;

  DEVICE Walk(const Call& call, const Geometry& geometry, SourceListing source, char* target,
              u32 unit)
      : call(call), geometry(geometry) {
    int fields[UNIT_FIELDS] = {};
    advance(fields, geometry.unit_axes, UNIT_RANK, unit);
    int run = fields[SOURCE_RUN];
    from = source(run).shared - int(geometry.source.low) + fields[X];
    to = target + fields[OUT];
    left = geometry.walk_extent - fields[WALKED];
#pragma unroll
    for (int i = 2; i < SOURCE_ENTRY; ++i) {
      offsets[i] = source.entries[run * SOURCE_ENTRY + i] + fields[i];
    }
    if constexpr (has<ON>) on = item_at<Target>(call.address<ON>());
  }

  template <class Value>
  DEVICE void place(char* item, Value value, const Others<>& others) const {
    if constexpr (has<ON>) {
      auto position = short_position(value, geometry.wrapped);
      if (position < u32(geometry.classes)) {
        item_at<Target>(item + int(position) * geometry.class_step) = on;
      }
    } else {
      item_at<Target>(item) = result_of(Item{value, others});
    }
  }

  // Moves COUNT items at a time while there are as many, then the rest in smaller batches.
  template <int COUNT>
  DEVICE void move(Others<> others) {
    int from_stride = geometry.walk_stride[X], to_stride = geometry.walk_stride[OUT];
#pragma unroll 1
    while (left > (COUNT - 1) * geometry.walk_step) {
      Source values[COUNT];
#pragma unroll
      for (int i = 0; i < COUNT; ++i) values[i] = item_at<Source>(from + i * from_stride);
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        if (OTHERS_VARY) others = Others<>(call, offsets);
        place(to + i * to_stride, values[i], others);
#pragma unroll
        for (int array = 2; array < SOURCE_ENTRY; ++array)
          offsets[array] += geometry.walk_stride[array];
      }
      from += COUNT * from_stride;
      to += COUNT * to_stride;
      left -= COUNT * geometry.walk_step;
      if (COUNT < BATCH) break;
    }
    if constexpr (COUNT > 1) move<COUNT / 2>(others);
  }
};

DEVICE bool is_in_target(u32 at, const Gap* gaps) {
  bool inside = true;
#pragma unroll
  for (int i = 0; i < GAPS; ++i) {
    u32 share = at * u32(gaps[i].inverse);
    inside &= share <= u32(gaps[i].last_used);
    at = __umulhi(share, gaps[i].period);
  }
  return inside;
}

// A sector that is written in part is costly, so each gets a single request.
template <class Locate>
DEVICE void store_runs_with_gaps(Runs<false> runs, const Gap* gaps, Locate locate) {
  constexpr int SIZE = sizeof(Target), COUNT = 4;
  runs.for_each(locate, [&](Run run, int member, int group) {
    // GAP_LANES threads take COUNT neighbouring steps, whose distances are then constants.
    int lane = member % GAP_LANES;
    int first = ((member - lane) * COUNT + lane) * SIZE - residue(run.global, SECTOR);
#pragma unroll 1
    for (; first < runs.bytes; first += group * COUNT * SIZE) {
      char *to = run.global + first, *from = run.shared + first;
#pragma unroll
      for (int ahead = 0; ahead < COUNT * GAP_LANES * SIZE; ahead += GAP_LANES * SIZE) {
        u32 at = first + ahead;
        if ((at < u32(runs.bytes)) & is_in_target(at, gaps)) {
          item_at<Target>(to + ahead) = item_at<Target>(from + ahead);
        }
      }
    }
  });
}

template <class Locate>
DEVICE void prefetch_sectors(Runs<false> runs, Locate locate) {
  runs.for_each(locate, [&](Run run, int member, int group) {
    int at = member * SECTOR - residue(run.global, SECTOR);
#pragma unroll 1
    for (; at < runs.bytes; at += group * SECTOR) prefetch(run.global + max(at, 0));
  });
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    copy_tiled(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Geometry& geometry = arguments.geometry;
  const Side &source = geometry.source, &target = geometry.target;
  Tile tile(geometry);

  char* shared = shared_memory();
  SourceListing source_run(shared, source);
  Listing<1, false> target_run(shared, target);

  list_runs(call, tile, shared);
  __syncthreads();

  let_next_start();
  load_runs<WHOLE_CACHE_LINES>(source.runs(), call.bounds(X), source_run);
  Trim trim = tile.trim();

  if (geometry.prefetches && GAPS > 0) {
    prefetch_sectors({target.count, target.bytes, geometry.prefetch_shift}, target_run);
  } else if (geometry.prefetches) {
    prefetch_partial_sectors(target.runs(), trim, target_run);
  }
  if constexpr (has<OFF>) {
    fill_shared(target.start, target.start + target.count * target.pitch,
                item_at<Target>(call.address<OFF>()));
  }
  wait_for_copies();
  __syncthreads();

#pragma unroll 1
  for (u32 unit = threadIdx.x; unit < geometry.units; unit += blockDim.x) {
    Walk walk(call, geometry, source_run, target_run.start, unit);
    walk.move<BATCH>(Others<>(call, walk.offsets));
  }
  __syncthreads();

  if constexpr (GAPS > 0) {
    store_runs_with_gaps(target.runs(), geometry.gaps, target_run);
  } else {
    store_runs<Target>(target.runs(), trim, geometry.shifted, target_run);
  }
}
