// Running sums of exponentials that never overflow, and the arithmetic under them. Real is the type
// of the formula's first input.
#include "reduce/reducer.cuh"

constexpr bool SINGLE = same<Real, float>;
constexpr Real HIGHEST = SINGLE ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
constexpr double LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453;

DEVICE Real infinity() { return Real(__uint_as_float(0x7f800000)); }
DEVICE Real not_a_number() { return Real(__uint_as_float(0x7fc00000)); }

DEVICE float exponential(float power) { return fast_exp2(power * float(LOG2_E)); }
// CUDA's exp has a branch, which keeps the calls of a batch from overlapping. This one has a
// relative error below 4e-14, and gives 0 below the normal range.
DEVICE double exponential(double power) {
  constexpr double ROUNDER = 0x1.8p52;
  double rounded = __fma_rn(power, LOG2_E, ROUNDER);
  double rest = __fma_rn(ROUNDER - rounded, LN_2, power), result = 2.761380686153829e-07;
  // A Chebyshev fit to exp within ln(2) / 2 of zero, from the highest power down.
  constexpr double COEFFICIENTS[] = {2.762511557828763e-06,
                                     2.4801536388690766e-05,
                                     0.00019841208732536384,
                                     0.0013888888905881542,
                                     0.008333333353729397,
                                     0.04166666666665136,
                                     0.1666666666664829,
                                     0.5,
                                     1.0,
                                     1.0};
#pragma unroll
  for (double coefficient : COEFFICIENTS) result = __fma_rn(result, rest, coefficient);
  u64 bits, exponent;
  memcpy(&bits, &result, 8);
  memcpy(&exponent, &rounded, 8);
  bits += exponent << 52;
  memcpy(&result, &bits, 8);
  double beyond = power < 0 ? 0 : power + double(infinity());
  return (__double2hiint(power) & 0x7fffffff) < 0x40862300 ? result : beyond;  // |power| < 708.375
}
DEVICE float logarithm(float value) { return __logf(value); }
DEVICE double logarithm(double value) { return log(value); }
DEVICE double log_one_plus(double value) { return log1p(value); }
DEVICE float log_one_plus(float x) {
  float series = 1 - x * (0.5f - x * (1 / 3.0f - x * (0.25f - x * (0.2f - x * (1 / 6.0f)))));
  return fabs(x) < 0.125f ? exact_multiply(x, series) : logarithm(1 + x);
}
// Both ignore a NaN in `value`.
DEVICE float larger(float top, float value) { return exact_max(top, value); }
DEVICE double larger(double top, double value) { return value > top ? value : top; }
DEVICE float reciprocal(float value) { return __fdividef(1, value); }
DEVICE double reciprocal(double value) { return 1 / value; }
DEVICE int exponent_of(float value) { return int(__float_as_uint(value) >> 23 & 0xff) - 127; }
DEVICE int exponent_of(double value) { return (__double2hiint(value) >> 20 & 0x7ff) - 1023; }

// For the exponent of a normal number.
DEVICE Real power_of_two(int exponent) {
  using Bits = Pick<SINGLE, u64, u32>::Type;
  Bits bits = Bits(exponent + (SINGLE ? 127 : 1023)) << (SINGLE ? 23 : 52);
  Real result;
  memcpy(&result, &bits, sizeof(Real));
  return result;
}

DEVICE float root_of_exponential(float power) { return fast_exp2(power * float(LOG2_E / 2)); }
DEVICE double root_of_exponential(double power) { return exponential(power / 2); }

// factor * exp(power), also where the exponential alone would leave the type's range.
DEVICE Real times_exponential(Real factor, Real power) {
  Real root = root_of_exponential(power);
  return factor * root * root;
}

// Float terms are summed 2^LIFT too large, as many that each flush to zero can add up.
constexpr int LIFT = SINGLE ? 40 : 0;
constexpr Real LIFTED_ONE = 1ull << LIFT, UNLIFT = 1.0 / (1ull << LIFT);
DEVICE float lifted_exponential(float power) { return fast_exp2(power * float(LOG2_E) + LIFT); }
DEVICE double lifted_exponential(double power) { return exponential(power); }

