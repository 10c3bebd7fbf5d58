// Finds a quantile, or the first few entries in order, of lines of any length and layout.
//
// A block takes one line and one quantile. It goes over the line in global memory until the range
// that holds the rank (search.cuh) has few entries, which usually takes one or two passes, and once
// more to list those. It narrows the range within the list, and sorts the last few entries.
//
// Few long lines are shared among blocks, with a launch of PHASE PASS for each pass. The blocks add
// their tallies up in the array TALLIES, which starts as zeros, and each works the range out again
// from there. A launch that is not needed returns at once. FINISH then takes the list.
#include "order/search.cuh"

enum { WHOLE, PASS, FINISH };

struct Geometry {
  Tiling tiling;
  Wanted wanted;
  Divider parts, quantiles;
  Count position_bits;
  Count room, last_room;  // entries of the two lists; the second is a power of two
  Count pass, passes;
};

// A block's part of a line. Parts take turns, so that the GPU moves through memory in order.
struct InLine {
  const Line& line;
  Index length, part, parts;

  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    Index position = part * BATCH * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (; position < length; position += parts * BATCH * blockDim.x) {
      Source items[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        items[i] = item_in(line, min(position + i * blockDim.x, length - 1));
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        Index own = position + i * blockDim.x;
        if (own < length) visit(Entry(key_of(items[i]), own));
      }
    }
  }
};

struct InList {
  const Entry* entries;
  int count;

  template <class Visit>
  DEVICE void for_each(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) visit(entries[i]);
  }
};

template <class From>
DEVICE InList list_in_block(Search& search, const From& source, int room, Entry* entries) {
  clear_tally(false);
  search.list(source, room, entries, shared().tally);
  __syncthreads();
  return {entries, search.note_listed(shared().tally)};
}

// A bitonic sort, with room for a power of two.
DEVICE void sort_in_block(Entry* entries, int count) {
#pragma unroll 1
  for (int run = 1; run < count; run *= 2) {
#pragma unroll 1
    for (int distance = run; distance > 0; distance /= 2) {
#pragma unroll 1
      for (int pair = threadIdx.x; pair < count; pair += blockDim.x) {
        int low = 2 * pair - (pair & (distance - 1));
        int high = low ^ (distance == run ? 2 * run - 1 : distance);
        if (high < count) put_in_order(entries[low], entries[high]);
      }
      __syncthreads();
    }
  }
}

DEVICE void finish(Search search, InList list, const Line& line, const Geometry& geometry,
                   int number) {
  const Wanted& wanted = geometry.wanted;
  Entry* last = &item_at<Entry>(shared_memory() + sizeof(Shared));
  search.narrow_until(geometry.last_room, list, wanted, number);
  int count = list_in_block(search, list, geometry.last_room, last).count;
  sort_in_block(last, count);
  if constexpr (TOP) {
#pragma unroll 1
    for (int i = threadIdx.x; i < wanted.count; i += blockDim.x)
      write_entry(line, wanted, i, last[i]);
  } else if (threadIdx.x == 0) {
    // A range that was too full to list has a single key.
    auto key_at = [&](Index place) {
      return place >= search.inside ? search.next : count ? last[place].key : search.low;
    };
    Index place = search.rank - search.below;
    Quantile(wanted, number, search.nans)
        .write_to(line, wanted, number, key_at(place), key_at(place + 1));
  }
}

template <int ARRAY = TALLIES>
DEVICE void share_line(Search search, InLine source, u32 job, const Geometry& geometry,
                       int number) {
  if constexpr (has<ARRAY>) {
    u64 job_bytes = geometry.passes * sizeof(Tally<Index>) + geometry.room * sizeof(Entry);
    auto* tallies = &item_at<Tally<Index>>(source.line.call().address<ARRAY>() + job * job_bytes);
    Entry* listed = reinterpret_cast<Entry*>(tallies + geometry.passes);
    int pass = 0;
    for (; pass < geometry.pass && !search.fits(geometry.room) && !search.is_single(); ++pass) {
      search.narrow(tallies[pass], geometry.wanted, number);
    }
    Tally<Index>& tally = tallies[pass];
    if (PHASE == FINISH) {
      int count = search.note_listed(tally);
      finish(search, {listed, count}, source.line, geometry, number);
    } else if (pass < geometry.pass) {
      return;
    } else if (search.fits(geometry.room) || search.is_single()) {
      search.list(source, geometry.room, listed, tally);
    } else {
      search.count_digits(source);
      const BlockTally& own = shared().tally;
#pragma unroll 1
      for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) {
        if (own.bins[bin]) atomicAdd(tally.bins + bin, Index(own.bins[bin]));
      }
      if (threadIdx.x == 0 && own.nans) atomicAdd(&tally.nans, own.nans);
    }
  }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    select(const __grid_constant__ Arguments<Geometry> arguments) {
  const Geometry& geometry = arguments.geometry;
  // The blocks of a part's quantiles run together, and so share its reads in the L2 cache.
  Division<u32> quantile = geometry.quantiles.divide(blockIdx.x);
  Division<u32> part = geometry.parts.divide(quantile.quotient);
  int number = quantile.remainder;
  Tile tile(arguments.call, geometry.tiling, part.quotient, false);
  Line line(tile, 0, 0);
  InLine source = {line, Index(geometry.wanted.length), part.remainder,
                   Index(geometry.parts.divisor)};
  Search search(geometry.wanted, geometry.position_bits);

  let_next_start();
  wait_for_previous_grid();
  if constexpr (PHASE == WHOLE) {
    Entry* listed = &item_at<Entry>(shared_memory() + sizeof(Shared)) + geometry.last_room;
    search.narrow_until(geometry.room, source, geometry.wanted, number);
    InList list = list_in_block(search, source, geometry.room, listed);
    finish(search, list, line, geometry, number);
  } else {
    share_line(search, source, part.quotient * geometry.quantiles.divisor + number, geometry,
               number);
  }
}
