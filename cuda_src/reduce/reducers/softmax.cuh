// softmax and log_softmax.
#include "reduce/reducers/exponentials.cuh"

template <class Input>
struct Softmax : OfLogits<Input> {
  using OfLogits<Input>::OfLogits;
  using State = Exponentials;
  Real peak = 0, factor;

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items, Real (&z)[COUNT]) {
    raise_peak(state, z);
    state.add_terms(z);
    peak = state.peak;
  }
  DEVICE void finish(const State& state) {
    factor = reciprocal(state.normalizer());
    // Resident terms are relative to this thread's own peak.
    if (RESIDENT && TEAM != 1) factor *= exponential(peak - state.peak);
    peak = state.peak;
  }
  DEVICE Real emit(const Item&, Real value) const {
    return (RESIDENT ? value : exponential(value - peak)) * factor;
  }
  DEVICE void amend(Share share) const {
    if (Input::MASKED && factor != factor) this->set_outside_mask(share, 0);
  }
};

template <class Input>
struct LogSoftmax : OfLogits<Input> {
  using OfLogits<Input>::OfLogits;
  using State = TiesAndRest;
  Real peak, log_sum;

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items, Real (&z)[COUNT]) {
    raise_peak(state, z);
    state.add_terms(z);
  }
  DEVICE void finish(const State& state) {
    peak = state.peak;
    log_sum = state.has_probabilities() ? log_one_plus(state.excess()) : not_a_number();
  }
  DEVICE Real emit(const Item&, Real z) const { return (z - peak) - log_sum; }
  DEVICE void amend(Share share) const {
    if (Input::MASKED && log_sum != log_sum) this->set_outside_mask(share, -infinity());
  }
};
