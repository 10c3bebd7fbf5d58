// The ufuncs beyond those of functions.cuh, for the kinds that core/expression.py lists.
#include "common/arguments.cuh"
#include "common/functions.cuh"

namespace function {

// Signs

template <class T>
DEVICE bool signbit(T value) {
  if constexpr (same<T, float>) {
    return __float_as_uint(value) >> 31;
  } else {
    return __double2hiint(value) < 0;
  }
}

template <class T>
DEVICE T negative(T value) {
  if constexpr (is_complex<T>) {
    return {negative(value.real), negative(value.imaginary)};
  } else if constexpr (same<T, float>) {
    return __uint_as_float(__float_as_uint(value) ^ 1u << 31);
  } else if constexpr (same<T, double>) {
    return -value;
  } else {
    return subtract(T(0), value);
  }
}

template <class T>
DEVICE T positive(T value) {
  return value;
}

template <class T>
DEVICE T conjugate(T value) {
  if constexpr (is_complex<T>) value.imaginary = negative(value.imaginary);
  return value;
}

template <class Integer>
DEVICE Integer absolute(Integer value) {
  if constexpr (is_signed<Integer>) return value < 0 ? negative(value) : value;
  return value;
}
DEVICE float absolute(Complex<float> value) { return hypot(value.real, value.imaginary); }

template <class T>
DEVICE T copysign(T size, T sign) {
  return signbit(sign) ? negative(absolute(size)) : absolute(size);
}

template <class T>
DEVICE T sign(T value) {
  return isnan(value) ? value : T(less(T(0), value) - less(value, T(0)));
}

// Comparisons and logic

template <class T>
DEVICE bool not_equal(T a, T b) {
  return !equal(a, b);
}
template <class T>
DEVICE bool greater(T a, T b) {
  return less(b, a);
}
template <class T>
DEVICE bool less_equal(T a, T b) {
  return less(a, b) || equal(a, b);
}
template <class T>
DEVICE bool greater_equal(T a, T b) {
  return less_equal(b, a);
}
DEVICE bool logical_xor(bool a, bool b) { return a != b; }

template <class T>
DEVICE bool isfinite(T value) {
  return !isnan(subtract(value, value));
}

template <class T>
DEVICE bool isinf(T value) {
  if constexpr (is_complex<T>) {
    return isinf(value.real) || isinf(value.imaginary);
  } else {
    return !isfinite(value) && !isnan(value);
  }
}

// As in CuPy, a bound that is NaN bounds nothing.
template <class T>
DEVICE T clip(T value, T low, T high) {
  if constexpr (is_integer<T>) return minimum(maximum(value, low), high);
  return less(high, low) ? high : less(value, low) ? low : less(high, value) ? high : value;
}

// Bits

template <class T>
DEVICE T bitwise_and(T a, T b) {
  return a & b;
}
template <class T>
DEVICE T bitwise_or(T a, T b) {
  return a | b;
}
template <class T>
DEVICE T bitwise_xor(T a, T b) {
  return a ^ b;
}
template <class T>
DEVICE T invert(T value) {
  return ~value;
}
DEVICE bool invert(bool value) { return !value; }

template <class T>
DEVICE T left_shift(T value, T count) {
  return Unsigned<T>(count) < 8 * sizeof(T) ? T(Unsigned<T>(value) << count) : 0;
}
template <class T>
DEVICE T right_shift(T value, T count) {
  return Unsigned<T>(count) < 8 * sizeof(T) ? value >> count : T(-less(value, T(0)));
}

// CUDA's own functions, and so CuPy's bits. They take a subnormal float for zero, which for these
// changes the result by less than the smallest normal number.

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atanh, ::cos, ::cosh, ::sin, ::sinh, ::tan,
    ::tanh;
using ::exp, ::expm1, ::hypot, ::log1p, ::rint, ::trunc;

// For the others, a subnormal takes the long way through double.
template <class Function, class T, class... Rest>
DEVICE T unflushed(Function function, T first, Rest... rest) {
  if constexpr (same<T, float>) {
    auto is_subnormal = [](float value) { return __float_as_uint(absolute(value)) - 1 < 0x7fffff; };
    if ((is_subnormal(first) || ... || is_subnormal(rest))) {
      return double_to_float(function(float_to_double(first), float_to_double(rest)...));
    }
  }
  return function(first, rest...);
}

// CUDA's logarithms of double take a tiny negative number for zero.
DEVICE float in_domain(float value) { return value; }
DEVICE double in_domain(double value) { return value < 0 ? -1 : value; }

#define UNFLUSHED(name, cuda_name, prepared)                                            \
  template <class... T>                                                                 \
  DEVICE auto name(T... values) {                                                       \
    return unflushed([](auto... x) { return ::cuda_name(prepared(x)...); }, values...); \
  }
UNFLUSHED(log, log, in_domain)
UNFLUSHED(log2, log2, in_domain)
UNFLUSHED(log10, log10, in_domain)
UNFLUSHED(cbrt, cbrt, positive)
UNFLUSHED(floor, floor, positive)
UNFLUSHED(ceil, ceil, positive)
UNFLUSHED(arctan2, atan2, positive)
UNFLUSHED(real_power, pow, positive)
UNFLUSHED(fmod, fmod, positive)
#undef UNFLUSHED

// Powers and quotients

template <class T>
DEVICE T square(T value) {
  return multiply(value, value);
}
template <class T>
DEVICE T reciprocal(T value) {
  return divide(T(1), value);
}
template <class T>
DEVICE T exp2(T value) {
  return ::pow(T(2), value);
}

// An integer to a negative power is rounded towards zero, as in CuPy. NumPy raises.
template <class T>
DEVICE T power(T base, T exponent) {
  if constexpr (is_integer<T>) {
    if (less(exponent, T(0)) && absolute(base) != 1) return 0;
    T result = 1;
    for (Unsigned<T> bits = exponent; bits; bits >>= 1, base = square(base)) {
      if (bits & 1) result = multiply(result, base);
    }
    return result;
  } else {
    return real_power(base, exponent);
  }
}

// Rounds the quotient down, so that the remainder has the divisor's sign.
template <class T>
DEVICE Division<T> floored(T a, T b) {
  const T ZERO = 0, ONE = 1;
  Division<T> result;
  if constexpr (is_integer<T>) {
    if (b == 0) return {0, 0};
    if (is_signed<T> && b == T(-1)) return {negative(a), 0};  // which may wrap
    result = {T(a / b), T(a % b)};
  } else {
    T rest = function::fmod(a, b);
    if (equal(b, ZERO)) return {divide(a, b), rest};
    result = {divide(subtract(a, rest), b), rest};
  }
  if (!equal(result.remainder, ZERO) && less(result.remainder, ZERO) != less(b, ZERO)) {
    result = {subtract(result.quotient, ONE), add(result.remainder, b)};
  }
  if constexpr (!is_integer<T>) {
    // The quotient is whole but for its rounding.
    T below = function::floor(result.quotient);
    T nearest = less(T(0.5), subtract(result.quotient, below)) ? add(below, ONE) : below;
    result.quotient = equal(result.quotient, ZERO) ? copysign(ZERO, divide(a, b)) : nearest;
    if (equal(result.remainder, ZERO)) result.remainder = copysign(ZERO, b);
  }
  return result;
}

template <class T>
DEVICE T floor_divide(T a, T b) {
  return floored(a, b).quotient;
}
template <class T>
DEVICE T remainder(T a, T b) {
  return floored(a, b).remainder;
}

// CuPy's cast of a float to an integer: clamped to 32 or 64 bits, and then cut to size.
template <class To>
DEVICE To truncate(float value) {
  if constexpr (sizeof(To) == 8)
    return is_signed<To> ? __float2ll_rz(value) : __float2ull_rz(value);
  return is_signed<To> ? __float2int_rz(value) : __float2uint_rz(value);
}
template <class To>
DEVICE To truncate(double value) {
  if constexpr (sizeof(To) == 8) {
    return is_signed<To> ? __double2ll_rz(value) : __double2ull_rz(value);
  }
  return is_signed<To> ? __double2int_rz(value) : __double2uint_rz(value);
}

}  // namespace function
