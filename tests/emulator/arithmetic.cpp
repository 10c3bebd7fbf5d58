// The GPU's arithmetic where it differs from the CPU's: flushed subnormal floats, one canonical
// NaN, and conversions that saturate.
#include "intrinsics.h"

namespace {

constexpr unsigned short CANONICAL_NAN = 0x7fff;

template <class Integer>
Integer rounded(double value, Integer lowest, Integer highest) {
  value = __builtin_rint(value);
  return value <= lowest ? lowest : value >= highest ? highest : Integer(value);
}

}  // namespace

float operator+(float a, float b) { return flushed(Ieee(a) + Ieee(b)); }
float operator-(float a, float b) { return flushed(Ieee(a) - Ieee(b)); }
float operator*(float a, float b) { return flushed(Ieee(a) * Ieee(b)); }
float operator/(float a, float b) { return flushed(Ieee(a) / Ieee(b)); }
bool operator==(float a, float b) { return Ieee(a) == Ieee(b); }
bool operator!=(float a, float b) { return Ieee(a) != Ieee(b); }
bool operator<(float a, float b) { return Ieee(a) < Ieee(b); }
bool operator<=(float a, float b) { return Ieee(a) <= Ieee(b); }
bool operator>(float a, float b) { return Ieee(a) > Ieee(b); }
bool operator>=(float a, float b) { return Ieee(a) >= Ieee(b); }
float operator-(float value) { return -Ieee(value); }
float fabs(float value) { return __builtin_fabsf(Ieee(value)); }
double fmax(double a, double b) { return a == b && !a ? a + b : __builtin_fmax(a, b); }
double fmin(double a, double b) { return -fmax(-a, -b); }
float fmax(float a, float b) { return fmax(double(a), double(b)); }
float fmin(float a, float b) { return fmin(double(a), double(b)); }

float fast_exp2(float power) { return flushed(__builtin_exp2f(Ieee(power))); }
float __logf(float value) noexcept { return __builtin_logf(Ieee(value)); }
float __fdividef(float dividend, float divisor) { return dividend * (1 / divisor); }

float exact_add(float a, float b) { return a.raw + b.raw; }
float exact_subtract(float a, float b) { return a.raw - b.raw; }
float exact_multiply(float a, float b) { return a.raw * b.raw; }
float exact_divide(float a, float b) { return a.raw / b.raw; }
float exact_sqrt(float value) { return __builtin_sqrtf(value.raw); }
float exact_max(float a, float b) { return Ieee(fmax(double(a.raw), double(b.raw))); }
float exact_min(float a, float b) { return Ieee(fmin(double(a.raw), double(b.raw))); }
float max_or_nan(float a, float b) { return a != a ? a : b != b ? b : exact_max(a, b); }
float min_or_nan(float a, float b) { return a != a ? a : b != b ? b : exact_min(a, b); }
bool exact_less(float a, float b) { return a.raw < b.raw; }
bool exact_equal(float a, float b) { return a.raw == b.raw; }
float exact_fma(float a, float b, float c) { return __builtin_fmaf(a.raw, b.raw, c.raw); }
double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }

double float_to_double(float value) { return value.raw; }
float double_to_float(double value) { return Ieee(value); }
float half_to_float(unsigned short bits) { return Ieee(__builtin_bit_cast(_Float16, bits)); }
unsigned short float_to_half(float value) { return double_to_half(value.raw); }

unsigned short double_to_half(double value) {
  return value != value ? CANONICAL_NAN : __builtin_bit_cast(unsigned short, _Float16(value));
}

unsigned short float_to_bfloat(float value) {
  unsigned bits = __float_as_uint(value), kept = bits >> 16, dropped = bits & 0xffff;
  if (value != value) return CANONICAL_NAN;
  return kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2));
}

int __float2int_rn(float value) {
  return value != value ? 0 : rounded(value.raw, -__INT_MAX__ - 1, __INT_MAX__);
}
long long __double2ll_rn(double value) {
  constexpr long long LOWEST = -__LONG_LONG_MAX__ - 1;
  return value != value ? LOWEST : rounded(value, LOWEST, __LONG_LONG_MAX__);
}
unsigned long long __double2ull_rn(double value) {
  return value != value ? 1ull << 63 : rounded(value, 0ull, ~0ull);
}

// NaN gives 0 from a float to 32 bits, and otherwise the integer with only its top bit set.
int __double2int_rz(double value) {
  constexpr int LOWEST = -__INT_MAX__ - 1;
  return value != value ? LOWEST : rounded(trunc(value), LOWEST, __INT_MAX__);
}
unsigned __double2uint_rz(double value) {
  return value != value ? 1u << 31 : rounded(trunc(value), 0u, ~0u);
}
long long __double2ll_rz(double value) { return __double2ll_rn(trunc(value)); }
unsigned long long __double2ull_rz(double value) { return __double2ull_rn(trunc(value)); }
int __float2int_rz(float value) { return value != value ? 0 : __double2int_rz(value.raw); }
unsigned __float2uint_rz(float value) { return value != value ? 0 : __double2uint_rz(value.raw); }
long long __float2ll_rz(float value) { return __double2ll_rz(value.raw); }
unsigned long long __float2ull_rz(float value) { return __double2ull_rz(value.raw); }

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
