// Reduces by a ufunc that may take its items in any order.
#include "reduce/reducer.cuh"

enum class Rule { add, multiply, maximum, minimum, fmax, fmin, logical_and, logical_or };

template <Rule RULE, class T>
DEVICE T combine(T a, T b) {
  if constexpr (RULE == Rule::add) return function::add(a, b);
  if constexpr (RULE == Rule::multiply) return function::multiply(a, b);
  if constexpr (RULE == Rule::maximum) return function::maximum(a, b);
  if constexpr (RULE == Rule::minimum) return function::minimum(a, b);
  if constexpr (RULE == Rule::fmax) return function::fmax(a, b);
  if constexpr (RULE == Rule::fmin) return function::fmin(a, b);
  if constexpr (RULE == Rule::logical_and) return function::logical_and(a, b);
  if constexpr (RULE == Rule::logical_or) return function::logical_or(a, b);
}

template <Rule RULE, class T>
DEVICE T identity() {
  if constexpr (RULE == Rule::add || RULE == Rule::logical_or) {
    return cast<T>(0);
  } else if constexpr (RULE == Rule::multiply || RULE == Rule::logical_and) {
    return cast<T>(1);
  } else if constexpr (is_integer<T>) {
    return RULE == Rule::maximum || RULE == Rule::fmax ? T(SMALLEST<T>) : T(LARGEST<T>);
  } else if constexpr (is_complex<T>) {
    return {identity<RULE, decltype(T::real)>(), identity<RULE, decltype(T::real)>()};
  } else {
    constexpr u32 INFINITE = 0x7f800000, NEGATIVE = 0x80000000, QUIET = 0x400000;
    constexpr u32 MORE = RULE == Rule::maximum ? NEGATIVE : RULE == Rule::minimum ? 0 : QUIET;
    return T(__uint_as_float(INFINITE | MORE));
  }
}

// A batch is combined as a Partial, which may be quicker than a Total.
template <class Input, Rule RULE, class Partial, class Total>
struct Accumulate : Reducer {
  using Reducer::Reducer;
  using Value = typename Input::Value;
  struct alignas(sizeof(Total) < 4 ? 4 : alignof(Total)) State : Plain {
    Total total = identity<RULE, Total>();
    DEVICE void add(const State& other) { total = combine<RULE>(total, other.total); }
  };
  Total line_total;

  DEVICE Value read(const Item& item) const {
    return value_or<Input>(item, identity<RULE, Value>());
  }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items, const Value (&values)[COUNT]) {
    Partial partial = cast<Partial>(values[0]);
#pragma unroll
    for (int i = 1; i < COUNT; ++i) partial = combine<RULE>(partial, cast<Partial>(values[i]));
    state.total = combine<RULE>(state.total, cast<Total>(partial));
  }
  DEVICE void finish(const State& state) { line_total = state.total; }
  DEVICE Total total() const { return line_total; }
};
