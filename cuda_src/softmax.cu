// The one traversal of the softmax family, for every layout; Op says what is computed.
//
// A block takes a tile (tiling.cuh), and `lanes` threads share each of its lines, taking the items
// in turn. They go over their items once to reduce them and, if the op has an array OUT, once more
// to write it. Both passes read shared memory when X is staged, so global memory is read once.
//
// A line that outgrows a block is spread over a cluster, or else split into three launches:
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
  Count rounds;         // lines for each team
  Count steps;          // tiles along the line for each block
  Count spacing_shift;  // a warp takes rows this power of two apart, which spreads them over banks
  Count slots_start, slot_count, sums_start;
  i64 part_stride;  // in the array STATES
};

// A thread's place in its block's tile.
struct Seat {
  int slab, column, lane, lanes;
  Team team;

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
      team = {slab * (lanes / WARP), 1, lanes / WARP, lane % WARP ? -1 : lane / WARP};
    } else {
      const Divider& width = geometry.tiling.width;
      Division<u32> across = width.divide(unit);
      Division<u32> down = {across.quotient, 0};
      if (LANES != 1) down = geometry.lanes.divide(across.quotient);
      column = across.remainder;
      lane = down.remainder;
      slab = down.quotient;
      team = {int(unit) - lane * int(width.divisor), int(width.divisor), lanes, lane};
    }
    // A thread beyond the tile's edge keeps up with barriers, on a line that is safe to read.
    team.active = slab < tile.count[SLAB] && column < tile.count[COLUMN];
    if (!team.active) slab = column = 0;
  }

  // Visits this thread's items in batches of COUNT while there are as many, then in smaller ones.
  template <int COUNT = BATCH, class Visit>
  DEVICE void for_each_batch(const Line& line, int item, Visit visit) const {
    int end = team.active ? line.tile.count[ITEM] : 0;
#pragma unroll 1
    while (item + (COUNT - 1) * lanes < end) {
      visit(Batch<COUNT>{line, item, lanes});
      item += COUNT * lanes;
      if (COUNT < BATCH) break;
    }
    if constexpr (COUNT > 1) for_each_batch<COUNT / 2>(line, item, visit);
  }
};

// All reads come first: OUT may be where X is, so the compiler would not move them past a write.
template <int COUNT>
DEVICE void emit(const Op& op, Batch<COUNT> batch) {
  Real results[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) results[i] = op.emit(batch[i]);
#pragma unroll
  for (int i = 0; i < COUNT; ++i) batch[i].template set<OUT>(results[i]);
}

DEVICE void load_inputs(const Tile& tile) {
  if constexpr (placement<X> != DIRECT) {
    tile.load<X>();
    tile.load<Y>();
    wait_for_copies();
    __syncthreads();
  }
}

template <int ARRAY = STATES>
DEVICE State* stored_state(const Line& line, const Geometry& geometry, int part) {
  if constexpr (has<ARRAY>) {
    return &item_at<State>(line.address<ARRAY>() + part * geometry.part_stride);
  }
  return nullptr;
}

DEVICE State reduce(const Op& op, Tile& tile, const Line& line, const Seat& seat,
                    const Geometry& geometry) {
  State state;
  if constexpr (PHASE == MERGE) {
    state = merge_each<State>(seat.lane, seat.team.active ? tile.count[ITEM] : 0, seat.lanes,
                              [&](int part) { return stored_state(line, geometry, part); });
  } else {
#pragma unroll 1
    for (int step = 1;; ++step) {
      seat.for_each_batch(line, seat.lane, [&](auto batch) { op.absorb(state, batch); });
      if (!STREAMS || step == geometry.steps) break;
      tile.move_to(ITEM, tile.first[ITEM] + geometry.tiling.cuts[ITEM].size);
      __syncthreads();  // the tile is overwritten next
      load_inputs(tile);
    }
  }
  if constexpr (ROWS) merge_in_warp < LANES<WARP ? LANES : WARP>(state);
  if constexpr (CLUSTER > 1 || (ROWS ? LANES > WARP : LANES != 1)) {
    State* slots = &item_at<State>(shared_memory() + geometry.slots_start);
    merge_in_team<CLUSTER>(state, seat.team, slots, geometry.slot_count);
  }
  return state;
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
  load_inputs(tile);

  Real share = 0;
#pragma unroll 1
  for (int round = 0; round < geometry.rounds; ++round) {
    Seat seat(tile, geometry, round * blockDim.x + threadIdx.x);
    Line line(tile, seat.slab, seat.column);
    Op op(line, geometry.classes);
    State state =
        PHASE == EMIT ? *stored_state(line, geometry, 0) : reduce(op, tile, line, seat, geometry);

    bool leads = seat.team.active && seat.lane == 0;
    if (leads && (PHASE == SUMMARIZE || PHASE == MERGE)) {
      *stored_state(line, geometry, tile.numbers[ITEM]) = state;
    }
    if (PHASE == SUMMARIZE) continue;

    op.finish(state);
    // A column that two tiles hold is reported by the second.
    bool owns = seat.column < geometry.tiling.cuts[COLUMN].step || tile.is_last(COLUMN);
    if (PHASE != EMIT && leads && owns && tile.numbers[ITEM] == 0) share += op.report(line);
    if (has<OUT>) seat.for_each_batch(line, seat.lane, [&](auto batch) { emit(op, batch); });
  }
  tile.store<OUT>();
  store_block_sum(call, geometry, share);
  if constexpr (CLUSTER > 1) cluster_wait();
}
