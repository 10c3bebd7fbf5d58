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

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    Real rest = 0;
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
    log_sum = state.ties > 0 && excess <= HIGHEST ? log_one_plus(excess) : not_a_number();
  }
  DEVICE Real emit(const Item&, Real z) const { return (z - peak) - log_sum; }
  DEVICE void amend(Share share) const {
    if (has<WHERE> && log_sum != log_sum) share.set_outside_mask(-infinity());
  }
};

struct LogSumExp : Softmax {
  using Softmax::Softmax;
  Real sum;

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    if (!has<WEIGHT>) return Softmax::absorb(state, batch, z);
    Real weights[COUNT], sizes[COUNT], terms = 0;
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

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&z)[COUNT]) {
    Real top = raise_peak(state, z);

    if (top > state.best) {
      int first = COUNT - 1;
#pragma unroll
      for (int i = COUNT - 2; i >= 0; --i) first = z[i] == top ? i : first;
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

// Sums Self::term over the line.
template <class Self>
struct Summing : Policy {
  using Policy::Policy;
  struct State : Plain {
    Real sum = 0;
    DEVICE void add(const State& other) { sum += other.sum; }
  };
  Real sum;

  DEVICE Real read(const Item& item) const { return item.get<X, Real>(); }
  DEVICE Real term(const Item&, Real value) const { return value; }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Real (&values)[COUNT]) {
    Real terms = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) terms += static_cast<Self*>(this)->term(batch[i], values[i]);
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
};

// X is the gradient and Y the forward result. exact_fma keeps a subnormal probability.
struct SoftmaxBackward : Summing<SoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real term(const Item& item, Real gradient) const {
    return exact_fma(gradient, item.get<Y, Real>(), Real(0));
  }
  DEVICE Real emit(const Item& item, Real gradient) const {
    Real difference = (gradient - sum) * item.get<SCALE, Real>(1);
    return exact_fma(item.get<Y, Real>(), difference, Real(0));
  }
};

struct LogSoftmaxBackward : Summing<LogSoftmaxBackward> {
  using Summing::Summing;
  DEVICE Real emit(const Item& item, Real gradient) const {
    Real scale = item.get<SCALE, Real>(1);
    return gradient * scale - times_exponential(sum * scale, item.get<Y, Real>());
  }
};
