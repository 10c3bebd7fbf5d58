// The one traversal of every reduction, for every layout. formula.cuh is written for each variant:
// it defines the reducer Op (see reducer.cuh), `report` for a line's results, and `result_of` for
// an item's, given the `line_values` that all its items share.
//
// A block takes a tile (tiling.cuh), and a team of threads shares each of its lines, neighbouring
// members taking neighbouring items. They go over their items once to reduce them and, if there is
// an array OUT, once more to write it. Both passes read shared memory when X is staged, so global
// memory is read once. A thread with at most RESIDENT items keeps them in registers in between.
//
// A line that outgrows a block is spread over a cluster, or else split into phases:
// SUMMARIZE leaves a state for each part of each line, MERGE joins those, and EMIT reads X again.
// OUT may be X itself, provided that tiles do not overlap.
#include "common/ufuncs.cuh"
#include "reduce/reducer.cuh"
#include "formula.cuh"
#include "reduce/teams.cuh"

enum { WHOLE, SUMMARIZE, MERGE, EMIT };

using Value = Op::Value;
using State = Op::State;
using Total = TypeOf<SUMS>;
static_assert(sizeof(State) <= STATE_BYTES, "the planner leaves too little room for a state");

struct Geometry {
  Tiling tiling;
  Divider team;
  Count units;          // lines times team, rounded up to whole rounds of the block
  Count steps;          // tiles along the line for each block
  Count spacing_shift;  // a warp takes rows this power of two apart, which spreads them over banks
  Count slots_start, sums_start;
  i64 part_stride;          // in the array STATES
  Count first_wave, delay;  // the blocks to stagger, and the cycles between two of them
};

// A thread's place in its block's tile.
struct Place {
  int slab, column, member, team;
  bool active;

  DEVICE Place(const Tile& tile, const Geometry& geometry, u32 unit) {
    team = TEAM ? TEAM : int(geometry.team.divisor);
    if constexpr (ROWS) {
      constexpr u32 SIZE = TEAM ? TEAM : 1;
      column = 0;
      member = unit % SIZE;
      slab = unit / SIZE;
      if constexpr (SIZE < WARP) {
        int shift = geometry.spacing_shift, warp = unit / WARP, low = warp & ((1 << shift) - 1);
        slab = (warp - low) * (WARP / SIZE) + low + (unit % WARP / SIZE << shift);
      }
    } else if constexpr (FOLDED) {  // neighbouring items are neighbours in memory
      Division<u32> down = {unit, 0};
      if (TEAM != 1) down = geometry.team.divide(unit);
      Division<u32> across = geometry.tiling.width.divide(down.quotient);
      member = down.remainder;
      column = across.remainder;
      slab = across.quotient;
    } else {
      const Divider& width = geometry.tiling.width;
      Division<u32> across = width.divide(unit);
      Division<u32> down = {across.quotient, 0};
      if (TEAM != 1) down = geometry.team.divide(across.quotient);
      column = across.remainder;
      member = down.remainder;
      slab = down.quotient;
    }
    // A thread beyond the tile's edge keeps up with barriers, on a line that is safe to read.
    active = slab < tile.count[SLAB] && column < tile.count[COLUMN];
    if (!active) slab = column = 0;
  }

  DEVICE Share share(const Line& line) const {
    return {line, member, team, active ? line.tile.count[ITEM] : 0};
  }
};

using Resident = Value[RESIDENT ? RESIDENT : 1];

template <class Items, int COUNT>
DEVICE void read(const Op& op, Items batch, Value (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) values[i] = op.read(batch[i]);
}

// Visits a share in batches of COUNT while there are as many, then in smaller ones.
template <int COUNT = BATCH, class Visit>
DEVICE void for_each_batch(const Op& op, Share share, Visit visit) {
#pragma unroll 1
  while (share.member + (COUNT - 1) * share.team < share.end) {
    Batch<COUNT> batch = {share.line, share.member, share.team};
    Value values[COUNT];
    read(op, batch, values);
    visit(batch, values);
    share.member += COUNT * share.team;
    if (COUNT == BATCH / 2) break;
  }
  if constexpr (COUNT > 1) for_each_batch<COUNT == BATCH ? COUNT / 2 : 1>(op, share, visit);
}

