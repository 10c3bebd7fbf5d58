// The squared distances from a line's mean, in one pass and however far that mean is from zero.
//
// Distances are taken from a shift, which starts as an item. It moves to the mean whenever the
// two drift apart, before the final subtraction could cancel many digits.
#include "reduce/reducer.cuh"

template <class Input, class Sum>
struct Moments : Reducer {
  using Reducer::Reducer;
  using Given = typename Input::Value;
  // A double cannot tell large 64-bit integers apart, so they are subtracted first.
  static constexpr bool EXACT = is_integer<Given> && sizeof(Given) == 8;
  using Shift = typename Pick<EXACT, Sum, Given>::Type;

  static DEVICE Sum distance(Shift to, Shift from) {
    if constexpr (EXACT) {
      return to < from ? -Sum(u64(from) - u64(to)) : Sum(u64(to) - u64(from));
    } else {
      return to - from;
    }
  }

  struct Value {
    Given value;
    bool counts;
  };
  struct State : Plain {
    Shift shift = 0;
    Sum count = 0, sum = 0, squares = 0;

    DEVICE void move_to(Shift target) {
      Sum step = distance(shift, target);
      squares += step * (sum + sum + count * step);
      sum += count * step;
      shift = target;
    }
    DEVICE void follow_mean() {
      if (!(sum * sum > count * squares * Sum(0.75))) return;
      Sum offset = sum / count;
      if constexpr (EXACT) {
        move_to(u64(shift) + __double2ll_rn(fmin(fmax(offset, -0x1p62), 0x1p62)));
      } else {
        move_to(shift + offset);
      }
    }
    DEVICE void add(State other) {
      if (other.count > count) {  // the larger part's shift is nearer to the mean of both
        State larger = other;
        other = *this;
        *this = larger;
      }
      if (other.count == 0) return;
      other.move_to(shift);
      count += other.count;
      sum += other.sum;
      squares += other.squares;
      follow_mean();
    }
  };
  State line_state;

  DEVICE Value read(const Item& item) const { return {Input::value(item), Input::counts(item)}; }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items, const Value (&values)[COUNT]) {
    if (state.count == 0) {
      Given first = 0;
#pragma unroll
      for (int i = COUNT - 1; i >= 0; --i) first = values[i].counts ? values[i].value : first;
      state.shift = cast<Shift>(first);
    }
    Sum sum = 0, squares = 0;
    int count = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      Sum step = distance(cast<Shift>(values[i].value), state.shift);
      if (values[i].counts) {
        sum += step;
        squares += step * step;
        ++count;
      }
    }
    state.count += count;
    state.sum += sum;
    state.squares += squares;
    state.follow_mean();
  }
  DEVICE void finish(const State& state) { line_state = state; }

  DEVICE Sum count() const { return line_state.count; }
  DEVICE Sum squares() const {
    const State& state = line_state;
    // Finite items may have overflowed the squares, which then stay infinite.
    bool overflowed = state.squares - state.squares != 0 && state.sum - state.sum == 0;
    if (overflowed || state.count == 0) return state.squares;
    Sum spread = state.squares - state.sum * (state.sum / state.count);
    return spread < 0 ? 0 : spread;
  }
};
