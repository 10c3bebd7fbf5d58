// Merges the states of the threads that share a line, always in the same order.
#include "common/tiling.cuh"
#include "common/warps.cuh"

// Agrees on the peak first, so that each state is rescaled only once.
template <int SIZE, class State>
DEVICE void merge_in_warp(State& state) {
  if constexpr (SIZE > 1 && State::PEAK_BYTES > 0) {
    auto peak = state.peak;
#pragma unroll
    for (int mask = 1; mask < SIZE; mask *= 2) peak = larger(peak, shuffled(peak, mask));
    state.rebase(peak);
  }
#pragma unroll
  for (int mask = 1; mask < SIZE; mask *= 2) state.add(shuffled<State::PEAK_BYTES>(state, mask));
}

// Merges the states at(first), at(first + step), ... below `end`, reading each once.
template <class State, class At>
DEVICE State merge_each(int first, int end, int step, At at) {
  State total;
  if (first < end) total = *at(first);
#pragma unroll(sizeof(State) > 16 ? 1 : 4)
  for (int i = first + step; i < end; i += step) {
    State state = *at(i);
    if constexpr (State::PEAK_BYTES > 0) {
      auto peak = larger(total.peak, state.peak);
      total.rebase(peak);
      state.rebase(peak);
    }
    total.add(state);
  }
  return total;
}

// Tells the neighbours that this block has read their shared memory; it must call cluster_wait
// before it ends, as they read its own. Arriving does not wait for loads in flight, so what was
// read must have been stored again by now: the barrier waits for that.
DEVICE void leave_cluster() {
  __syncthreads();
  cluster_arrive();
}

// For SIZE neighbouring threads. Needs a slot for each warp of each round, and one more.
template <int SIZE, int BLOCKS, class State>
DEVICE void merge_row(State& state, u32 unit, State* slots) {
  merge_in_warp < SIZE<WARP ? SIZE : WARP>(state);
  if constexpr (SIZE > WARP) {
    constexpr int WARPS = SIZE / WARP;
    if (unit % WARP == 0) slots[1 + unit / WARP] = state;
    __syncthreads();
    state = slots[1 + unit / SIZE * WARPS + unit % WARPS];
    merge_in_warp<WARPS>(state);
  }
  if constexpr (BLOCKS > 1) {
    if (unit == 0) slots[0] = state;
    cluster_arrive();
    cluster_wait();
    if (unit < WARP) {
      state = *in_cluster_block(slots, unit % BLOCKS);
      merge_in_warp<BLOCKS>(state);
      if (unit == 0) slots[1] = state;
    }
    leave_cluster();
    state = slots[1];
  }
}

// For `size` threads that are `width` apart, of which this is number `member`. Needs a slot for
// each thread, or two with a cluster.
template <int BLOCKS, class State>
DEVICE void merge_column(State& state, int member, int size, int width, bool active, State* slots) {
  constexpr int RADIX = 8;
  State* merged = slots + int(threadIdx.x) - member * width;
  auto slot = [=](int number) { return merged + number * width; };
  if (active) *slot(member) = state;
  __syncthreads();
#pragma unroll 1
  for (int left = size; left > 1;) {
    int next = (left + RADIX - 1) / RADIX;
    if (active && member < next) *slot(member) = merge_each<State>(member, left, next, slot);
    __syncthreads();
    left = next;
  }
  if constexpr (BLOCKS > 1) {
    cluster_arrive();
    cluster_wait();
    merged += blockDim.x;
    if (active && member == 0) {
      *merged = merge_each<State>(0, BLOCKS, 1,
                                  [&](int block) { return in_cluster_block(slot(0), block); });
    }
    leave_cluster();
  }
  if (active) state = *merged;
}

// The sum of one value from each thread, on thread 0. Needs a slot for each warp.
template <class T>
DEVICE T sum_in_block(T value, T* slots) {
#pragma unroll
  for (int mask = 1; mask < WARP; mask *= 2) value = exact_add(value, shuffled(value, mask));
  if (threadIdx.x % WARP == 0) slots[threadIdx.x / WARP] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < blockDim.x / WARP; ++warp) value = exact_add(value, slots[warp]);
  }
  return value;
}
