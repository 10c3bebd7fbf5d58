// The index of a line's first maximum or minimum. NaN beats every number.
#include "reduce/reducers/accumulate.cuh"

template <class Input, Rule RULE, class Position>
struct ExtremeIndex : Reducer {
  using Reducer::Reducer;
  using Value = typename Input::Value;
  static constexpr Position NONE = ~Position(0);

  static DEVICE bool beats(Value value, Value best) {
    bool better = RULE == Rule::maximum ? function::less(best, value) : function::less(value, best);
    return better || (function::isnan(value) && !function::isnan(best));
  }

  struct State : Plain {
    Value best = identity<RULE, Value>();
    Position index = NONE;

    DEVICE void add(const State& other) {
      if (other.index < index ? !beats(best, other.best) : beats(other.best, best)) *this = other;
    }
  };
  Position line_index;

  // A place past the line's end can at best tie with an item, which then comes first.
  DEVICE Value read(const Item& item) const {
    return value_or<Input>(item, identity<RULE, Value>());
  }

  // A thread takes its items in order, so a tie with an earlier batch changes nothing.
  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, const Value (&values)[COUNT]) {
    Value top = values[0];
#pragma unroll
    for (int i = 1; i < COUNT; ++i) top = combine<RULE>(top, values[i]);
    if (state.index != NONE && !beats(top, state.best)) return;
    int first = COUNT - 1;
    if (function::isnan(top)) {
#pragma unroll
      for (int i = COUNT - 2; i >= 0; --i) first = function::isnan(values[i]) ? i : first;
    } else {
#pragma unroll
      for (int i = COUNT - 2; i >= 0; --i) first = function::equal(values[i], top) ? i : first;
    }
    state.best = top;
    state.index = batch[first].index();
  }
  DEVICE void finish(const State& state) { line_index = state.index; }
  DEVICE i64 index() const { return line_index; }
};
