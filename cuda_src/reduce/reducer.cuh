// What a reducer is. reduce.cu builds one for each line, and calls
//   begin_tile(state, share)      before it goes over a thread's share of a tile;
//   read(item)                    for each item's Value;
//   absorb(state, batch, values)  for the items, a few at a time;
//   finish(state)                 once all threads' states are merged, by their rebase and add;
// and if there is an array OUT,
//   emit(item, value)             for each item. A RESIDENT thread has a single batch, and passes
//                                 the values as absorb left them; others read them again;
//   amend(share)                  to correct the few results that emit does not look out for.
// Its other methods give results for the line.
//
// It is a template on an Input, which the formula defines: a Value type, `value(item)`, and
// `counts(item)`, which is false past the line's end and, if it is MASKED, outside the mask.
#include "common/functions.cuh"
#include "common/tiling.cuh"

// Items of a line, `team` apart. Only the first SURE need lie before `end`.
template <int SURE>
struct Batch {
  const Line& line;
  int base, team, end;

  DEVICE Item operator[](int i) const {
    return Item(line, base, i * team, i < SURE || i * team < end - base);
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
  int member, team, end;

  template <class Visit>
  DEVICE void for_each(Visit visit) const {
#pragma unroll 1
    for (int item = member; item < end; item += team) visit(Item(line, item));
  }

  // The item with this index in the whole line, which is present only if it is this thread's.
  DEVICE Item find(Index index) const {
    Index item = index - line.tile.first[ITEM];
    return Item(line, item, 0, item < Index(end) && u32(item) % u32(team) == member);
  }
};

template <class Input>
DEVICE auto value_or(const Item& item, typename Input::Value other) {
  auto value = Input::value(item);
  return Input::counts(item) ? value : other;
}

// A state that is not relative to a peak, as those of exponentials.cuh are.
struct Plain {
  static constexpr int PEAK_BYTES = 0;
};

struct Reducer {
  static constexpr bool AMENDS = false;
  DEVICE Reducer(const Line&) {}
  template <class State>
  DEVICE void begin_tile(State&, Share) const {}
  DEVICE void amend(Share) const {}
};

// Two reducers of the same lines, from one read. The second may be such a pair itself.
template <class First, class Rest>
struct Together : Reducer {
  static_assert(First::State::PEAK_BYTES + Rest::State::PEAK_BYTES == 0, "one peak at a time");
  struct Value {
    typename First::Value first;
    typename Rest::Value rest;
  };
  struct State {
    static constexpr int PEAK_BYTES = 0;
    typename First::State first;
    typename Rest::State rest;

    DEVICE void add(const State& other) {
      first.add(other.first);
      rest.add(other.rest);
    }
  };
  First first;
  Rest rest;

  DEVICE Together(const Line& line) : Reducer(line), first(line), rest(line) {}
  DEVICE Value read(const Item& item) const { return {first.read(item), rest.read(item)}; }

  template <class Items, int COUNT>
  DEVICE void absorb(State& state, Items batch, Value (&values)[COUNT]) {
    typename First::Value firsts[COUNT];
    typename Rest::Value others[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      firsts[i] = values[i].first;
      others[i] = values[i].rest;
    }
    first.absorb(state.first, batch, firsts);
    rest.absorb(state.rest, batch, others);
  }
  DEVICE void finish(const State& state) {
    first.finish(state.first);
    rest.finish(state.rest);
  }
};
