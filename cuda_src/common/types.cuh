// The item types, and casts between them that give what NumPy gives.
#include "common/ptx.cuh"

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// Any non-zero byte is true, as in a view of uint8.
struct Bool {
  u8 bits;
};
struct Half {
  u16 bits;
};
struct Bfloat {
  u16 bits;
};
template <class Part>
struct alignas(2 * sizeof(Part)) Complex {
  Part real, imaginary;
};
// In two's complement.
struct Int128 {
  u64 low;
  i64 high;
};
using Chunk = uint4;

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

template <class T>
constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;
template <class T>
constexpr bool is_integer =
    is_signed<T> || same<T, u8> || same<T, u16> || same<T, u32> || same<T, u64>;
template <class T>
constexpr bool is_complex = same<T, Complex<float>> || same<T, Complex<double>>;

template <class T>
constexpr u64 LARGEST = ~0ull >> (64 - 8 * sizeof(T) + is_signed<T>);
template <class T>
constexpr i64 SMALLEST = is_signed<T> ? -i64(LARGEST<T>) - 1 : 0;

// The type at a position in a list; a stand-in for the position of an absent array.
template <int POSITION, class... Types>
struct Pick {
  using Type = float;
};
template <int POSITION, class First, class... Rest>
struct Pick<POSITION, First, Rest...> : Pick<POSITION - 1, Rest...> {};
template <class First, class... Rest>
struct Pick<0, First, Rest...> {
  using Type = First;
};

// The value, or else its neighbour whose last bit is set. That one is never a tie between two
// bfloat16s, so rounding it again gives what a single rounding would.
template <class From>
DEVICE float rounded_to_odd(From value) {
  if constexpr (same<From, double>) {
    float nearest = double_to_float(value);
    double size = fabs(float_to_double(nearest));
    u32 toward_zero = __float_as_uint(nearest) - (size > fabs(value));
    return __uint_as_float(toward_zero | (size != fabs(value)));
  } else if constexpr (is_integer<From> && sizeof(From) >= 4) {
    using Holder = typename Pick<sizeof(From) == 8, float, double>::Type;
    constexpr int DIGITS = sizeof(From) == 8 ? 53 : 24;
    constexpr From EXACT = From(1) << DIGITS, LAST = From(1) << (8 * sizeof(From) - DIGITS);
    bool fits = value < EXACT && (!is_signed<From> || i64(value) > -i64(EXACT));
    From dropped = value & (LAST - 1);
    return rounded_to_odd(Holder(fits || !dropped ? value : (value - dropped) | LAST));
  } else {
    return float(value);
  }
}

template <class To, class From>
DEVICE To cast(From value) {
  if constexpr (same<To, From>) {
    return value;
  } else if constexpr (same<From, Bool>) {
    return cast<To>(value.bits != 0);
  } else if constexpr (same<From, bool>) {
    return cast<To>(u8(value));
  } else if constexpr (same<To, bool>) {
    return cast<Bool>(value).bits;
  } else if constexpr (same<To, Int128>) {
    return {u64(value), is_signed<From> && i64(value) < 0 ? -1 : 0};
  } else if constexpr (same<From, Half>) {
    return cast<To>(half_to_float(value.bits));
  } else if constexpr (same<From, Bfloat>) {
    return cast<To>(__uint_as_float(u32(value.bits) << 16));
  } else if constexpr (is_complex<To>) {
    using Part = decltype(To::real);
    if constexpr (is_complex<From>) {
      return {cast<Part>(value.real), cast<Part>(value.imaginary)};
    } else {
      return {cast<Part>(value), 0};
    }
  } else if constexpr (is_complex<From> && same<To, Bool>) {
    return {u8(cast<Bool>(value.real).bits | cast<Bool>(value.imaginary).bits)};
  } else if constexpr (is_complex<From>) {
    return cast<To>(value.real);
  } else if constexpr (same<To, Bool> && same<From, float>) {
    return {!exact_equal(value, 0)};
  } else if constexpr (same<To, Bool>) {
    return {value != 0};
  } else if constexpr (same<To, Half> && same<From, double>) {
    return {double_to_half(value)};
  } else if constexpr (same<To, Half>) {
    return {float_to_half(cast<float>(value))};
  } else if constexpr (same<To, Bfloat>) {
    return {float_to_bfloat(rounded_to_odd(value))};
  } else if constexpr (same<To, double> && same<From, float>) {
    return float_to_double(value);
  } else if constexpr (same<To, float> && same<From, double>) {
    return double_to_float(value);
  } else if constexpr (is_integer<To> && !is_integer<From>) {
    // Through a wide integer, so that -1.0 wraps as it does in NumPy on x86.
    if constexpr (sizeof(To) < 4) return To(i32(value));
    return same<To, u64> && value > 0 ? To(u64(value)) : To(i64(value));
  } else {
    return To(value);
  }
}

DEVICE double double_with_bits(u64 bits) {
  double value;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

// Doubles are never flushed.
DEVICE double exact_add(double a, double b) { return a + b; }
DEVICE double exact_subtract(double a, double b) { return a - b; }
DEVICE double exact_multiply(double a, double b) { return a * b; }
DEVICE double exact_divide(double a, double b) { return a / b; }
DEVICE bool exact_less(double a, double b) { return a < b; }
DEVICE bool exact_equal(double a, double b) { return a == b; }
DEVICE double exact_fma(double a, double b, double c) { return __fma_rn(a, b, c); }
