// How a launch describes its arrays and axes. config.cuh is written for each variant by
// runtime/source.py: it names each array's position (negative if absent) and type.
//
// Every field takes 8 bytes, so that a planner writes a struct as a flat list of integers.
#include "common/types.cuh"
#include "config.cuh"

struct alignas(8) Count {
  int value;
  DEVICE operator int() const { return value; }
};

template <class T>
struct Division {
  T quotient, remainder;
};

// Division by a multiplication and a shift, for dividends whose top bit is clear.
struct Divider {
  u64 divisor, fraction;
  Count shift;

  DEVICE Division<u32> divide(u32 value) const {
    u32 quotient = (__umulhi(value, u32(fraction >> 32) + 1) + value) >> shift;
    return {quotient, value - quotient * u32(divisor)};
  }
  DEVICE Division<u64> divide(u64 value) const {
    u64 quotient = (__umul64hi(value, fraction + 1) + value) >> shift;
    return {quotient, value - quotient * divisor};
  }
};

template <int COUNT>
struct Axis {
  Divider extent;
  i64 stride[COUNT];
};

// Moves each offset to item `index` of the flattened axes, which are listed fastest first.
template <int COUNT, class Flat, class Offset>
DEVICE void advance(Offset (&offsets)[COUNT], const Axis<COUNT>* axes, int rank, Flat index) {
  for (int axis = 0; axis < rank; ++axis) {
    Division<Flat> split = {0, index};
    if (axis + 1 < rank) split = axes[axis].extent.divide(index);
#pragma unroll
    for (int array = 0; array < COUNT; ++array) {
      // Unsigned, as a narrow Offset may wrap for a place past the end that is never visited.
      offsets[array] = Offset(offsets[array] + split.remainder * u64(axes[axis].stride[array]));
    }
    index = split.quotient;
  }
}

DEVICE int pinned(int value) { return pinned(u32(value)); }
DEVICE u64 pinned(u64 value) { return u64(pinned(u32(value >> 32))) << 32 | pinned(u32(value)); }
DEVICE char* pinned(char* global) {
  return in_global_memory(reinterpret_cast<char*>(pinned(reinterpret_cast<u64>(global))));
}

template <int ARRAY>
constexpr bool has = ARRAY >= 0;
template <int ARRAY, int MASK>
constexpr bool among = ARRAY >= 0 && (MASK >> (ARRAY & 31) & 1);

// The bytes that an array occupies: nothing outside may be read.
struct Bounds {
  const char *low, *high;
};

struct Buffer {
  Count position;  // in Call::values: of the array's address, or of a host operand's items
  i64 offset;      // from that address to the item at index 0
  i64 low, high;   // from that item to the array's bounds
};

struct Call {
  alignas(16) char values[VALUE_BYTES];
  Buffer buffers[ARRAYS];
  u64 numbers[NUMBERS ? NUMBERS : 1];

  template <class T>
  DEVICE T number(int position) const {
    T value;
    memcpy(&value, numbers + position, sizeof(T));
    return value;
  }

  DEVICE char* global_address(int array) const {
    char* value = const_cast<char*>(values) + buffers[array].position;
    return in_global_memory(*reinterpret_cast<char**>(value) + buffers[array].offset);
  }

  template <int ARRAY>
  DEVICE char* address() const {
    if constexpr (!among<ARRAY, ON_HOST>) return global_address(ARRAY);
    return const_cast<char*>(values) + buffers[ARRAY].position + buffers[ARRAY].offset;
  }

  DEVICE Bounds bounds(int array) const {
    char* start = global_address(array);
    return {start + buffers[array].low, start + buffers[array].high};
  }
};

template <class Geometry>
struct Arguments {
  static_assert(sizeof(Geometry) == 8 * GEOMETRY_WORDS, "the planner lists other fields");
  Call call;
  Geometry geometry;
};

template <class T>
DEVICE T& item_at(const char* address) {
  return *reinterpret_cast<T*>(const_cast<char*>(address));
}

// The compiler would take a struct of narrow items apart, and move each on its own.
template <int BYTES>
using Word = typename Pick<BYTES / 16 + (BYTES > 1) + (BYTES > 2) + (BYTES > 4),  //
                           u8, u16, u32, uint2, Chunk>::Type;

template <class T>
DEVICE T load_aligned(const char* address) {
  Word<sizeof(T)> word = item_at<Word<sizeof(T)>>(address);
  T value;
  memcpy(&value, &word, sizeof(T));
  return value;
}

template <class T>
DEVICE void store_aligned(char* address, const T& value) {
  Word<sizeof(T)> word;
  memcpy(&word, &value, sizeof(T));
  item_at<Word<sizeof(T)>>(address) = word;
}

// An array's item. That of a packed record's field may lie at any address.
template <int ARRAY>
DEVICE TypeOf<ARRAY> load(const char* address) {
  if constexpr (among<ARRAY, MISALIGNED>) {
    u8 bytes[sizeof(TypeOf<ARRAY>)];
    for (int i = 0; i < sizeof(bytes); ++i) bytes[i] = address[i];
    TypeOf<ARRAY> value;
    memcpy(&value, bytes, sizeof(bytes));
    return value;
  } else {
    return item_at<TypeOf<ARRAY>>(address);
  }
}

template <int ARRAY>
DEVICE void store(char* address, TypeOf<ARRAY> value) {
  if constexpr (among<ARRAY, MISALIGNED>) {
    u8 bytes[sizeof(value)];
    memcpy(bytes, &value, sizeof(value));
    for (int i = 0; i < sizeof(value); ++i) address[i] = bytes[i];
  } else {
    item_at<TypeOf<ARRAY>>(address) = value;
  }
}
