// Merges the states of the threads that share a line, always in the same order.
#include "tiling.cuh"

constexpr int WARP = 32;
constexpr u32 WHOLE_WARP = 0xffffffff;

// The value of the lane whose number differs by `mask`, apart from its first SKIP bytes.
template <int SKIP = 0, class T>
DEVICE T shuffled(T value, int mask) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int i = SKIP / 4; i < sizeof(T) / 4; ++i) {
    words[i] = __shfl_xor_sync(WHOLE_WARP, words[i], mask);
  }
  memcpy(&value, words, sizeof(T));
  return value;
}

// Both merges agree on the peak first, so that each state is rescaled only once.

template <int SIZE, class State>
DEVICE void merge_in_warp(State& state) {
  if constexpr (SIZE > 1 && State::PEAK_BYTES > 0) {
    Real peak = state.peak;
#pragma unroll
    for (int mask = 1; mask < SIZE; mask *= 2) peak = fmax(peak, shuffled(peak, mask));
    state.rebase(peak);
  }
#pragma unroll
  for (int mask = 1; mask < SIZE; mask *= 2) state.add(shuffled<State::PEAK_BYTES>(state, mask));
}

// Merges the states at(first), at(first + step), ... below `end`.
template <class State, class At>
DEVICE State merge_each(int first, int end, int step, At at) {
  State total;
  if constexpr (State::PEAK_BYTES > 0) {
#pragma unroll 4
    for (int i = first; i < end; i += step) total.peak = fmax(total.peak, at(i)->peak);
  }
#pragma unroll 2
  for (int i = first; i < end; i += step) {
    State state = *at(i);
    if constexpr (State::PEAK_BYTES > 0) state.rebase(total.peak);
    total.add(state);
  }
  return total;
}

// The members of a team that meet in shared memory: whole warps for rows, else single threads.
struct Team {
  int first_slot, slot_step, size;
  int member;  // negative for a thread that only listens
  bool active;
};

// Needs two slots for each possible member in the block. With a cluster, the block must call
// cluster_wait before it ends, as its neighbours read its shared memory.
template <int BLOCKS, class State>
DEVICE void merge_in_team(State& state, Team team, State* slots, int slot_count) {
  constexpr int RADIX = 8;
  auto slot = [&](int member) { return slots + team.first_slot + member * team.slot_step; };
  bool takes_part = team.active && team.member >= 0;
  if (takes_part) *slot(team.member) = state;
  __syncthreads();
#pragma unroll 1
  for (int left = team.size; left > 1;) {
    int next = (left + RADIX - 1) / RADIX;
    if (takes_part && team.member < next) {
      *slot(team.member) = merge_each<State>(team.member, left, next, slot);
    }
    __syncthreads();
    left = next;
  }
  State* merged = slot(0);
  if constexpr (BLOCKS > 1) {
    cluster_arrive();
    cluster_wait();
    merged += slot_count;
    if (takes_part && team.member == 0) {
      *merged = merge_each<State>(0, BLOCKS, 1,
                                  [&](int block) { return in_cluster_block(slot(0), block); });
    }
    cluster_arrive();
    __syncthreads();
  }
  if (team.active) state = *merged;
}

// The sum of one value from each thread, on thread 0. Needs a slot for each warp.
DEVICE Real sum_in_block(Real value, Real* slots) {
#pragma unroll
  for (int mask = 1; mask < WARP; mask *= 2) value += shuffled(value, mask);
  if (threadIdx.x % WARP == 0) slots[threadIdx.x / WARP] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < blockDim.x / WARP; ++warp) value += slots[warp];
  }
  return value;
}
