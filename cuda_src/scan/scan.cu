// Writes a reducer's result for each prefix of each line, with one read and one write, for every
// layout. formula.cuh is as for reduce.cu; its reducer's state must not be relative to a peak.
//
// A block takes a tile (tiling.cuh), and each member of a line's team a segment of neighbouring
// items: it reduces them, learns what lies before them, and goes over them again to write.
//
// A line that spans tiles is CHAINED through the array STATES, which starts as zeros. Its tiles
// form groups. Each leaves its own state there, but for a group's last, which leaves that of the
// whole line so far. A tile adds up those since the last such one, always in the same order, so
// floats get the same bits at every run. OUT may be X itself, provided that tiles do not overlap.
#include "common/teams_in_tiles.cuh"
#include "reduce/reducer.cuh"
#include "formula.cuh"

using State = Op::State;

struct Geometry {
  Tiling tiling;
  Divider team, group;
  Count units;    // lines times team, rounded up to whole rounds of the block
  Count segment;  // items for each member
  Count slots_start;
  Count tile_lines, blocks_apart;  // the second from one tile of a line to the next
};

// Each half of a word is stored with a flag in one access, so no fence is needed.
struct Posted {
  static constexpr int WORDS = sizeof(State) / 4;
  volatile u64 words[WORDS];

  DEVICE void post(const State& state) {
    u32 halves[WORDS];
    memcpy(halves, &state, sizeof(State));
#pragma unroll
    for (int i = 0; i < WORDS; ++i) words[i] = halves[i] | 1ull << 32;
  }

  DEVICE State await() const {
    u32 halves[WORDS], flags;
    do {
      flags = 1;
#pragma unroll
      for (int i = 0; i < WORDS; ++i) {
        u64 word = words[i];
        halves[i] = word;
        flags &= word >> 32;
      }
    } while (!flags);
    State state;
    memcpy(&state, halves, sizeof(State));
    return state;
  }
};

struct Sums {
  State before, total;  // of the members before this one, and of the whole team
};

// The whole block takes part. It has two slots for each thread.
DEVICE Sums scan_team(State own, const Member& member, const Geometry& geometry) {
  int team = geometry.team.divisor, apart = geometry.tiling.width.divisor;
  if (team == 1) return {State(), own};
  State* slot = &item_at<State>(shared_memory() + geometry.slots_start) + threadIdx.x;
  int swap = blockDim.x;
  __syncthreads();  // an earlier scan's slots may still be read
#pragma unroll 1
  for (int distance = 1;; distance *= 2, slot += swap, swap = -swap) {
    *slot = own;
    __syncthreads();
    if (distance >= team) break;
    if (member.number >= distance) own.add(slot[-distance * apart]);
  }
  Sums sums;
  if (member.number > 0) sums.before = slot[-apart];
  if (member.active) sums.total = slot[(team - 1 - member.number) * apart];
  return sums;
}

// Tiles go out in the order in which blocks start, so that none waits for one that has not.
template <int ARRAY = STATES>
DEVICE u32 take_tile(const Call& call, const Geometry& geometry) {
  if constexpr (has<ARRAY>) {
    u32& ticket = item_at<u32>(shared_memory() + geometry.slots_start);
    wait_for_previous_grid();
    if (threadIdx.x == 0) ticket = atomicAdd(&item_at<u32>(call.address<ARRAY>()), 1u);
    __syncthreads();
    return ticket;
  }
  return blockIdx.x;
}

// The state of the line's earlier tiles. `total` is this tile's.
template <int ARRAY = STATES>
DEVICE State look_back(const Tile& tile, u32 block, const Member& member, State total,
                       const Geometry& geometry) {
  if constexpr (has<ARRAY>) {
    Posted* own = &item_at<Posted>(tile.call.address<ARRAY>() + sizeof(Chunk));
    own += u64(block) * geometry.tile_lines + member.line;
    u32 number = tile.numbers[ITEM], place = geometry.group.divide(number).remainder;
    bool leads = member.active && member.number == 0, closes = place + 1 == geometry.group.divisor;
    if (leads && !closes) own->post(total);
    State part;
    int earlier = member.active ? min(number, place + 1) : 0;
#pragma unroll 1
    for (int back = 1 + member.number; back <= earlier; back += geometry.team.divisor) {
      part.add(own[-i64(back) * geometry.blocks_apart * geometry.tile_lines].await());
    }
    State before = scan_team(part, member, geometry).total;
    total.add(before);
    if (leads && closes) own->post(total);
    return before;
  }
  return {};
}

template <int COUNT, class Visit>
DEVICE void for_each_batch(const Op& op, const Line& line, int first, int end, Visit visit) {
#pragma unroll 1
  for (; first + COUNT <= end; first += COUNT) {
    Batch<COUNT> batch = {line, first, 1};
    Op::Value values[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values[i] = op.read(batch[i]);
    visit(batch, values);
  }
  if constexpr (COUNT > 1) for_each_batch<1>(op, line, first, end, visit);
}

template <int COUNT>
DEVICE void emit(Op& op, State& state, Batch<COUNT> batch, Op::Value (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    Op::Value one[] = {values[i]};
    op.absorb(state, Batch<1>{batch.line, batch.base + i, 1}, one);
    op.finish(state);
    batch[i].template set<OUT>(result_of(op, line_values(op, batch.line), batch[i], values[i]));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    scan(const __grid_constant__ Arguments<Geometry> arguments) {
  const Call& call = arguments.call;
  const Geometry& geometry = arguments.geometry;
  u32 block = take_tile(call, geometry);
  Tile tile(call, geometry.tiling, block, false);
  wait_for_previous_grid();
  if constexpr (STAGED != 0) {
    tile.load();
    wait_for_copies();
    __syncthreads();
  }

#pragma unroll 1
  for (u32 unit = threadIdx.x; unit < geometry.units; unit += blockDim.x) {
    Member member(tile, geometry.team, unit);
    Line line(tile, member.slab, member.column);
    Op op(line);
    int first = member.number * geometry.segment;
    int end = member.active ? min(first + geometry.segment, tile.count[ITEM]) : 0;
    State state;
    if (has<STATES> || geometry.team.divisor > 1) {
      for_each_batch<BATCH>(op, line, first, end,
                            [&](auto batch, auto& values) { op.absorb(state, batch, values); });
      Sums sums = scan_team(state, member, geometry);
      state = look_back(tile, block, member, sums.total, geometry);
      state.add(sums.before);
    }
    for_each_batch<BATCH>(op, line, first, end,
                          [&](auto batch, auto& values) { emit(op, state, batch, values); });
  }
  tile.store<OUT>();
}
