// The policies that read class labels. policies.cuh says what a policy is.
#include "policies.cuh"

// What a label means to the loss.
struct Target {
  bool ignored, valid;
  Index position;
  Real weight = 0;

  DEVICE Target(Label label, const Line& line, const Classes& classes) {
    ignored = classes.has_special && label.value == classes.special;
    valid = !ignored && label.position() < classes.count;
    position = label.value;
    if (valid) weight = weight_of<WEIGHT>(line, label.value * classes.weight_stride);
  }

  template <int ARRAY>
  static DEVICE Real weight_of(const Line& line, i64 offset) {
    if constexpr (has<ARRAY>) {
      return cast<Real>(item_at<TypeOf<ARRAY>>(line.tile.call.address<ARRAY>() + offset));
    }
    return 1;
  }
};

// Weights, the smoothing, the scale and a loss may all be subnormal, hence the exact arithmetic.
struct CrossEntropy : Policy {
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
  Target target;
  // The target distribution before class weights: `kept` at the label, and `on_each * unit` at
  // every class. The unit is 1 unless the smoothing is so small that its shares would lose digits.
  Real kept, on_each = 0, unit = 1;
  Real gain, peak, factor, at_label, loss;

  DEVICE CrossEntropy(const Line& line, const Classes& classes)
      : Policy(line, classes), target(Label(line.get<LABELS, TypeOf<LABELS>>()), line, classes) {
    Real smoothing = line.get<SMOOTHING, Real>(), divisor = line.get<DIVISOR, Real>(1);
    kept = 1 - smoothing;
    if (has<SMOOTHING>) {
      int lift = exponent_of(smoothing) < -64 ? 64 : 0;
      unit = power_of_two(-lift);
      on_each = exact_multiply(smoothing, power_of_two(lift)) / classes.count;
    }
    if (has<WEIGHT> && has<DIVISOR>) {
      Real boost = boost_for(divisor);
      target.weight = exact_multiply(target.weight, boost);
      divisor = exact_multiply(divisor, boost);
      on_each *= boost;
    }
    gain = line.get<SCALE, Real>(1);
    if (has<DIVISOR>) gain = exact_divide(gain, divisor);
  }

  DEVICE void glance(State& state, Share share) const {
    state.picked += share.find(target.position).get<X, Real>();
  }
  DEVICE Real read(const Item& item) const { return item.get<X>(-infinity()); }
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
  DEVICE Real report(const Line& line) const {
    line.set<RESULT>(loss);
    return loss;
  }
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

// The divisor of a mean loss: the weights of the labels in X.
struct LabelWeights : Summing<LabelWeights> {
  const Classes& classes;

  DEVICE LabelWeights(const Line& line, const Classes& classes)
      : Summing(line, classes), classes(classes) {}
  DEVICE Real read(const Item& item) const {
    if (!item.present) return 0;
    return Target(Label(item.get<X, TypeOf<X>>()), item.line, classes).weight;
  }
};

// Finds the first label in X that is no class. RESULT says whether there is one; EXTRA is its
// value.
struct FirstInvalid : Policy {
  struct State : Plain {
    u64 index = ~0ull;
    i64 value = 0;
    DEVICE void add(const State& other) {
      if (other.index < index) *this = other;
    }
  };
  const Classes& classes;
  State first;

  DEVICE FirstInvalid(const Line& line, const Classes& classes)
      : Policy(line, classes), classes(classes) {}

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      Label label(batch[i].template get<X, TypeOf<X>>());
      if (batch[i].present && label.position() >= classes.count) {
        state.add({{}, batch[i].index(), label.value});
      }
    }
  }
  DEVICE void finish(const State& state) { first = state; }
  DEVICE Real report(const Line& line) const {
    line.set<RESULT>(i64(first.index != ~0ull));
    line.set<EXTRA>(first.value);
    return 0;
  }
};