// Visits a share of narrow items a chunk at a time, which takes an eighth of the shared loads and
// stores. The items before the first chunk and after the last go one by one.
template <bool WRITES, class Visit>
DEVICE void for_each_pack(const Op& op, Share share, Visit visit) {
  constexpr int SIZE = sizeof(TypeOf<X>), COUNT = CHUNK / SIZE;
  char* start = share.line.address<X>();
  int head = min(share.end, (-shared_residue(start) & (CHUNK - 1)) / SIZE);
  int tail = head + (share.end - head) / COUNT * COUNT;
  for_each_batch<1>(op, {share.line, share.member, share.team, head}, visit);
#pragma unroll 2
  for (int item = head + share.member * COUNT; item < tail; item += share.team * COUNT) {
    Chunk& chunk = item_at<Chunk>(start + item * SIZE);
    TypeOf<X> pack[COUNT];
    Chunk held = chunk;
    memcpy(pack, &held, CHUNK);
    Pack batch = {share.line, item, reinterpret_cast<char*>(pack)};
    Value values[COUNT];
    read(op, batch, values);
    visit(batch, values);
    memcpy(&held, pack, CHUNK);
    if (WRITES) chunk = held;
  }
  for_each_batch<1>(op, {share.line, tail + share.member, share.team, share.end}, visit);
}

// Visits a share's values: all at once and in `resident`, which the first pass fills, if it can.
template <bool FIRST_PASS, class Visit>
DEVICE void pass(const Op& op, Share share, Resident& resident, Visit visit) {
  if constexpr (RESIDENT > 0) {
    if (share.end == 0) return;
    Batch<SURE_ITEMS> batch = {share.line, share.member, share.team, share.end};
    if (FIRST_PASS) read(op, batch, resident);
    visit(batch, resident);
  } else if constexpr (PACKED) {
    for_each_pack<!FIRST_PASS>(op, share, visit);
  } else {
    for_each_batch(op, share, visit);
  }
}

template <class Items, int COUNT>
DEVICE void emit(const Op& op, const LineValues& shared, Items batch, Value (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i)
    batch[i].template set<OUT>(result_of(op, shared, batch[i], values[i]));
}

DEVICE void load_inputs(Tile& tile) {
  if constexpr (STAGED != 0) {
    tile.load();
    wait_for_copies();
    __syncthreads();
  }
}

// Need not wait for the previous grid, as the L2 cache also holds whatever that is still to write.
DEVICE void prefetch_row(const Tile& tile) {
  constexpr int STEP = 2 * SECTOR / sizeof(TypeOf<X>);
#pragma unroll 1
  for (int item = threadIdx.x * STEP; item < tile.count[ITEM]; item += blockDim.x * STEP) {
    prefetch(tile.origin<X>() + item * tile.tiling.items[0].stride[X]);
  }
}

// Blocks that start together also load together and then compute together, and so do the ones that
// replace them. Where only a few fit on a multiprocessor, the memory then waits.
DEVICE void stagger(const Geometry& geometry) {
  if (blockIdx.x >= geometry.first_wave) return;
  wait_for_previous_grid();
  idle_for(blockIdx.x / CLUSTER * CLUSTER * geometry.delay);
}

template <int ARRAY = STATES>
DEVICE State* stored_state(const Line& line, const Geometry& geometry, int part) {
  if constexpr (has<ARRAY>) {
    return &item_at<State>(line.address<ARRAY>() + part * geometry.part_stride);
  }
  return nullptr;
}

