// The tile of the softmax family and of one_hot: slabs x items x columns.
//
// Items run along the reduced (or class) axes. Columns are the other axes that lie inside them in
// memory, and slabs those outside. The items of one slab and column are a line. An array is either
// staged in shared memory or read and written where it lies.
#include "staging.cuh"

enum { COLUMN, ITEM, SLAB, LEVELS };

// Where an array's tile is kept: staged as one run for each item, one for each slab, or one in all.
enum { DIRECT = 0, RUN_PER_ITEM = ITEM, RUN_PER_SLAB = SLAB, ONE_RUN = LEVELS };

template <int ARRAY>
constexpr int placement = ARRAY >= 0 && ARRAY < STAGES ? PLACEMENTS >> 2 * (ARRAY & 7) & 3 : DIRECT;

// How a level is cut into tiles. A step below the size makes them overlap.
struct Cut {
  i64 extent, step;
  Count size;
  Divider tiles;
};

struct Stage {
  Count start, pitch[LEVELS];  // in shared memory
  Divider slots;
  Count ragged;
};

struct Tiling {
  Cut cuts[LEVELS];
  Divider width;
  Axis<ARRAYS> columns[COLUMN_RANK], items[ITEM_RANK], slabs[SLAB_RANK], batch[BATCH_RANK];
  Stage stages[STAGES];
};

struct Tile {
  const Call& call;
  const Tiling& tiling;
  i64 batch_offsets[ARRAYS] = {};
  u32 numbers[LEVELS];
  Index first[LEVELS];
  int count[LEVELS];

  // The blocks of a cluster share their lines; otherwise neighbours in the grid are so in memory.
  DEVICE Tile(const Call& call, const Tiling& tiling, u32 block, bool clustered)
      : call(call), tiling(tiling) {
    if (clustered) block = cut(ITEM, block);
    block = cut(COLUMN, block);
    if (!clustered) block = cut(ITEM, block);
    advance(batch_offsets, tiling.batch, BATCH_RANK, cut(SLAB, block));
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
    if (level == COLUMN && ROWS) count[level] = 1;
  }

  DEVICE bool is_last(int level) const {
    return numbers[level] + 1 == u32(tiling.cuts[level].tiles.divisor);
  }

  // The next three serve staged arrays, which have a single stride on each level.
  template <int ARRAY>
  DEVICE i64 stride(int level) const {
    const Axis<ARRAYS>* axes[] = {tiling.columns, tiling.items, tiling.slabs};
    return axes[level]->stride[ARRAY];
  }

  template <int ARRAY>
  DEVICE char* origin() const {
    i64 offset = batch_offsets[ARRAY];
#pragma unroll
    for (int level = ROWS; level < LEVELS; ++level) offset += first[level] * stride<ARRAY>(level);
    return call.address<ARRAY>() + offset;
  }

  template <int ARRAY>
  DEVICE int shared_origin() const {
    if constexpr (ARRAY == OUT && OUT_REPLACES_X) return shared_origin<X>();
    return tiling.stages[ARRAY].start + phase(origin<ARRAY>(), CHUNK);
  }

  template <int ARRAY, class Transfer>
  DEVICE void with_runs(Transfer transfer) const {
    constexpr int OUTER = placement<ARRAY>;
    const Stage& stage = tiling.stages[ARRAY];
    int low = 0, bytes = sizeof(TypeOf<ARRAY>);
#pragma unroll
    for (int level = ROWS; level < OUTER; ++level) {
      int reach = (count[level] - 1) * stage.pitch[level];
      low += min(reach, 0);
      bytes += max(reach, -reach);
    }
    if (count[ITEM] == 0) return;
    Run head = {origin<ARRAY>() + low, shared_origin<ARRAY>() + low};
    if constexpr (OUTER == ONE_RUN) {
      transfer(Runs{1, bytes, stage.slots}, [&](int) { return head; });
    } else {
      transfer(Runs{count[OUTER], bytes, stage.slots}, [&](int run) {
        return Run{head.global + run * stride<ARRAY>(OUTER),
                   head.shared + run * stage.pitch[OUTER]};
      });
    }
  }

  // Starts to load an array's tile, if it is staged.
  template <int ARRAY>
  DEVICE void load() const {
    if constexpr (placement<ARRAY> != DIRECT) {
      with_runs<ARRAY>([&](Runs runs, auto locate) {
        load_runs<placement<ARRAY> == ONE_RUN>(runs, call.bounds<ARRAY>(), locate);
      });
    }
  }

