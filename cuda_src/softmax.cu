// The one traversal of the softmax family, for every layout; Op says what is computed.
//
// A block takes a tile (tiling.cuh), and `lanes` threads share each of its lines, taking the items
// in turn. They go over their items once to reduce them and, if the op has an array OUT, once more
// to write it. Both passes read shared memory when X is staged, so global memory is read once.
// A thread with at most RESIDENT items keeps them in registers between the passes.
//
// A line that outgrows a block is spread over a cluster, or else split into phases:
// SUMMARIZE leaves a state for each part of each line, MERGE joins those, and EMIT reads X again.
// OUT may be X itself, provided that tiles do not overlap.
#include "label_policies.cuh"
#include "teams.cuh"

enum { WHOLE, SUMMARIZE, MERGE, EMIT };

using Op = POLICY;
using State = Op::State;
static_assert(sizeof(State) <= STATE_BYTES, "the planner leaves too little room for a state");

struct Geometry {
  Tiling tiling;
  Classes classes;
  Divider lanes;
  Count units;          // lines times lanes, rounded up to whole rounds of the block
  Count steps;          // tiles along the line for each block
  Count spacing_shift;  // a warp takes rows this power of two apart, which spreads them over banks
  Count slots_start, sums_start;
  i64 part_stride;          // in the array STATES
  Count first_wave, delay;  // the blocks to stagger, and the cycles between two of them
};

// A thread's place in its block's tile.
struct Seat {
  int slab, column, lane, lanes;
  bool active;

  DEVICE Seat(const Tile& tile, const Geometry& geometry, u32 unit) {
    lanes = LANES ? LANES : int(geometry.lanes.divisor);
    if constexpr (ROWS) {
      constexpr u32 SIZE = LANES ? LANES : 1;
      column = 0;
      lane = unit % SIZE;
      slab = unit / SIZE;
      if constexpr (SIZE < WARP) {
        int shift = geometry.spacing_shift, warp = unit / WARP, low = warp & ((1 << shift) - 1);
        slab = (warp - low) * (WARP / SIZE) + low + (unit % WARP / SIZE << shift);
      }
    } else if constexpr (FOLDED) {  // neighbouring items are neighbours in memory
      Division<u32> down = {unit, 0};
      if (LANES != 1) down = geometry.lanes.divide(unit);
      Division<u32> across = geometry.tiling.width.divide(down.quotient);
      lane = down.remainder;
      column = across.remainder;
      slab = across.quotient;
    } else {
      const Divider& width = geometry.tiling.width;
      Division<u32> across = width.divide(unit);
      Division<u32> down = {across.quotient, 0};
      if (LANES != 1) down = geometry.lanes.divide(across.quotient);
      column = across.remainder;
      lane = down.remainder;
      slab = down.quotient;
    }
    // A thread beyond the tile's edge keeps up with barriers, on a line that is safe to read.
    active = slab < tile.count[SLAB] && column < tile.count[COLUMN];
    if (!active) slab = column = 0;
  }

  DEVICE Share share(const Line& line) const {
    return {line, lane, lanes, active ? line.tile.count[ITEM] : 0};
  }
};

using Resident = Real[RESIDENT ? RESIDENT : 1];

template <class Items, int COUNT>
DEVICE void read(const Op& op, Items batch, Real (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) values[i] = op.read(batch[i]);
}

// Visits a share in batches of COUNT while there are as many, then in smaller ones.
template <int COUNT = BATCH, class Visit>
DEVICE void for_each_batch(const Op& op, Share share, Visit visit) {
#pragma unroll 1
  while (share.lane + (COUNT - 1) * share.lanes < share.end) {
    Batch<COUNT> batch = {share.line, share.lane, share.lanes};
    Real values[COUNT];
    read(op, batch, values);
    visit(batch, values);
    share.lane += COUNT * share.lanes;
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
  int head = min(share.end, (-shared_phase(start) & (CHUNK - 1)) / SIZE);
  int tail = head + (share.end - head) / COUNT * COUNT;
  for_each_batch<1>(op, {share.line, share.lane, share.lanes, head}, visit);
#pragma unroll 2
  for (int item = head + share.lane * COUNT; item < tail; item += share.lanes * COUNT) {
    Chunk& chunk = item_at<Chunk>(start + item * SIZE);
    TypeOf<X> pack[COUNT];
    Chunk held = chunk;
    memcpy(pack, &held, CHUNK);
    Pack batch = {share.line, item, reinterpret_cast<char*>(pack)};
    Real values[COUNT];
    read(op, batch, values);
    visit(batch, values);
    memcpy(&held, pack, CHUNK);
    if (WRITES) chunk = held;
  }
  for_each_batch<1>(op, {share.line, tail + share.lane, share.lanes, share.end}, visit);
}

// Visits a share's values: all at once and in `resident`, which the first pass fills, if it can.
template <bool FIRST_PASS, class Visit>
DEVICE void pass(const Op& op, Share share, Resident& resident, Visit visit) {
  if constexpr (RESIDENT > 0) {
    if (share.end == 0) return;
    Batch<SURE_ITEMS> batch = {share.line, share.lane, share.lanes, share.end};
    if (FIRST_PASS) read(op, batch, resident);
    visit(batch, resident);
  } else if constexpr (PACKED) {
    for_each_pack<!FIRST_PASS>(op, share, visit);
  } else {
    for_each_batch(op, share, visit);
  }
}

template <class Items, int COUNT>
DEVICE void emit(const Op& op, Items batch, Real (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) batch[i].template set<OUT>(op.emit(batch[i], values[i]));
}

DEVICE void load_inputs(Tile& tile) {
  if constexpr (STAGED != 0) {
    tile.load();
    wait_for_copies();
    __syncthreads();
  }
}

// Needs no turn, as the L2 cache also holds whatever the kernel before is still to write there.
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
  wait_for_turn();
  idle_for(blockIdx.x / CLUSTER * CLUSTER * geometry.delay);
}

