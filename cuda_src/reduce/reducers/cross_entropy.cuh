// The loss of a line of logits under its label, and its gradient.
#include "reduce/reducers/exponentials.cuh"
#include "reduce/reducers/labels.cuh"

// Weights, the smoothing, the scale and a loss may all be subnormal, hence the exact arithmetic.
// The weights of a mean are multiplied by BOOST, as its DIVISOR has been.
template <class Input>
struct CrossEntropy : Reducer {
  using Value = Real;
  static constexpr bool AMENDS = true;
  struct State : TiesAndRest {
    Real picked = 0;  // the label's logit
    // For label smoothing: the sums of each class's share and of share * (peak - logit).
    Real mass = 0, spread = 0;

    DEVICE void rebase(Real higher) {
      if (has<SMOOTHING> && !exact_equal(mass, Real(0))) {
        spread = exact_fma(mass, higher - peak, spread);
      }
      TiesAndRest::rebase(higher);
    }
    DEVICE void add(const State& other) {
      TiesAndRest::add(other);
      picked += other.picked;
      if (has<SMOOTHING>) add_shares(other.mass, other.spread);
    }
    DEVICE void add_shares(Real more_mass, Real more_spread) {
      mass = exact_add(mass, more_mass);
      spread = exact_add(spread, more_spread);
    }
  };
  Target<Real> target;
  // The target distribution before class weights: `kept` at the label, and `on_each * unit` at
  // every class. The unit is 1 unless the smoothing is so small that its shares would lose digits.
  Real kept, on_each = 0, unit = 1;
  Real gain, peak, factor, at_label, loss;

  DEVICE CrossEntropy(const Line& line)
      : Reducer(line), target(line.get<LABELS, i64>(), line.call()) {
    Real smoothing = line.get<SMOOTHING, Real>();
    kept = 1 - smoothing;
    if (has<SMOOTHING>) {
      int lift = exponent_of(smoothing) < -64 ? 64 : 0;
      unit = power_of_two(-lift);
      on_each = exact_multiply(smoothing, power_of_two(lift)) / line.call().number<i64>(CLASSES);
    }
    if (has<BOOST>) {
      Real boost = line.get<BOOST, Real>();
      target.weight = exact_multiply(target.weight, boost);
      on_each *= boost;
    }
    gain = line.get<SCALE, Real>(1);
    if (has<DIVISOR>) gain = exact_divide(gain, line.get<DIVISOR, Real>());
  }

  DEVICE void begin_tile(State& state, Share share) const {
    state.picked += value_or<Input>(share.find(target.position), 0);
  }
  DEVICE Real read(const Item& item) const { return value_or<Input>(item, -infinity()); }
  DEVICE Real share_of(const Item& item) const {
    return has<WEIGHT> ? exact_multiply(on_each, item.get<WEIGHT, Real>()) : on_each;
  }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    raise_peak(state, z);
    state.add_terms(z);
    if (!has<SMOOTHING>) return;
    Real mass = 0, spread = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (!batch[i].present) continue;
      Real share = share_of(batch[i]);
      mass = exact_add(mass, share);
      spread = exact_fma(share, state.peak - z[i], spread);
    }
    state.add_shares(mass, spread);
  }
  DEVICE void finish(const State& state) {
    Real excess = target.valid && state.has_probabilities() ? state.excess() : not_a_number();
    Real log_sum = log_one_plus(excess), sum = 1 + excess, inverse = reciprocal(sum);
    Real gap = state.peak - state.picked, pull = on_label(gain);
    peak = state.peak;
    loss = on_label(exact_add(gap, log_sum));
    factor = pull * inverse;
    // The label's probability less 1, which a subtraction would lose when it is tiny.
    Real others = gap == 0 ? excess : sum - exponential(-gap);
    at_label = exact_multiply(pull, exact_multiply(others, -inverse));
    if (has<SMOOTHING> && on_each != 0) {
      loss = exact_fma(exact_fma(state.mass, log_sum, state.spread), unit, loss);
      Real smoothed = exact_multiply(exact_multiply(gain, state.mass), unit);
      factor = exact_add(pull, smoothed) * inverse;
      at_label = exact_add(at_label, times_exponential(smoothed * inverse, -gap));
    }
    if (target.ignored) loss = 0;
  }
  // The value times the target distribution's part that lies on the label alone.
  DEVICE Real on_label(Real value) const {
    if (has<WEIGHT>) value = exact_multiply(value, target.weight);
    return has<SMOOTHING> ? exact_multiply(value, kept) : value;
  }
  DEVICE Real line_loss() const { return loss; }
  DEVICE Real less_share(const Item& item, Real gradient) const {
    return has<SMOOTHING> ? exact_fma(exact_multiply(gain, -unit), share_of(item), gradient)
                          : gradient;
  }
  DEVICE Real emit(const Item& item, Real z) const {
    // An exponential that underflows is far too small for a float16 gradient at any scale.
    return less_share(item, same<TypeOf<OUT>, Half> ? factor * exponential(z - peak)
                                                    : times_exponential(factor, z - peak));
  }
  DEVICE void amend(Share share) const {
    if (target.ignored) return share.for_each([](Item item) { item.set<OUT>(Real(0)); });
    Item item = share.find(target.position);
    item.set<OUT>(less_share(item, at_label));
  }
};
