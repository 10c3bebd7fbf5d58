// The logarithm of a sum of exponentials, each perhaps times its WEIGHT.
#include "reduce/reducers/exponentials.cuh"

template <class Input>
struct LogSumExp : OfLogits<Input> {
  using OfLogits<Input>::OfLogits;
  using State = TiesAndRest;
  State line_state;

  // Moves an extreme weight's size into its logit, so that the peak follows the largest term.
  // Ordinary weights stay as they are, and their ties exact.
  static DEVICE void balance(Real& z, Real& weight) {
    constexpr int STEP = 16, MOST = SINGLE ? 127 : 1023;
    if (exact_equal(weight, Real(0))) z = -infinity();
    int moved = min(exponent_of(weight), MOST) / STEP * STEP;
    Real raised = exact_fma(Real(moved), Real(LN_2), z);
    Real lost = exact_fma(Real(moved), Real(LN_2), z - raised);
    weight = exact_multiply(weight, power_of_two(-moved));
    // A logit that loses more is so large that the result cannot show it.
    if (fabs(lost) < Real(0.5)) weight += weight * lost;
    z = raised;
  }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    if constexpr (has<WEIGHT>) {
      Real weights[COUNT];
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        weights[i] = Input::counts(batch[i]) ? batch[i].template get<WEIGHT, Real>() : 0;
        balance(z[i], weights[i]);
      }
      raise_peak(state, z);
      state.add_terms(z, weights);
    } else {
      raise_peak(state, z);
      state.add_terms(z);
    }
  }
  DEVICE void finish(const State& state) { line_state = state; }

  DEVICE Real sign() const {
    Real sum = line_state.sum();
    return sum > 0 ? 1 : sum < 0 ? -1 : sum;
  }
  DEVICE Real log() const { return log_of(line_state); }
  DEVICE Real log_of_magnitude() const {
    State state = line_state;
    if (has<WEIGHT> && state.sum() < 0) {
      state.ties = -state.ties;
      state.rest = -state.rest;
    }
    return log_of(state);
  }
  static DEVICE Real log_of(const State& state) {
    // Only weights can bring a sum so far below 1 that its excess loses digits.
    bool small = has<WEIGHT> && state.sum() < Real(0.5);
    return exact_add(state.peak, small ? logarithm(state.sum()) : log_one_plus(state.excess()));
  }
};