template <int ARRAY = STATES>
DEVICE State* stored_state(const Line& line, const Geometry& geometry, int part) {
  if constexpr (has<ARRAY>) {
    return &item_at<State>(line.address<ARRAY>() + part * geometry.part_stride);
  }
  return nullptr;
}

DEVICE State reduce(Op& op, Tile& tile, const Line& line, const Seat& seat,
                    const Geometry& geometry, Resident& resident) {
  State state;
  if constexpr (PHASE == MERGE) {
    return merge_each<State>(seat.lane, seat.share(line).end, seat.lanes,
                             [&](int part) { return stored_state(line, geometry, part); });
  }
#pragma unroll 1
  for (int step = 1;; ++step) {
    op.glance(state, seat.share(line));
    pass<true>(op, seat.share(line), resident,
               [&](auto batch, auto& values) { op.absorb(state, batch, values); });
    if (!STREAMS || step == geometry.steps) return state;
    // The parts take tiles in turn, so that the GPU as a whole moves through memory in order.
    const Cut& cut = geometry.tiling.cuts[ITEM];
    tile.move_to(ITEM, tile.first[ITEM] + Index(cut.step) * Index(cut.tiles.divisor));
    __syncthreads();  // the tile is overwritten next
    load_inputs(tile);
  }
}

DEVICE void merge(State& state, const Seat& seat, u32 unit, const Geometry& geometry) {
  State* slots = &item_at<State>(shared_memory() + geometry.slots_start);
  if constexpr (ROWS) {
    merge_row<LANES, CLUSTER>(state, unit, slots);
  } else if constexpr (LANES != 1 || CLUSTER > 1) {
    int width = FOLDED ? 1 : geometry.tiling.width.divisor;
    merge_column<CLUSTER>(state, seat.lane, seat.lanes, width, seat.active, slots);
  }
}

template <int ARRAY = SUMS>
DEVICE void store_block_sum(const Call& call, const Geometry& geometry, Real share) {
  if constexpr (has<ARRAY>) {
    Real sum = sum_in_block(share, &item_at<Real>(shared_memory() + geometry.sums_start));
    if (threadIdx.x == 0) item_at<Real>(call.address<ARRAY>() + blockIdx.x * sizeof(Real)) = sum;
  }
}

extern "C" __global__ void CLUSTER_ATTRIBUTE __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    softmax(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Geometry& geometry = arguments.geometry;
  // EMIT starts where SUMMARIZE ended, with the part of X that is still in the L2 cache.
  u32 block = PHASE == EMIT ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  Tile tile(call, geometry.tiling, block, CLUSTER > 1);
  // With smaller clusters, letting the next kernel overlap this one is slower.
  constexpr bool OVERLAPS = ROWS && CLUSTER == 16;
  if (OVERLAPS) prefetch_row(tile);
  if (STAGED != 0 && PHASE == WHOLE && (CLUSTER > 1 || !ROWS)) stagger(geometry);
  if (STAGED == 0) wait_for_turn();
  load_inputs(tile);
  if (OVERLAPS) let_next_start();  // any sooner, its prefetch would compete with these loads

  Real total = 0;
#pragma unroll 1
  for (u32 unit = threadIdx.x; unit < geometry.units; unit += blockDim.x) {
    Seat seat(tile, geometry, unit);
    Line line(tile, seat.slab, seat.column);
    Op op(line, geometry.classes);
    Resident resident;
    State state;
    if constexpr (PHASE == EMIT) {
      state = *stored_state(line, geometry, 0);
    } else {
      state = reduce(op, tile, line, seat, geometry, resident);
      merge(state, seat, unit, geometry);
    }

    bool leads = seat.active && seat.lane == 0;
    if (leads && (PHASE == SUMMARIZE || PHASE == MERGE)) {
      *stored_state(line, geometry, tile.numbers[ITEM]) = state;
    }
    if (PHASE == SUMMARIZE) continue;

    op.finish(state);
    // A column that two tiles hold is reported by the second.
    bool owns = ROWS || !has<OUT> || seat.column < int(geometry.tiling.cuts[COLUMN].step) ||
                tile.is_last(COLUMN);
    if (PHASE != EMIT && leads && owns && (CLUSTER == 1 || tile.numbers[ITEM] == 0))
      total = exact_add(total, op.report(line));
    if constexpr (has<OUT>) {
      pass<false>(op, seat.share(line), resident,
                  [&](auto batch, auto& values) { emit(op, batch, values); });
      if (PACKED && Op::AMENDS) __syncthreads();  // packs are dealt out differently
      op.amend(seat.share(line));
    }
  }
  tile.store<OUT>();
  store_block_sum(call, geometry, total);
  if constexpr (CLUSTER > 1) cluster_wait();
}