  // Stores an array's tile, if it is staged, once every thread has written its share.
  template <int ARRAY>
  DEVICE void store() const {
    if constexpr (placement<ARRAY> != DIRECT) {
      const Cut& cut = tiling.cuts[COLUMN];
      bool overlaps = placement<ARRAY> == RUN_PER_ITEM && cut.step < cut.size;
      Ends ends = {bool(tiling.stages[ARRAY].ragged), overlaps && numbers[COLUMN] > 0,
                   overlaps && !is_last(COLUMN)};
      __syncthreads();
      with_runs<ARRAY>([&](Runs runs, auto locate) {
        store_runs<placement<ARRAY> == ONE_RUN, TypeOf<ARRAY>>(runs, ends, locate);
      });
    }
  }
};

// Reads and writes through Self::address, with a default for an array that the call leaves out.
template <class Self>
struct Access {
  template <int ARRAY, class T>
  DEVICE T get(T absent = T()) const {
    if constexpr (has<ARRAY>) return cast<T>(item_at<TypeOf<ARRAY>>(address_of<ARRAY>()));
    return absent;
  }

  template <int ARRAY, class T>
  DEVICE void set(T value) const {
    if constexpr (has<ARRAY>)
      item_at<TypeOf<ARRAY>>(address_of<ARRAY>()) = cast<TypeOf<ARRAY>>(value);
  }

  template <int ARRAY>
  DEVICE char* address_of() const {
    return static_cast<const Self*>(this)->template address<ARRAY>();
  }
};

struct Line : Access<Line> {
  const Tile& tile;
  int slab, column;
  i64 offsets[ARRAYS];

  DEVICE Line(const Tile& tile, int slab, int column) : tile(tile), slab(slab), column(column) {
#pragma unroll
    for (int array = 0; array < ARRAYS; ++array) offsets[array] = tile.batch_offsets[array];
    advance(offsets, tile.tiling.slabs, SLAB_RANK, tile.first[SLAB] + slab);
    if (!ROWS) advance(offsets, tile.tiling.columns, COLUMN_RANK, tile.first[COLUMN] + column);
  }

  // Of the line's first item in the tile if the array is staged, else of its first of all.
  template <int ARRAY>
  DEVICE char* address() const {
    if constexpr (placement<ARRAY> != DIRECT) {
      const Count* pitch = tile.tiling.stages[ARRAY].pitch;
      return shared_memory() + tile.shared_origin<ARRAY>() + slab * pitch[SLAB] +
             column * pitch[COLUMN];
    } else {
      return tile.call.address<ARRAY>() + (among<ARRAY, SCALARS> ? 0 : offsets[ARRAY]);
    }
  }
};

// Item `base + ahead` of a line's tile. In an unrolled loop only `ahead` changes, by a constant.
struct Item : Access<Item> {
  const Line& line;
  int base, ahead;

  DEVICE Item(const Line& line, int base, int ahead) : line(line), base(base), ahead(ahead) {}

  DEVICE Index index() const { return line.tile.first[ITEM] + base + ahead; }

  template <int ARRAY>
  DEVICE char* address() const {
    constexpr int SIZE = sizeof(TypeOf<ARRAY>);
    const Tiling& tiling = line.tile.tiling;
    char* start = line.address<ARRAY>();
    if constexpr (among<ARRAY, SAME_ALONG_LINE>) {
      return start;
    } else if constexpr (placement<ARRAY> != DIRECT) {
      int pitch = among<ARRAY, DENSE_ALONG_LINE> ? SIZE : int(tiling.stages[ARRAY].pitch[ITEM]);
      return start + base * pitch + ahead * pitch;
    } else if constexpr (ITEM_RANK == 1 || among<ARRAY, DENSE_ALONG_LINE>) {
      i64 stride = among<ARRAY, DENSE_ALONG_LINE> ? SIZE : tiling.items[0].stride[ARRAY];
      return start + i64(line.tile.first[ITEM] + base) * stride + ahead * stride;
    } else {
      i64 offsets[ARRAYS] = {};
      advance(offsets, tiling.items, ITEM_RANK, index());
      return start + offsets[ARRAY];
    }
  }
};
