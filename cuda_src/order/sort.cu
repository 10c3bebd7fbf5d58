// Sorts lines that fit in shared memory, of any layout, with one read of global memory.
//
// Each member of a line's team sorts ITEMS entries in registers, by a network. The team then merges
// those runs in pairs, in shared memory, each member making ITEMS entries of a merged run. The
// results are dealt out to threads anew, so that their stores are neighbours.
#include "common/teams_in_tiles.cuh"
#include "order/results.cuh"

struct Geometry {
  Tiling tiling;
  Wanted wanted;
  Divider team, writers;
  Count pitch;  // entries from one line to the next
  Count writing_units;
};

// Batcher's odd-even merge sort: the exchanges `DISTANCE` apart that merge runs of RUN.
template <int RUN = 1, int DISTANCE = 1>
DEVICE void sort_in_registers(Entry (&entries)[ITEMS]) {
  constexpr int FIRST = DISTANCE % RUN;
#pragma unroll
  for (int i = FIRST; i + DISTANCE < ITEMS; ++i) {
    bool paired = (i - FIRST) / DISTANCE % 2 == 0 && i / (2 * RUN) == (i + DISTANCE) / (2 * RUN);
    if (paired) put_in_order(entries[i], entries[i + DISTANCE]);
  }
  if constexpr (DISTANCE > 1) {
    sort_in_registers<RUN, DISTANCE / 2>(entries);
  } else if constexpr (2 * RUN < ITEMS) {
    sort_in_registers<2 * RUN, 2 * RUN>(entries);
  }
}

// The first place in [low, high) for which `holds` is false; it is true for all before.
template <class Holds>
DEVICE int first_where_not(int low, int high, Holds holds) {
#pragma unroll 1
  while (low < high) {
    int middle = (low + high) >> 1;
    bool before = holds(middle);
    low = before ? middle + 1 : low;
    high = before ? high : middle;
  }
  return low;
}

// This member's share of the merge of two runs of `members` members each.
DEVICE void merge(const Entry* sorted, int member, int members, int team, Entry (&entries)[ITEMS]) {
  int first = member & -(2 * members), start = first * ITEMS, done = (member - first) * ITEMS;
  int middle = min(first + members, team) * ITEMS, end = min(first + 2 * members, team) * ITEMS;
  int taken = first_where_not(max(0, done - (end - middle)), min(done, middle - start), [&](int n) {
    return !(sorted[middle + done - 1 - n] < sorted[start + n]);
  });
  int left = start + taken, right = middle + done - taken;
  Entry from_left = sorted[left], from_right = sorted[right];
#pragma unroll
  for (Entry& entry : entries) {
    bool takes_right = right < end && (left >= middle || from_right < from_left);
    entry = takes_right ? from_right : from_left;
    Entry next = sorted[takes_right ? ++right : ++left];
    from_left = takes_right ? from_left : next;
    from_right = takes_right ? next : from_right;
  }
}

DEVICE int first_from(const Entry* sorted, int length, Key key) {
  return first_where_not(0, length, [&](int place) { return sorted[place].key < key; });
}

// Keys alone lose the signs of zeros and the bits of NaN. This writes those again, in their order.
DEVICE void restore_lost_bits(const Line& line, const Wanted& wanted, const Entry* sorted) {
  int zero = first_from(sorted, wanted.length, SIGN);
  int nan = first_from(sorted, wanted.length, LAST_KEY);
#pragma unroll 1
  for (int position = 0; position < int(wanted.length); ++position) {
    Source item = item_in(line, position);
    if (key_of(item) == SIGN) write<VALUES>(line, wanted, zero++, item);
    if (key_of(item) == LAST_KEY) write<VALUES>(line, wanted, nan++, item);
  }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    sort(const __grid_constant__ Arguments<Geometry> arguments) {
  constexpr bool LOSES_BITS = FLOATING && has<VALUES> && !INDEXED;
  const Geometry& geometry = arguments.geometry;
  const Wanted& wanted = geometry.wanted;
  Tile tile(arguments.call, geometry.tiling, blockIdx.x, false);
  Member member(tile, geometry.team, threadIdx.x);
  Line line(tile, member.slab, member.column);
  int length = wanted.length, team = MERGES ? geometry.team.divisor : 1;
  bool& lost_bits = item_at<bool>(shared_memory());
  Entry* lines = &item_at<Entry>(shared_memory() + sizeof(Chunk));
  Entry* sorted = lines + (member.active ? member.line : 0) * geometry.pitch;
  if (LOSES_BITS && threadIdx.x == 0) lost_bits = false;
  if (LOSES_BITS) __syncthreads();

  let_next_start();
  wait_for_previous_grid();
  Entry entries[ITEMS];
  bool loses = false;
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    int position = member.number + i * team;
    Source item = {};
    if (position < length) item = item_in(line, position);
    entries[i] = position < length ? Entry(key_of(item), position) : last_entry();
    loses |= bits_of(item) == SIGN || (is_nan(key_of(item)) && bits_of(item) != PLAIN_NAN);
  }
  if (LOSES_BITS && loses) lost_bits = true;
  sort_in_registers(entries);

#pragma unroll 1
  for (int members = 1;; members *= 2) {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      if (member.active) sorted[member.number * ITEMS + i] = entries[i];
    }
    if (MERGES || !has<QUANTILES>) __syncthreads();
    if (members >= team) break;
    if (member.active) merge(sorted, member.number, members, team, entries);
    __syncthreads();
  }

  if constexpr (has<QUANTILES>) {
    if (!member.active) return;
    int nans = FLOATING ? length - first_from(sorted, length, LAST_KEY) : 0;
#pragma unroll 1
    for (int number = member.number; number < int(wanted.count); number += team) {
      Quantile quantile(wanted, number, nans);
      const Entry* found = sorted + quantile.rank;
      quantile.write_to(line, wanted, number, found[0].key, found[quantile.weight > 0].key);
    }
  } else {
#pragma unroll 1
    for (int unit = threadIdx.x; unit < geometry.writing_units; unit += blockDim.x) {
      Member writer(tile, geometry.writers, unit);
      Line written(tile, writer.slab, writer.column);
      int count = writer.active ? wanted.count : 0;
#pragma unroll 2
      for (int number = writer.number; number < count; number += geometry.writers.divisor) {
        write_entry(written, wanted, number, lines[writer.line * geometry.pitch + number]);
      }
    }
    if (LOSES_BITS) __syncthreads();
    if (LOSES_BITS && lost_bits && member.active && member.number == 0) {
      restore_lost_bits(line, wanted, sorted);
    }
  }
}
