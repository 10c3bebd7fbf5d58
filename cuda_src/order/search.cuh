// Finds the entry of a rank by narrowing a range of entries, DIGIT_BITS at a time, with histograms.
// The whole block takes part in each function, and all its threads hold the same Search.
//
// A source is whatever has `for_each(visit)`, and deals its entries out among the block's threads.
#include "common/warps.cuh"
#include "order/results.cuh"

constexpr int BINS = 1 << DIGIT_BITS;
constexpr bool TOP = !has<QUANTILES>;  // all entries up to the rank are wanted

// What one pass over a source finds. It starts as zeros.
template <class Counter>
struct alignas(16) Tally {
  Counter bins[BINS];
  u64 nans;
  u64 inverted_next;  // the smallest key above the range, with all bits flipped
  u32 listed;
};
// No block counts 2^32 entries.
using BlockTally = Tally<u32>;

struct Shared {
  BlockTally tally;
  Index warp_sums[MAX_THREADS / WARP], bin, below, inside;
};

DEVICE Shared& shared() { return item_at<Shared>(shared_memory()); }

DEVICE void clear_tally(bool bins) {
  __syncthreads();
#pragma unroll 1
  for (int i = (bins ? 0 : BINS / 4) + threadIdx.x; i < sizeof(BlockTally) / 16; i += blockDim.x) {
    item_at<Chunk>(shared_memory() + 16 * i) = {};
  }
  __syncthreads();
}

template <class T>
DEVICE T all_ones(int bits) {
  return bits ? ~T(0) >> (8 * sizeof(T) - bits) : 0;
}

DEVICE Index from_lane(Index value, int lane) {
  return shuffled(value, (threadIdx.x ^ lane) % WARP);
}

struct Search {
  // The range has 2^key_bits keys and, once that is one key, 2^index_bits positions.
  Key low = 0;
  Index first = 0;
  int key_bits = KEY_BITS, index_bits;
  Index below = 0, inside;  // how many entries lie before the range, and in it
  Index rank;
  u64 nans = 0;
  Key next = LAST_KEY;  // the smallest key above the range of those that are no longer listed

  DEVICE Search(const Wanted& wanted, int position_bits)
      : index_bits(INDEXED ? position_bits : 0), inside(wanted.length), rank(wanted.count - 1) {}

  DEVICE bool is_new() const { return key_bits == KEY_BITS; }
  DEVICE bool is_single() const { return key_bits + index_bits == 0; }
  DEVICE bool fits(Index room) const { return !is_new() && (TOP ? below : 0) + inside <= room; }
  DEVICE int shift() const { return max((key_bits ? key_bits : index_bits) - DIGIT_BITS, 0); }

  template <class From>
  DEVICE void count_digits(const From& source) const {
    Key keys = all_ones<Key>(key_bits);
    Index positions = all_ones<Index>(index_bits);
    u32 *bins = shared().tally.bins, found = 0;
    int dropped = shift();
    clear_tally(true);
    if (is_new()) {
      source.for_each([&](Entry entry) {
        atomicAdd(bins + u32(entry.key >> max(KEY_BITS - DIGIT_BITS, 0)), 1u);
        found += !TOP && is_nan(entry.key);
      });
    } else {
      source.for_each([&](Entry entry) {
        Index later = INDEXED ? entry.position() - first : 0;
        if (entry.key - low > keys || later > positions) return;
        atomicAdd(
            bins + u32(!INDEXED || key_bits ? (entry.key - low) >> dropped : later >> dropped), 1u);
      });
    }
    if (found) atomicAdd(&shared().tally.nans, u64(found));
    __syncthreads();
  }

  // Takes the bin that holds the rank for the range. `number` is that of the quantile.
  template <class Counter>
  DEVICE void narrow(const Tally<Counter>& tally, const Wanted& wanted, int number) {
    if (!TOP && is_new()) rank = Quantile(wanted, number, nans = tally.nans).rank;
    int each = BINS / blockDim.x, lane = threadIdx.x % WARP, bin = threadIdx.x * each;
    Index own = 0;
    for (int i = 0; i < each; ++i) own += tally.bins[bin + (i + lane / 4) % each];  // all banks
    Index up_to = own;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
      Index earlier = from_lane(up_to, max(lane - distance, 0));
      if (lane >= distance) up_to += earlier;
    }
    if (lane == WARP - 1) shared().warp_sums[threadIdx.x / WARP] = up_to;
    __syncthreads();
    Index before = below + up_to - own;
#pragma unroll 1
    for (int warp = 0; warp < threadIdx.x / WARP; ++warp) before += shared().warp_sums[warp];
    if (before <= rank && rank - before < own) {
      while (rank - before >= tally.bins[bin]) before += tally.bins[bin++];
      shared().bin = bin;
      shared().below = before;
      shared().inside = tally.bins[bin];
    }
    __syncthreads();
    int dropped = shift();
    if (key_bits) {
      low += Key(shared().bin) << dropped;
      key_bits = dropped;
    } else {
      first += shared().bin << dropped;
      index_bits = dropped;
    }
    below = shared().below;
    inside = shared().inside;
  }

  template <class From>
  DEVICE void narrow_until(Index room, const From& source, const Wanted& wanted, int number) {
    while (!fits(room) && !is_single()) {
      count_digits(source);
      narrow(shared().tally, wanted, number);
    }
  }

  // Lists the range's entries, and for TOP those before it, if they fit. They come in any order.
  template <class From, class Counter>
  DEVICE void list(const From& source, Index room, Entry* listed, Tally<Counter>& tally) const {
    Key keys = all_ones<Key>(key_bits), above = LAST_KEY;
    Entry last(low + keys, first + all_ones<Index>(index_bits));
    bool lists = fits(room);
    source.for_each([&](Entry entry) {
      bool wanted = TOP ? !(last < entry) : entry.key - low <= keys;
      if (wanted && lists) listed[atomicAdd(&tally.listed, 1u)] = entry;
      if (!TOP && last < entry) above = min(above, entry.key);
    });
    if (TOP) return;
#pragma unroll
    for (int mask = 1; mask < WARP; mask *= 2) above = min(above, shuffled(above, mask));
    if (threadIdx.x % WARP == 0) atomicMax(&tally.inverted_next, ~u64(above));
  }

  // Once all threads have listed: how many entries the list has.
  template <class Counter>
  DEVICE int note_listed(const Tally<Counter>& tally) {
    if (!TOP) next = min(next, Key(~tally.inverted_next));
    return tally.listed;
  }
};
