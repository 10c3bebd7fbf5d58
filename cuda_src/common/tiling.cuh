// The tile of reductions and of one_hot: slabs x items x columns.
//
// Items run along the reduced (or class) axes. Columns are the other axes that lie inside them in
// memory, and slabs those outside. The items of one slab and column are a line. An array is either
// staged in shared memory or read and written where it lies.
//
// A FOLDED line has two axes, with the columns between them in memory. Its tiles take the inner
// axis whole, and stage each such fold as if it were one wide item.
#include "common/staging.cuh"

enum { COLUMN, ITEM, SLAB, LEVELS };

template <int ARRAY>
constexpr bool is_staged = among<ARRAY, STAGED>;

template <int ARRAY>
struct Position {
  static constexpr int value = ARRAY;
};

template <int ARRAY = 0, class Visit>
DEVICE void for_each_array(Visit visit) {
  visit(Position<ARRAY>());
  if constexpr (ARRAY + 1 < ARRAYS) for_each_array<ARRAY + 1>(visit);
}

// How a level is cut into tiles. A step below the size makes them overlap.
struct Cut {
  i64 extent, step;
  Count size;
  Divider tiles;
};

// A staged tile is a single run, or one for each step of a level; the others lie inside the runs.
struct Stage {
  Count start, pitch[LEVELS];  // in shared memory
  Count run_level, run_pitch;  // LEVELS for a single run
  i64 run_stride;
  Count group_shift, period, shifted, prefetches, ragged;
};

struct Tiling {
  Cut cuts[LEVELS];
  Divider width;
  Divider interleaved;  // neighbouring blocks alternate among this many batches
  Count fold_inverse;   // 2^32 over a fold's items, rounded up
  Axis<ARRAYS> columns[COLUMN_RANK], items[ITEM_RANK], slabs[SLAB_RANK], batch[BATCH_RANK];
  Stage stages[STAGES];
};

struct Tile {
  const Call& call;
  const Tiling& tiling;
  Offset batch_offsets[ARRAYS] = {};
  u32 numbers[LEVELS];
  Index first[LEVELS];
  int count[LEVELS];
  char* bases[ARRAYS];  // of the tile in shared memory if the array is staged, else of the batch

  // Neighbours in the grid are so in memory, unless they are to share their lines.
  DEVICE Tile(const Call& call, const Tiling& tiling, u32 block, bool share_lines)
      : call(call), tiling(tiling) {
    if (share_lines) block = cut(ITEM, block);
    Division<u32> mixed = {block, 0};
    if (INTERLEAVES) mixed = tiling.interleaved.divide(block);
    block = cut(COLUMN, mixed.quotient);
    if (!share_lines) block = cut(ITEM, block);
    block = cut(SLAB, block);
    if (INTERLEAVES) block = block * u32(tiling.interleaved.divisor) + mixed.remainder;
    advance(batch_offsets, tiling.batch, BATCH_RANK, block);
    for_each_array([&](auto position) {
      constexpr int ARRAY = position.value;
      if constexpr (among<ARRAY, SCALARS>) {
        bases[ARRAY] = call.address<ARRAY>();
      } else if constexpr (!is_staged<ARRAY>) {
        bases[ARRAY] = call.address<ARRAY>() + batch_offsets[ARRAY];
        if (!among<ARRAY, ON_HOST>) bases[ARRAY] = pinned(bases[ARRAY]);
      }
    });
  }

  DEVICE u32 cut(int level, u32 block) {
    Division<u32> split = {block, 0};
    if (level != COLUMN || !ROWS) split = tiling.cuts[level].tiles.divide(block);
    numbers[level] = split.remainder;
    move_to(level, split.remainder * Index(tiling.cuts[level].step));
    return split.quotient;
  }

  DEVICE void move_to(int level, Index start) {
    const Cut& cut = tiling.cuts[level];
    first[level] = start;
    count[level] = start < Index(cut.extent) ? min(Index(cut.size), Index(cut.extent) - start) : 0;
    count[level] = level == COLUMN && ROWS ? 1 : pinned(count[level]);
  }

  DEVICE bool is_last(int level) const {
    return numbers[level] + 1 == u32(tiling.cuts[level].tiles.divisor);
  }

