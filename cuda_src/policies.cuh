// What each op of the softmax family computes. softmax.cu builds one policy for each line and calls
//   absorb(state, batch)  for the line's items, a few at a time;
//   finish(state)         once all threads' states are merged, by their rebase and add;
//   report(line)          on one thread, to write what the line as a whole yields;
//   emit(item)            for each item, if the op has an array OUT.
#include "exponentials.cuh"
#include "labels.cuh"

// Facts about class labels, for the policies that have some.
struct Classes {
  i64 count;
  i64 special;  // cross_entropy's ignore_index, in the labels' type
  Count has_special;
  i64 weight_stride;
};

// COUNT items of a line, `lanes` apart.
template <int COUNT>
struct Batch {
  const Line& line;
  int base, lanes;

  DEVICE Item operator[](int i) const { return Item(line, base, i * lanes); }

  DEVICE void read_logits(Real (&z)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) z[i] = logit((*this)[i]);
  }
};

struct Policy {
  DEVICE Policy(const Line&, const Classes&) {}
  // Returns the line's share of a sum over all lines.
  DEVICE Real report(const Line&) const { return 0; }
  DEVICE Real emit(const Item&) const { return 0; }
};

struct Softmax : Policy {
  using Policy::Policy;
  using State = Exponentials;
  Real peak, factor;

  template <int COUNT>
  DEVICE void absorb(State& state, Batch<COUNT> batch) const {
    Real z[COUNT];
    batch.read_logits(z);
    raise_peak(state, z);
    state.add(z);
  }
  DEVICE void finish(const State& state) {
    peak = state.peak;
    factor = reciprocal(state.normalizer());
  }
  DEVICE Real emit(const Item& item) const {
    Real probability = exponential(logit(item) - peak) * factor;
    return is_inside(item) ? probability : 0;
  }
};

struct LogSoftmax : Policy {
  using Policy::Policy;
  // Float terms are summed 2^LIFT too large, as many that each flush to zero can add up.
  static constexpr int LIFT = SINGLE ? 40 : 0;
  static constexpr Real LIFTED_ONE = 1ull << LIFT;

  // The peak's own 1s are counted apart from the rest, which they would otherwise swamp.
  struct State : Peaked {
    Real ties = 0, rest = 0;

    DEVICE void rebase(Real higher) {
      if (higher > peak) {
        rest = times_exponential(rest + ties * LIFTED_ONE, peak - higher);
        ties = 0;
      }
      peak = higher;
    }
    DEVICE void add(const State& other) {
      ties += other.ties;
      rest += other.rest;
    }
  };
  Real peak, log_sum;

  template <int COUNT>
  DEVICE void absorb(State& state, Batch<COUNT> batch) const {
    Real z[COUNT], rest = 0;
    batch.read_logits(z);
    raise_peak(state, z);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      Real power = z[i] - state.peak;
      Real term = SINGLE ? fast_exp2(power * Real(LOG2_E) + LIFT) : exponential(power);
      if (power == 0) {
        state.ties += 1;
      } else {
        rest += term;
      }
    }
    state.rest += rest;
  }
  DEVICE void finish(const State& state) {
    peak = state.peak;
    Real excess = (state.ties - 1) + state.rest * (1 / LIFTED_ONE);
    log_sum = state.ties > 0 && excess <= HIGHEST ? log1p(excess) : not_a_number();
  }
  DEVICE Real emit(const Item& item) const {
    Real result = (logit(item) - peak) - log_sum;
    return is_inside(item) ? result : -infinity();
  }
};

struct LogSumExp : Softmax {
  using Softmax::Softmax;
  Real sum;

