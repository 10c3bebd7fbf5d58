// What a map does to each item. formula.cuh is written for each variant, and defines
// `result_of(item)`. X is the operand that the kernel moves; it reads the others where they lie.
#include "common/arguments.cuh"
#include "common/functions.cuh"

using Source = TypeOf<X>;
using Target = TypeOf<OUT>;

// The values of the operands from ARRAY on, for one item.
template <int ARRAY = 2, bool ANY = (ARRAY < ARRAYS && !has<ON>)>
struct Others {
  template <class Offsets>
  DEVICE Others(const Call&, const Offsets&) {}
};

template <int ARRAY>
struct Others<ARRAY, true> : Others<ARRAY + 1> {
  TypeOf<ARRAY> value;

  template <class Offsets>
  DEVICE Others(const Call& call, const Offsets& offsets)
      : Others<ARRAY + 1>(call, offsets),
        value(load<ARRAY>(call.address<ARRAY>() + offsets[ARRAY])) {}
};

struct Item {
  Source source;
  const Others<>& others;

  template <int ARRAY, class T>
  DEVICE T get() const {
    if constexpr (ARRAY == X) {
      return cast<T>(source);
    } else {
      return cast<T>(static_cast<const Others<ARRAY>&>(others).value);
    }
  }
};

#include "formula.cuh"