  // How many of a staged array's steps make up a distance on a level.
  template <class T>
  DEVICE T steps(int level, T distance) const {
    if (!FOLDED || level != ITEM) return distance;
    return tiling.items[0].extent.divide(Index(distance)).quotient;
  }

  // A staged array has a single stride on each level.
  template <int ARRAY>
  DEVICE char* origin() const {
    const Axis<ARRAYS>* axes[] = {tiling.columns, tiling.items + FOLDED, tiling.slabs};
    i64 offset = batch_offsets[ARRAY];
#pragma unroll
    for (int level = ROWS; level < LEVELS; ++level)
      offset += steps(level, first[level]) * axes[level]->stride[ARRAY];
    return call.address<ARRAY>() + offset;
  }

  template <int ARRAY, class Transfer>
  DEVICE void with_runs(Transfer transfer) const {
    const Stage& stage = tiling.stages[ARRAY];
    int runs = 1, low = 0, bytes = sizeof(TypeOf<ARRAY>);
    if (FOLDED && among<ARRAY, DENSE_ALONG_LINE>) bytes *= tiling.items[0].extent.divisor;
#pragma unroll
    for (int level = ROWS; level < LEVELS; ++level) {
      int last = steps(level, count[level]) - 1;
      int reach = level != stage.run_level ? last * stage.pitch[level] : 0;
      low += min(reach, 0);
      bytes += max(reach, -reach);
      runs += (level == stage.run_level) * last;
    }
    Run head = {pinned(origin<ARRAY>() + low), bases[ARRAY] + low};
    int period = stage.period;
    Series series = {period, period * stage.run_stride, period * stage.run_pitch};
    using StageRuns = Runs<among<ARRAY, SERIAL>>;
    transfer(
        StageRuns{count[ITEM] ? runs : 0, pinned(bytes), stage.group_shift, series}, [&](int run) {
          return Run{head.global + run * stage.run_stride, head.shared + run * stage.run_pitch};
        });
  }

  // Places the staged arrays' tiles in shared memory, and starts to load the inputs'.
  DEVICE void load() {
    for_each_array([&](auto position) {
      constexpr int ARRAY = position.value;
      if constexpr (ARRAY == OUT && OUT_REPLACES_X) {
        bases[ARRAY] = bases[X];
      } else if constexpr (is_staged<ARRAY>) {
        int start = tiling.stages[ARRAY].start + residue(origin<ARRAY>(), PERIOD);
        bases[ARRAY] = pinned_shared(shared_memory() + start);
        if constexpr (ARRAY != OUT) {
          with_runs<ARRAY>([&](auto runs, auto locate) {
            load_runs<WHOLE_CACHE_LINES>(runs, call.bounds(ARRAY), locate);
          });
        }
      }
    });
    if constexpr (is_staged<OUT>) prefetch_ends<OUT>();
  }

  template <int ARRAY>
  DEVICE void prefetch_ends() const {
    if (!tiling.stages[ARRAY].prefetches) return;
    with_runs<ARRAY>(
        [&](auto runs, auto locate) { prefetch_partial_sectors(runs, trim<ARRAY>(), locate); });
  }

  template <int ARRAY>
  DEVICE Trim trim() const {
    const Cut& cut = tiling.cuts[COLUMN];
    bool overlaps = !ROWS && tiling.stages[ARRAY].run_level == ITEM && cut.step < cut.size;
    return {overlaps && numbers[COLUMN] > 0, overlaps && !is_last(COLUMN),
            bool(tiling.stages[ARRAY].ragged)};
  }

  // Stores an array's tile, if it is staged, once every thread has written its share.
  template <int ARRAY, bool STREAMING = false>
  DEVICE void store() const {
    if constexpr (is_staged<ARRAY>) {
      bool shifted = OUT_REPLACES_X && tiling.stages[ARRAY].shifted;
      __syncthreads();
      with_runs<ARRAY>([&](auto runs, auto locate) {
        store_runs<TypeOf<ARRAY>, STREAMING>(runs, trim<ARRAY>(), shifted, locate);
      });
    }
  }
};