  template <int COUNT>
  DEVICE void absorb(State& state, Batch<COUNT> batch) const {
    if (!has<WEIGHT>) return Softmax::absorb(state, batch);
    Real z[COUNT], weights[COUNT], sizes[COUNT], terms = 0;
    batch.read_logits(z);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      weights[i] = is_inside(batch[i]) ? batch[i].template get<WEIGHT, Real>() : 0;
      if (weights[i] == 0) z[i] = -infinity();
      // The peak follows the largest term, which need not have the largest logit.
      sizes[i] = z[i] + exponent_of(weights[i]) * Real(LN_2);
    }
    raise_peak(state, sizes);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) terms += times_exponential(weights[i], z[i] - state.peak);
    state.sum += terms;
  }
  DEVICE void finish(const State& state) {
    peak = state.peak;
    sum = state.sum;
  }
  DEVICE Real report(const Line& line) const {
    line.set<RESULT>(peak + logarithm(has<EXTRA> ? fabs(sum) : sum));
    line.set<EXTRA, Real>(sum > 0 ? 1 : sum < 0 ? -1 : sum);
    return 0;
  }
};

struct SoftmaxArgmax : Policy {
  using Policy::Policy;
  static constexpr Index NONE = ~Index(0);

  struct State : Exponentials {
    Real best = -infinity();
    Index index = NONE;

    // NaN beats every number, and of equals the first wins.
    DEVICE void consider(Real value, Index at) {
      bool tied = value == best || (value != value && best != best);
      if (tied ? at < index : value > best || value != value) {
        best = value;
        index = at;
      }
    }
    DEVICE void add(const State& other) {
      Exponentials::add(other);
      consider(other.best, other.index);
    }
  };
  State line_state;

  template <int COUNT>
  DEVICE void absorb(State& state, Batch<COUNT> batch) const {
    Real z[COUNT];
    batch.read_logits(z);
    Real top = raise_peak(state, z);
    state.Exponentials::add(z);
    if (top > state.best) {
      int first = COUNT - 1;
#pragma unroll
      for (int i = COUNT - 2; i >= 0; --i) first = z[i] == top ? i : first;
      state.best = top;
      state.index = batch[first].index();
    }
    if (state.sum != state.sum || state.index == NONE) {  // a NaN, or only -inf so far
#pragma unroll 1
      for (int i = 0; i < COUNT; ++i) {
        if (is_inside(batch[i])) state.consider(logit(batch[i]), batch[i].index());
      }
    }
  }
  DEVICE void finish(const State& state) { line_state = state; }
  DEVICE Real report(const Line& line) const {
    bool masked_out = line_state.index == NONE;
    line.set<RESULT>(masked_out ? 0 : line_state.index);
    line.set<EXTRA>(masked_out ? 0 : reciprocal(line_state.normalizer()));
    return 0;
  }
};

// Sums Self::term over the line.
template <class Self>
struct Summing : Policy {
  using Policy::Policy;
  struct State : Plain {
    Real sum = 0;
    DEVICE void add(const State& other) { sum += other.sum; }
  };
  Real sum;

  template <int COUNT>
  DEVICE void absorb(State& state, Batch<COUNT> batch) const {
    Real terms = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) terms += static_cast<const Self*>(this)->term(batch[i]);
    state.sum += terms;
  }
  DEVICE void finish(const State& state) { sum = state.sum; }
  DEVICE Real report(const Line& line) const {
    line.set<RESULT>(sum / line.get<DIVISOR, Real>(1));
    return 0;
  }
};

struct Total : Summing<Total> {
  using Summing::Summing;
  DEVICE Real term(const Item& item) const { return item.get<X, Real>(); }
};

// X is the gradient and Y the forward result. exact_fma keeps a subnormal probability.
struct SoftmaxBackward : Summing<SoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real term(const Item& item) const {
    return exact_fma(item.get<X, Real>(), item.get<Y, Real>(), Real(0));
  }
  DEVICE Real emit(const Item& item) const {
    Real difference = (item.get<X, Real>() - sum) * item.get<SCALE, Real>(1);
    return exact_fma(item.get<Y, Real>(), difference, Real(0));
  }
};

struct LogSoftmaxBackward : Summing<LogSoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real term(const Item& item) const { return item.get<X, Real>(); }
  DEVICE Real emit(const Item& item) const {
    Real scale = item.get<SCALE, Real>(1);
    return item.get<X, Real>() * scale - times_exponential(sum * scale, item.get<Y, Real>());
  }
};
