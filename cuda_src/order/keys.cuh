// Items as unsigned keys that compare as they are to be sorted: NaN last, also if DESCENDING, and
// both zeros alike. An INDEXED entry also holds its item's position, which makes it unique.
#include "common/tiling.cuh"

using Source = TypeOf<X>;
using Key = Pick<sizeof(Source) == 8, u32, u64>::Type;

constexpr int KEY_BITS = 8 * sizeof(Source);
constexpr bool FLOATING = !is_integer<Source> && !same<Source, Bool>;
constexpr Key LAST_KEY = ~Key(0) >> (8 * sizeof(Key) - KEY_BITS), SIGN = LAST_KEY / 2 + 1;
constexpr int FRACTION_BITS = same<Source, Half>     ? 10
                              : same<Source, Bfloat> ? 7
                              : same<Source, float>  ? 23
                                                     : (KEY_BITS == 64) * 52;
constexpr Key INFINITE = (SIGN - 1) >> FRACTION_BITS << FRACTION_BITS;
constexpr Key PLAIN_NAN = INFINITE | Key(1) << FRACTION_BITS >> 1;

DEVICE Key bits_of(Source item) {
  Word<sizeof(Source) == 8 ? 4 : sizeof(Source)> word;
  Key bits = 0;
  if constexpr (sizeof(Source) == 8) return memcpy(&bits, &item, 8), bits;
  return memcpy(&word, &item, sizeof(word)), word;
}

DEVICE Key key_of(Source item) {
  Key bits = same<Source, Bool> ? bits_of(item) != 0 : bits_of(item);
  if constexpr (FLOATING) {
    Key size = bits & (SIGN - 1);
    return size > INFINITE ? LAST_KEY : (bits >= SIGN) != DESCENDING ? SIGN - size : SIGN + size;
  }
  return bits ^ (is_signed<Source> ? SIGN : 0) ^ (DESCENDING ? LAST_KEY : 0);
}

// A zero comes back as +0, and any NaN as the plain one.
DEVICE Source item_of(Key key) {
  Key bits = key ^ (is_signed<Source> ? SIGN : 0) ^ (DESCENDING ? LAST_KEY : 0);
  if constexpr (FLOATING) {
    bits = key < SIGN ? SIGN - key : key - SIGN;
    if (key != SIGN && (key < SIGN) != DESCENDING) bits |= SIGN;
    if (key == LAST_KEY) bits = PLAIN_NAN;
  }
  Source item;
  memcpy(&item, &bits, sizeof(Source));
  return item;
}

DEVICE bool is_nan(Key key) { return FLOATING && key >= LAST_KEY; }

struct Keyed {
  Key key;

  DEVICE Keyed() {}
  DEVICE Keyed(Key key, Index) : key(key) {}
  DEVICE Index position() const { return 0; }
  DEVICE bool operator<(Keyed other) const { return key < other.key; }
};

struct alignas(sizeof(Key) + sizeof(Index) > 8 ? 16 : 8) Indexed {
  Index index;
  Key key;

  DEVICE Indexed() {}
  DEVICE Indexed(Key key, Index index) : index(index), key(key) {}
  DEVICE Index position() const { return index; }
  DEVICE bool operator<(Indexed other) const {
    if (sizeof(Indexed) == 8)
      return (u64(key) << 32 | index) < (u64(other.key) << 32 | other.index);
    return key < other.key || (key == other.key && index < other.index);
  }
};

using Entry = Pick<INDEXED, Keyed, Indexed>::Type;

DEVICE Entry last_entry() { return Entry(~Key(0), ~Index(0)); }

DEVICE void put_in_order(Entry& first, Entry& second) {
  Entry smaller = second < first ? second : first;
  second = second < first ? first : second;
  first = smaller;
}

// Lines are read where they lie.
DEVICE Source item_in(const Line& line, Index position) {
  Offset offsets[ARRAYS] = {};
  advance(offsets, line.tile.tiling.items, ITEM_RANK, position);
  return load<X>(line.address<X>() + offsets[X]);
}
