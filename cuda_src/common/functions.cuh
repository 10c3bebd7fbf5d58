// The functions that expressions are made of, for bools, integers, float, double and complex.
// Those with a ufunc's name give what NumPy gives: integers wrap, and subnormals count.
#include "common/types.cuh"

namespace function {

template <class T>
using Unsigned = typename Pick<sizeof(T) == 8, u32, u64>::Type;

template <class T>
DEVICE T add(T a, T b) {
  if constexpr (is_complex<T>) {
    return {add(a.real, b.real), add(a.imaginary, b.imaginary)};
  } else if constexpr (is_integer<T> || same<T, bool>) {
    return T(Unsigned<T>(a) + Unsigned<T>(b));
  } else {
    return exact_add(a, b);
  }
}

template <class T>
DEVICE T subtract(T a, T b) {
  if constexpr (is_complex<T>) {
    return {subtract(a.real, b.real), subtract(a.imaginary, b.imaginary)};
  } else if constexpr (is_integer<T>) {
    return T(Unsigned<T>(a) - Unsigned<T>(b));
  } else {
    return exact_subtract(a, b);
  }
}

template <class T>
DEVICE T multiply(T a, T b) {
  if constexpr (is_complex<T>) {
    return {subtract(multiply(a.real, b.real), multiply(a.imaginary, b.imaginary)),
            add(multiply(a.real, b.imaginary), multiply(a.imaginary, b.real))};
  } else if constexpr (is_integer<T> || same<T, bool>) {
    return T(Unsigned<T>(a) * Unsigned<T>(b));
  } else {
    return exact_multiply(a, b);
  }
}

template <class T>
DEVICE T divide(T a, T b) {
  return exact_divide(a, b);
}

DEVICE float sqrt(float value) { return exact_sqrt(value); }
DEVICE double sqrt(double value) { return ::sqrt(value); }
DEVICE double power(double base, double exponent) { return pow(base, exponent); }

DEVICE float absolute(float value) { return __uint_as_float(__float_as_uint(value) & 0x7fffffff); }
DEVICE double absolute(double value) { return fabs(value); }
DEVICE double absolute(Complex<double> value) { return hypot(value.real, value.imaginary); }

template <class Part>
DEVICE Part real(Complex<Part> value) {
  return value.real;
}
template <class Part>
DEVICE Part imaginary(Complex<Part> value) {
  return value.imaginary;
}
template <class Part>
DEVICE Complex<Part> complex(Part real, Part imaginary) {
  return {real, imaginary};
}

template <class T>
DEVICE bool equal(T a, T b) {
  if constexpr (is_complex<T>) {
    return equal(a.real, b.real) && equal(a.imaginary, b.imaginary);
  } else if constexpr (same<T, float>) {
    return exact_equal(a, b);
  } else {
    return a == b;
  }
}

template <class T>
DEVICE bool isnan(T value) {
  if constexpr (is_complex<T>) {
    return isnan(value.real) || isnan(value.imaginary);
  } else {
    return value != value;
  }
}

// Complex numbers are ordered by their real parts, and then by the imaginary ones.
template <class T>
DEVICE bool less(T a, T b) {
  if constexpr (is_complex<T>) {
    bool ordered = !isnan(a.imaginary) && !isnan(b.imaginary);
    return equal(a.real, b.real) ? less(a.imaginary, b.imaginary) : less(a.real, b.real) && ordered;
  } else if constexpr (same<T, float>) {
    return exact_less(a, b);
  } else {
    return a < b;
  }
}

template <class T>
DEVICE T where(bool condition, T chosen, T other) {
  return condition ? chosen : other;
}

// The first two give NaN if either value is one, and the next two ignore it. -0 is below 0.
template <class T>
DEVICE T maximum(T a, T b) {
  if constexpr (same<T, float>) return max_or_nan(a, b);
  if constexpr (same<T, double>) return isnan(a) || isnan(b) ? a + b : ::fmax(a, b);
  return where(less(a, b) || isnan(b), b, a);
}
template <class T>
DEVICE T minimum(T a, T b) {
  if constexpr (same<T, float>) return min_or_nan(a, b);
  if constexpr (same<T, double>) return isnan(a) || isnan(b) ? a + b : ::fmin(a, b);
  return where(less(b, a) || isnan(b), b, a);
}
template <class T>
DEVICE T fmax(T a, T b) {
  if constexpr (same<T, float>) return exact_max(a, b);
  if constexpr (same<T, double>) return ::fmax(a, b);
  return where(less(a, b) || isnan(a), b, a);
}
template <class T>
DEVICE T fmin(T a, T b) {
  if constexpr (same<T, float>) return exact_min(a, b);
  if constexpr (same<T, double>) return ::fmin(a, b);
  return where(less(b, a) || isnan(a), b, a);
}

DEVICE bool logical_and(bool a, bool b) { return a & b; }
DEVICE bool logical_or(bool a, bool b) { return a | b; }
DEVICE bool logical_not(bool value) { return !value; }

template <class T>
DEVICE T multiply_add(T value, T scale, T offset) {
  if constexpr (is_integer<T>) {
    return add(multiply(value, scale), offset);
  } else {
    return exact_fma(value, scale, offset);
  }
}

// For magnitudes below 2^64. A product past 2^65 is cut short, as no offset brings it into range.
DEVICE Int128 multiply_add(Int128 value, Int128 scale, Int128 offset) {
  auto magnitude = [](Int128 number) { return number.high < 0 ? 0 - number.low : number.low; };
  u64 low = magnitude(value) * magnitude(scale);
  i64 high = min(__umul64hi(magnitude(value), magnitude(scale)), 2ull);
  if ((value.high ^ scale.high) < 0) {
    high = -high - (low != 0);
    low = 0 - low;
  }
  return {low + offset.low, high + offset.high + (low + offset.low < low)};
}

template <class To, class From>
DEVICE To cast(From value) {
  return ::cast<To>(value);
}

// To an integer type: rounds half to even and clamps, with NaN as 0.
template <class To, class From>
DEVICE To saturate(From value) {
  if constexpr (same<From, Int128> && same<To, bool>) {
    return value.low != 0 || value.high != 0;
  } else if constexpr (same<From, Int128>) {
    if (value.high >= 0) return saturate<To>(value.high > 0 ? ~0ull : value.low);
    return saturate<To>(value.high < -1 || i64(value.low) >= 0 ? SMALLEST<i64> : i64(value.low));
  } else if constexpr (!is_integer<To> || same<From, bool>) {
    return ::cast<To>(value);
  } else if constexpr (same<From, float>) {
    // Float arithmetic serves targets of up to 16 bits only, and this conversion gives 0 for NaN.
    return To(max(int(SMALLEST<To>), min(int(LARGEST<To>), __float2int_rn(value))));
  } else if constexpr (same<From, double>) {
    if (value != value) return 0;
    return value < 0 ? saturate<To>(__double2ll_rn(value)) : saturate<To>(__double2ull_rn(value));
  } else {
    return value < 0 ? To(max(i64(value), SMALLEST<To>)) : To(min(u64(value), LARGEST<To>));
  }
}

}  // namespace function
