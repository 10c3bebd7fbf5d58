// A line's first value inside the mask, and whether there is one.
#include "reduce/reducer.cuh"

template <class Input>
struct FirstValue : Reducer {
  using Reducer::Reducer;
  using Value = typename Input::Value;
  struct State : Plain {
    u64 index = ~0ull;
    Value value = 0;
    DEVICE void add(const State& other) {
      if (other.index < index) *this = other;
    }
  };
  State first;

  DEVICE Value read(const Item& item) const { return Input::value(item); }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, const Value (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (Input::counts(batch[i])) state.add({{}, batch[i].index(), values[i]});
    }
  }
  DEVICE void finish(const State& state) { first = state; }
  DEVICE bool found() const { return first.index != ~0ull; }
  DEVICE Value value() const { return first.value; }
};