// A state that is relative to the largest logit so far. The peak is kept finite, so -inf adds 0
// and +inf adds +inf to a sum, and no inf - inf arises.
struct Peaked {
  static constexpr int PEAK_BYTES = sizeof(Real);
  Real peak = -HIGHEST;
};

// Makes the state relative to a peak that covers the values, and returns their largest.
template <class State, int COUNT>
DEVICE Real raise_peak(State& state, const Real (&values)[COUNT]) {
  Real top = -infinity();
#pragma unroll
  for (int i = 0; i < COUNT; ++i) top = larger(top, values[i]);
  Real peak = larger(state.peak, top);
  peak = peak < HIGHEST ? peak : HIGHEST;
  if (RESIDENT) {
    state.peak = peak;  // the only batch
  } else {
    state.rebase(peak);
  }
  return top;
}

struct Exponentials : Peaked {
  Real sum = 0;

  DEVICE void rebase(Real higher) {
    sum *= exponential(peak - higher);
    peak = higher;
  }
  DEVICE void add(const Exponentials& other) { sum += other.sum; }

  // Replaces the logits by their terms.
  template <int COUNT>
  DEVICE void add_terms(Real (&z)[COUNT]) {
    Real batch = z[0] = exponential(z[0] - peak);
#pragma unroll
    for (int i = 1; i < COUNT; ++i) batch += z[i] = exponential(z[i] - peak);
    sum = RESIDENT ? batch : sum + batch;
  }

  // NaN for a line that has no probabilities: one with +inf or NaN, or with nothing above -inf.
  DEVICE Real normalizer() const { return sum > 0 && sum <= HIGHEST ? sum : not_a_number(); }
};

// For the logarithm of the sum. The peak's own terms are counted apart from the rest, which they
// would otherwise swamp.
struct TiesAndRest : Peaked {
  Real ties = 0, rest = 0;  // rest is lifted

  DEVICE void rebase(Real higher) {
    if (higher > peak) {
      rest = times_exponential(rest + ties * LIFTED_ONE, peak - higher);
      ties = 0;
    }
    peak = higher;
  }
  DEVICE void add(const TiesAndRest& other) {
    ties += other.ties;
    rest += other.rest;
  }

  template <int COUNT>
  DEVICE void add_terms(const Real (&z)[COUNT]) {
    Real batch = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) add_term(z[i], 1, ties, batch);
    rest += batch;
  }
  template <int COUNT>
  DEVICE void add_terms(const Real (&z)[COUNT], const Real (&weights)[COUNT]) {
    TiesAndRest batch;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) add_term(z[i], weights[i], batch.ties, batch.rest);
    add(batch);
  }
  DEVICE void add_term(Real z, Real weight, Real& tied, Real& others) const {
    Real power = z - peak, term = lifted_exponential(power);
    if (power == 0) {
      tied += weight;
    } else {
      others += weight * term;
    }
  }

  DEVICE Real sum() const { return ties + rest * UNLIFT; }
  // The sum less 1.
  DEVICE Real excess() const { return exact_fma(rest, UNLIFT, ties - 1); }
  // Not so with +inf or NaN in the line, or with nothing above -inf.
  DEVICE bool has_probabilities() const { return ties > 0 && rest <= HIGHEST; }
};

// A reducer whose input is a logit.
template <class Input>
struct OfLogits : Reducer {
  using Reducer::Reducer;
  using Value = Real;
  static constexpr bool AMENDS = Input::MASKED;

  DEVICE Real read(const Item& item) const { return value_or<Input>(item, -infinity()); }
  static DEVICE void set_outside_mask(Share share, Real value) {
    share.for_each([&](Item item) {
      if (!Input::counts(item)) item.set<OUT>(value);
    });
  }
};
