// What each op of the softmax family computes. softmax.cu builds one policy for each line and calls
//   glance(state, share)          before it goes over a thread's share of a tile;
//   read(item)                    for each item's value;
//   absorb(state, batch, values)  for the items, a few at a time;
//   finish(state)                 once all threads' states are merged, by their rebase and add;
//   report(line)                  on one thread, to write what the line as a whole yields;
// and if the op has an array OUT,
//   emit(item, value)             for each item. A RESIDENT thread has a single batch, and passes
//                                 the values as absorb left them; others read them again;
//   amend(share)                  to correct the few results that emit does not look out for.
#include "exponentials.cuh"
#include "labels.cuh"

// Facts about class labels, for the policies that have some.
struct Classes {
  i64 count;
  i64 special;  // cross_entropy's ignore_index, in the labels' type
  Count has_special;
  i64 weight_stride;
};

// Items of a line, `lanes` apart. Only the first SURE need lie before `end`.
template <int SURE>
struct Batch {
  const Line& line;
  int base, lanes, end;

  DEVICE Item operator[](int i) const {
    return Item(line, base, i * lanes, i < SURE || i * lanes < end - base);
  }
};

// Neighbouring items of a line, whose X and OUT are held in registers.
struct Pack {
  const Line& line;
  int base;
  char* held;

  DEVICE Item operator[](int i) const {
    Item item(line, base, i);
    item.held = held;
    return item;
  }
};

// One thread's items of a line in a tile.
struct Share {
  const Line& line;
  int lane, lanes, end;

  template <class Visit>
  DEVICE void for_each(Visit visit) const {
#pragma unroll 1
    for (int item = lane; item < end; item += lanes) visit(Item(line, item));
  }

  // The item with this index in the whole line, which is present only if it is this thread's.
  DEVICE Item find(Index index) const {
    Index item = index - line.tile.first[ITEM];
    return Item(line, item, 0, item < Index(end) && u32(item) % u32(lanes) == lane);
  }

  DEVICE void set_outside_mask(Real value) const {
    for_each([&](Item item) {
      if (!is_inside(item)) item.set<OUT>(value);
    });
  }
};

struct Policy {
  static constexpr bool AMENDS = has<WHERE> || has<LABELS>;
  DEVICE Policy(const Line&, const Classes&) {}
  template <class State>
  DEVICE void glance(State&, Share) const {}
  DEVICE Real read(const Item& item) const { return logit(item); }
  // Returns the line's share of a sum over all lines.
  DEVICE Real report(const Line&) const { return 0; }
  DEVICE Real emit(const Item&, Real) const { return 0; }
  DEVICE void amend(Share) const {}
};

struct Softmax : Policy {
  using Policy::Policy;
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
    if (RESIDENT && LANES != 1) factor *= exponential(peak - state.peak);
    peak = state.peak;
  }
  DEVICE Real emit(const Item&, Real value) const {
    return (RESIDENT ? value : exponential(value - peak)) * factor;
  }
  DEVICE void amend(Share share) const {
    if (has<WHERE> && factor != factor) share.set_outside_mask(0);
  }
};

struct LogSoftmax : Policy {
  using Policy::Policy;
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
    if (has<WHERE> && log_sum != log_sum) share.set_outside_mask(-infinity());
  }
};

struct LogSumExp : Policy {
  using Policy::Policy;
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
        weights[i] = is_inside(batch[i]) ? batch[i].template get<WEIGHT, Real>() : 0;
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
  DEVICE Real report(const Line& line) const {
    State state = line_state;
    Real sum = state.sum();
    if (has<WEIGHT> && has<EXTRA> && sum < 0) {
      state.ties = -state.ties;
      state.rest = -state.rest;
    }
    // Only weights can bring a sum so far below 1 that its excess loses digits.
    bool small = has<WEIGHT> && state.sum() < Real(0.5);
    Real log_sum = small ? logarithm(state.sum()) : log_one_plus(state.excess());
    line.set<RESULT>(exact_add(state.peak, log_sum));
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
      bool tied = exact_equal(value, best) || (value != value && best != best);
      if (tied ? at < index : exact_less(best, value) || value != value) {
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

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    Real top = raise_peak(state, z);

    if (exact_less(state.best, top)) {
      int first = COUNT - 1;
#pragma unroll
      for (int i = COUNT - 2; i >= 0; --i) first = exact_equal(z[i], top) ? i : first;
      state.best = top;
      state.index = batch[first].index();
    }
    state.add_terms(z);
    if (state.sum != state.sum || state.index == NONE) {  // a NaN, or only -inf so far
#pragma unroll 1
      for (int i = 0; i < COUNT; ++i) {
        Item item = batch[i];
        item.held = nullptr;  // registers cannot be indexed at run time
        if (is_inside(item)) state.consider(logit(item), item.index());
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

// A power of two that brings a tiny divisor near 1. The terms of a mean are multiplied by it too,
// as subnormal ones would lose digits.
DEVICE Real boost_for(Real divisor) {
  return exact_equal(divisor, Real(0)) ? 1 : power_of_two(max(0, -exponent_of(divisor)));
}

// Sums Self::term over the line, subnormals included.
template <class Self>
struct Summing : Policy {
  using Policy::Policy;
  struct State : Plain {
    Real sum = 0;
    DEVICE void add(const State& other) { sum = exact_add(sum, other.sum); }
  };
  Real sum;

  // The scale comes first, so that it does not magnify the rounding of subnormal terms.
  DEVICE Real read(const Item& item) const {
    Real value = item.get<X, Real>();
    return has<SCALE> && item.present ? exact_multiply(value, item.get<SCALE, Real>()) : value;
  }
  DEVICE Real term(const Item&, Real value) const { return value; }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&values)[COUNT]) {
    Real terms = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      terms = exact_add(terms, static_cast<Self*>(this)->term(batch[i], values[i]));
    }
    state.sum = exact_add(state.sum, terms);
  }
  DEVICE void finish(const State& state) { sum = state.sum; }
  DEVICE Real report(const Line& line) const {
    Real divisor = line.get<DIVISOR, Real>(1);
    line.set<RESULT>(has<DIVISOR> ? exact_divide(sum, exact_multiply(divisor, boost_for(divisor)))
                                  : sum);
    return 0;
  }
};

struct Total : Summing<Total> {
  using Summing::Summing;
};

// X is the gradient and Y the forward result.
struct SoftmaxBackward : Summing<SoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real term(const Item& item, Real gradient) const {
    return exact_multiply(gradient, item.get<Y, Real>());
  }
  DEVICE Real emit(const Item& item, Real gradient) const {
    return exact_multiply(item.get<Y, Real>(), exact_subtract(gradient, sum));
  }
};

struct LogSoftmaxBackward : Summing<LogSoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real emit(const Item& item, Real gradient) const {
    Real root = root_of_exponential(item.get<Y, Real>());
    return exact_fma(exact_multiply(sum, root), -root, gradient);
  }
};