DEVICE State summarize(Op& op, Tile& tile, const Line& line, const Place& place,
                       const Geometry& geometry, Resident& resident) {
  State state;
  if constexpr (PHASE == MERGE) {
    return merge_each<State>(place.member, place.share(line).end, place.team,
                             [&](int part) { return stored_state(line, geometry, part); });
  }
#pragma unroll 1
  for (int step = 1;; ++step) {
    op.begin_tile(state, place.share(line));
    pass<true>(op, place.share(line), resident,
               [&](auto batch, auto& values) { op.absorb(state, batch, values); });
    if (!STREAMS || step == geometry.steps) return state;
    // The parts take alternate tiles, so that the GPU as a whole moves through memory in order.
    const Cut& cut = geometry.tiling.cuts[ITEM];
    tile.move_to(ITEM, tile.first[ITEM] + Index(cut.step) * Index(cut.tiles.divisor));
    __syncthreads();  // the tile is overwritten next
    load_inputs(tile);
  }
}

DEVICE void merge(State& state, const Place& place, u32 unit, const Geometry& geometry) {
  State* slots = &item_at<State>(shared_memory() + geometry.slots_start);
  if constexpr (ROWS) {
    merge_row<TEAM, CLUSTER>(state, unit, slots);
  } else if constexpr (TEAM != 1 || CLUSTER > 1) {
    int width = FOLDED ? 1 : geometry.tiling.width.divisor;
    merge_column<CLUSTER>(state, place.member, place.team, width, place.active, slots);
  }
}

template <int ARRAY = SUMS>
DEVICE void store_block_sum(const Call& call, const Geometry& geometry, Total share) {
  if constexpr (has<ARRAY>) {
    Total sum = sum_in_block(share, &item_at<Total>(shared_memory() + geometry.sums_start));
    if (threadIdx.x == 0) item_at<Total>(call.address<ARRAY>() + blockIdx.x * sizeof(sum)) = sum;
  }
}

extern "C" __global__ void CLUSTER_ATTRIBUTE __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    reduce(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Geometry& geometry = arguments.geometry;
  // EMIT starts where SUMMARIZE ended, with the part of X that is still in the L2 cache.
  u32 block = PHASE == EMIT ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  Tile tile(call, geometry.tiling, block, CLUSTER > 1);
  // With smaller clusters, letting the next kernel overlap this one is slower.
  constexpr bool OVERLAPS = ROWS && CLUSTER == 16;
  if (OVERLAPS) prefetch_row(tile);
  if (STAGED != 0 && PHASE == WHOLE && (CLUSTER > 1 || !ROWS)) stagger(geometry);
  if (STAGED == 0) wait_for_previous_grid();
  load_inputs(tile);
  if (OVERLAPS) let_next_start();  // any sooner, its prefetch would compete with these loads

  Total total = 0;
#pragma unroll 1
  for (u32 unit = threadIdx.x; unit < geometry.units; unit += blockDim.x) {
    Place place(tile, geometry, unit);
    Line line(tile, place.slab, place.column);
    Op op(line);
    Resident resident;
    State state;
    if constexpr (PHASE == EMIT) {
      state = *stored_state(line, geometry, 0);
    } else {
      state = summarize(op, tile, line, place, geometry, resident);
      merge(state, place, unit, geometry);
    }

    bool leads = place.active && place.member == 0;
    if (leads && (PHASE == SUMMARIZE || PHASE == MERGE)) {
      *stored_state(line, geometry, tile.numbers[ITEM]) = state;
    }
    if (PHASE == SUMMARIZE) continue;

    op.finish(state);
    // A column that two tiles hold is reported by the second.
    bool owns = ROWS || !has<OUT> || place.column < int(geometry.tiling.cuts[COLUMN].step) ||
                tile.is_last(COLUMN);
    if (PHASE != EMIT && leads && owns && (CLUSTER == 1 || tile.numbers[ITEM] == 0))
      total = exact_add(total, cast<Total>(report(op, line)));
    if constexpr (has<OUT>) {
      LineValues shared = line_values(op, line);
      pass<false>(op, place.share(line), resident,
                  [&](auto batch, auto& values) { emit(op, shared, batch, values); });
      if (PACKED && Op::AMENDS) __syncthreads();  // packs are dealt out differently
      op.amend(place.share(line));
    }
  }
  tile.store<OUT>();
  store_block_sum(call, geometry, total);
  if constexpr (CLUSTER > 1) cluster_wait();
}
