// What an order kernel writes for a line: its first entries in order, as VALUES and INDICES, or its
// QUANTILES. Each array has a step of its own from one of these to the next.
#include "order/keys.cuh"

enum { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST };

struct Wanted {
  u64 length, count;  // of a line, and of its results
  i64 steps[ARRAYS];
  Count method, skips_nan;
  double shares[SHARES];  // the quantiles' q
};

template <int ARRAY, class T>
DEVICE void write(const Line& line, const Wanted& wanted, Index number, T value) {
  if constexpr (has<ARRAY>) {
    store<ARRAY>(line.address<ARRAY>() + i64(number) * wanted.steps[ARRAY],
                 cast<TypeOf<ARRAY>>(value));
  }
}

DEVICE void write_entry(const Line& line, const Wanted& wanted, Index number, Entry entry) {
  write<INDICES>(line, wanted, number, entry.position());
  if constexpr (has<VALUES>) {
    Source item = item_of(entry.key);
    bool lossy = FLOATING && (entry.key == SIGN || entry.key == LAST_KEY);
    if (INDEXED && lossy) item = item_in(line, entry.position());
    write<VALUES>(line, wanted, number, item);
  }
}

// Where a quantile lies among a line's sorted items.
struct Quantile {
  u64 rank = 0;
  double weight = 0;  // of the next item
  bool exists;

  DEVICE Quantile(const Wanted& wanted, int number, u64 nans) {
    exists = nans < wanted.length && (wanted.skips_nan || !nans);
    if (!exists) return;
    // Rounded as NumPy's is, and so not fused with the subtraction.
    double place = __fma_rn(double(wanted.length - nans - 1), wanted.shares[number], 0);
    double whole = wanted.method == HIGHER ? ceil(place) : floor(place);
    if (wanted.method == NEAREST) whole = rint(place);
    rank = whole;
    if (wanted.method == LINEAR) weight = place - whole;
    if (wanted.method == MIDPOINT && place > whole) weight = 0.5;
  }

  DEVICE void write_to(const Line& line, const Wanted& wanted, int number, Key key,
                       Key next) const {
    if (!exists) return write<QUANTILES>(line, wanted, number, double_with_bits(0x7ff8ull << 48));
    if (weight == 0 || key == next) return write<QUANTILES>(line, wanted, number, item_of(key));
    double low = cast<double>(item_of(key)), high = cast<double>(item_of(next)), span = high - low;
    double value = weight < 0.5 ? low + span * weight : high - span * (1 - weight);
    if (weight == 0.5 || span - span != 0) value = low * (1 - weight) + high * weight;
    write<QUANTILES>(line, wanted, number, value);
  }
};
