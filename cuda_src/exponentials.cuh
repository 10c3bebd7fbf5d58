// Running sums of exponentials that never overflow, and the arithmetic under them.
#include "tiling.cuh"

constexpr bool SINGLE = same<Real, float>;
constexpr Real HIGHEST = SINGLE ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
constexpr double LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453;

DEVICE Real infinity() { return __uint_as_float(0x7f800000); }
DEVICE Real not_a_number() { return __uint_as_float(0x7fc00000); }

DEVICE float exponential(float power) { return fast_exp2(power * float(LOG2_E)); }
DEVICE double exponential(double power) { return exp(power); }
DEVICE float logarithm(float value) { return __logf(value); }
DEVICE double logarithm(double value) { return log(value); }
DEVICE float reciprocal(float value) { return __fdividef(1, value); }
DEVICE double reciprocal(double value) { return 1 / value; }
DEVICE int exponent_of(float value) { return int(__float_as_uint(value) >> 23 & 0xff) - 127; }
DEVICE int exponent_of(double value) { return (__double2hiint(value) >> 20 & 0x7ff) - 1023; }

// factor * exp(power), also where the exponential alone would leave the type's range.
DEVICE Real times_exponential(Real factor, Real power) {
  Real root = SINGLE ? fast_exp2(power * Real(LOG2_E / 2)) : exp(power / 2);
  return factor * root * root;
}

DEVICE bool is_inside(const Item& item) { return item.get<WHERE>(Bool{1}).bits; }

// x * scale + bias, rounded once; -inf outside the mask.
DEVICE Real logit(const Item& item) {
  Real z = item.get<X, Real>();
  if (has<SCALE> || has<BIAS>) z = exact_fma(z, item.get<SCALE, Real>(1), item.get<BIAS, Real>());
  return is_inside(item) ? z : -infinity();
}

// A state that is relative to the largest logit so far. The peak is kept finite, so -inf adds 0
// and +inf adds +inf to a sum, and no inf - inf arises.
struct Peaked {
  static constexpr int PEAK_BYTES = sizeof(Real);
  Real peak = -HIGHEST;
};

// A state without a peak.
struct Plain {
  static constexpr int PEAK_BYTES = 0;
};

// Makes the state relative to a peak that covers the values, and returns their largest.
template <class State, int COUNT>
DEVICE Real raise_peak(State& state, const Real (&values)[COUNT]) {
  Real top = values[0];
#pragma unroll
  for (int i = 1; i < COUNT; ++i) top = fmax(top, values[i]);
  state.rebase(fmin(fmax(top, state.peak), Real(HIGHEST)));
  return top;
}

struct Exponentials : Peaked {
  Real sum = 0;

  DEVICE void rebase(Real higher) {
    sum *= exponential(peak - higher);
    peak = higher;
  }
  DEVICE void add(const Exponentials& other) { sum += other.sum; }

  template <int COUNT>
  DEVICE void add(const Real (&z)[COUNT]) {
    Real batch = exponential(z[0] - peak);
#pragma unroll
    for (int i = 1; i < COUNT; ++i) batch += exponential(z[i] - peak);
    sum += batch;
  }

  // NaN for a line that has no probabilities: one with +inf or NaN, or with nothing above -inf.
  DEVICE Real normalizer() const { return sum > 0 && sum <= HIGHEST ? sum : not_a_number(); }
};