// Reads and writes through Self::address, with a default for an array that the call leaves out.
template <class Self>
struct Access {
  bool present = true;  // false for a place past the end of a line
  template <int ARRAY, class T>
  DEVICE T get(T absent = T()) const {
    if constexpr (has<ARRAY>) {
      if (present || among<ARRAY, PER_CALL>) return cast<T>(load<ARRAY>(address_of<ARRAY>()));
    }
    return absent;
  }

  template <int ARRAY, class T>
  DEVICE void set(T value) const {
    if constexpr (has<ARRAY>) {
      if (present) store<ARRAY>(address_of<ARRAY>(), cast<TypeOf<ARRAY>>(value));
    }
  }

  template <int ARRAY>
  DEVICE char* address_of() const {
    return static_cast<const Self*>(this)->template address<ARRAY>();
  }
};

struct Line : Access<Line> {
  const Tile& tile;
  int slab, column;
  Offset offsets[ARRAYS] = {};

  DEVICE Line(const Tile& tile, int slab, int column) : tile(tile), slab(slab), column(column) {
    advance(offsets, tile.tiling.slabs, SLAB_RANK, tile.first[SLAB] + slab);
    if (!ROWS) advance(offsets, tile.tiling.columns, COLUMN_RANK, tile.first[COLUMN] + column);
  }

  DEVICE const Call& call() const { return tile.call; }

  // Of the line's first item in the tile if the array is staged, else of its first of all.
  template <int ARRAY>
  DEVICE char* address() const {
    if constexpr (is_staged<ARRAY>) {
      const Count* pitch = tile.tiling.stages[ARRAY].pitch;
      return tile.bases[ARRAY] + slab * pitch[SLAB] + column * pitch[COLUMN];
    } else {
      return tile.bases[ARRAY] + (among<ARRAY, SCALARS> ? 0 : offsets[ARRAY]);
    }
  }
};

// Item `base + ahead` of a line's tile. In an unrolled loop only `ahead` changes, by a constant.
struct Item : Access<Item> {
  const Line& line;
  int base, ahead;
  char* held = nullptr;  // a copy of X from `base` on

  DEVICE Item(const Line& line, int base, int ahead = 0, bool present = true)
      : Access{present}, line(line), base(base), ahead(ahead) {}

  DEVICE const Call& call() const { return line.call(); }
  DEVICE Index index() const { return line.tile.first[ITEM] + base + ahead; }

  template <int ARRAY>
  DEVICE char* address() const {
    constexpr int SIZE = sizeof(TypeOf<ARRAY>);
    const Tiling& tiling = line.tile.tiling;
    char* start = line.address<ARRAY>();
    if constexpr (ARRAY == OUT && OUT_REPLACES_X) {
      return address<X>();
    } else if constexpr (among<ARRAY, SAME_ALONG_LINE>) {
      return start;
    } else if constexpr (is_staged<ARRAY> && FOLDED) {
      constexpr int INSIDE = among<ARRAY, DENSE_ALONG_LINE> ? SIZE : 0;
      int jump = tiling.stages[ARRAY].pitch[ITEM] - int(tiling.items[0].extent.divisor) * INSIDE;
      auto offset = [&](int item) -> int {
        return item * INSIDE + __umulhi(item, tiling.fold_inverse) * jump;
      };
      if (WHOLE_FOLDS_AHEAD) return opaque_shared(start + offset(base)) + offset(ahead);
      return start + offset(base + ahead);
    } else if constexpr (is_staged<ARRAY>) {
      int pitch = among<ARRAY, DENSE_ALONG_LINE> ? SIZE : int(tiling.stages[ARRAY].pitch[ITEM]);
      if (ARRAY == X && held) return held + ahead * SIZE;
      return opaque_shared(start + base * pitch) + ahead * pitch;
    } else if constexpr (ITEM_RANK == 1 || among<ARRAY, DENSE_ALONG_LINE>) {
      Offset stride = among<ARRAY, DENSE_ALONG_LINE> ? SIZE : tiling.items[0].stride[ARRAY];
      return start + i64(line.tile.first[ITEM] + base) * stride + i64(ahead) * stride;
    } else {
      Offset offsets[ARRAYS] = {};
      advance(offsets, tiling.items, ITEM_RANK, index());
      return start + offsets[ARRAY];
    }
  }
};
