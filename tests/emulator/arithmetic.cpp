// The GPU's arithmetic where it differs from the CPU's: flushed subnormals in the fast functions,
// one canonical NaN, and conversions that saturate.
#include "intrinsics.h"

namespace {

constexpr unsigned short CANONICAL_NAN = 0x7fff;

float flushed(float value) {
  return fabs(value) < __FLT_MIN__ ? __builtin_copysignf(0, value) : value;
}

template <class Integer>
Integer rounded(double value, Integer lowest, Integer highest) {
  value = __builtin_rint(value);
  return value <= lowest ? lowest : value >= highest ? highest : Integer(value);
}

}  // namespace

float fast_exp2(float power) { return flushed(__builtin_exp2f(power)); }
float __logf(float value) noexcept { return __builtin_logf(flushed(value)); }
float __fdividef(float dividend, float divisor) {
  return flushed(flushed(dividend) * flushed(1 / flushed(divisor)));
}

float exact_fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }

double float_to_double(float value) { return value; }
float double_to_float(double value) { return value; }
float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
unsigned short float_to_half(float value) { return double_to_half(value); }

unsigned short double_to_half(double value) {
  return value != value ? CANONICAL_NAN : __builtin_bit_cast(unsigned short, _Float16(value));
}

unsigned short float_to_bfloat(float value) {
  unsigned bits = __float_as_uint(value), kept = bits >> 16, dropped = bits & 0xffff;
  if (value != value) return CANONICAL_NAN;
  return kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2));
}

int __float2int_rn(float value) {
  return value != value ? 0 : rounded(value, -__INT_MAX__ - 1, __INT_MAX__);
}
long long __double2ll_rn(double value) {
  constexpr long long LOWEST = -__LONG_LONG_MAX__ - 1;
  return value != value ? LOWEST : rounded(value, LOWEST, __LONG_LONG_MAX__);
}
unsigned long long __double2ull_rn(double value) {
  return value != value ? 1ull << 63 : rounded(value, 0ull, ~0ull);
}

float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
int __double2hiint(double value) { return __builtin_bit_cast(long long, value) >> 32; }

unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> shift % 32;
}
