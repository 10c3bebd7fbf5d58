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

struct CrossEntropy : Policy {
  struct State : Exponentials {
    Real picked = 0;  // the label's logit
    // For label smoothing: the sums of each class's share and of share * (peak - logit).
    Real mass = 0, spread = 0;

    DEVICE void rebase(Real higher) {
      if (has<SMOOTHING> && mass != 0) spread += mass * (higher - peak);
      Exponentials::rebase(higher);
    }
    DEVICE void add(const State& other) {
      Exponentials::add(other);
      picked += other.picked;
      mass += other.mass;
      spread += other.spread;
    }
  };
  Target target;
  Real on_label, on_each;  // the target distribution, before class weights for on_each
  Real gain, peak, picked, factor, loss;

  DEVICE CrossEntropy(const Line& line, const Classes& classes)
      : Policy(line, classes), target(Label(line.get<LABELS, TypeOf<LABELS>>()), line, classes) {
    Real smoothing = line.get<SMOOTHING, Real>();
    on_label = (1 - smoothing) * target.weight;
    on_each = has<SMOOTHING> ? smoothing / classes.count : 0;
    gain = has<OUT> ? line.get<SCALE, Real>(1) / line.get<DIVISOR, Real>(1) : 0;
  }

  DEVICE void glance(State& state, Share share) const {
    state.picked += share.find(target.position).get<X, Real>();
  }
  DEVICE Real read(const Item& item) const { return item.get<X>(-infinity()); }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    Real terms[COUNT], mass = 0, spread = 0;
    raise_peak(state, z);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      terms[i] = z[i];
      if (has<SMOOTHING> && batch[i].present) {
        Real share = on_each * batch[i].template get<WEIGHT, Real>(1);
        mass += share;
        spread += share * (state.peak - z[i]);
      }
    }
    state.add_terms(terms);
    if (has<SMOOTHING>) {
      state.mass += mass;
      state.spread += spread;
    }
  }
  DEVICE void finish(const State& state) {
    Real sum = target.valid ? state.normalizer() : not_a_number();
    Real log_sum = logarithm(sum), total = on_label;
    peak = state.peak;
    picked = state.picked;
    loss = on_label * ((peak - picked) + log_sum);
    if (has<SMOOTHING> && on_each != 0) {
      loss += state.spread + state.mass * log_sum;
      total += state.mass;
    }
    if (target.ignored) loss = 0;
    factor = gain * total * reciprocal(sum);
  }
  DEVICE Real report(const Line& line) const {
    line.set<RESULT>(loss);
    return loss;
  }
  DEVICE Real emit(const Item& item, Real z) const {
    // An exponential that underflows is far too small for a float16 gradient at any scale.
    Real gradient = same<TypeOf<OUT>, Half> ? factor * exponential(z - peak)
                                            : times_exponential(factor, z - peak);
    return has<SMOOTHING> ? gradient - gain * on_each * item.get<WEIGHT, Real>(1) : gradient;
  }
  DEVICE void amend(Share share) const {
    if (target.ignored) return share.for_each([](Item item) { item.set<OUT>(Real(0)); });
    Item item = share.find(target.position);
    item.set<OUT>(emit(item, picked) - gain * on_label);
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
