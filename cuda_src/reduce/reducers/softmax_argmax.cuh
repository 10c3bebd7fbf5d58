// A line's first largest logit, and its probability.
#include "reduce/reducers/exponentials.cuh"

template <class Input>
struct SoftmaxArgmax : OfLogits<Input> {
  using OfLogits<Input>::OfLogits;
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
        if (Input::counts(item)) state.consider(Input::value(item), item.index());
      }
    }
  }
  DEVICE void finish(const State& state) { line_state = state; }

  // Both are 0 for a line that lies wholly outside the mask.
  DEVICE i64 index() const { return line_state.index == NONE ? 0 : line_state.index; }
  DEVICE Real probability() const {
    return line_state.index == NONE ? 0 : reciprocal(line_state.normalizer());
  }
};
