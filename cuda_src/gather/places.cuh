// Where a gather finds the source of each of the target's items.
//
// Along an axis in the set BENT, the target's position is first bent into the source's range. An
// array INDEX adds a position along one more axis of the source. With SOURCE_RANK above zero, all
// these count the items of a source that is flattened without being copied.
#include "common/arguments.cuh"

struct Bend {
  i64 shift, length;
  Divider period;
  i64 mirror;  // periodic: a position past the length is taken from this, counting backwards
  Count axis;  // clamped: its number, which picks the item of FILL
};

struct Geometry {
  u64 count;
  Axis<ARRAYS> axes[RANK];
  Bend bends[RANK];
  Divider choices;            // that INDEX has
  i64 choice_stride, raised;  // the last is what a negative index is raised by
  i64 fill_strides[2];        // for each axis, and from before it to after it
  Axis<1> source_axes[SOURCE_RANK ? SOURCE_RANK : 1];
};

using Target = TypeOf<OUT>;

struct Place {
  Offset source, target;
  int fill = -1;  // twice an axis, plus 1 after its end, if the item lies outside the source
  Index run;      // how many items from this one on follow each other in the source, or in FILL

  DEVICE Place(const Call& call, const Geometry& geometry, Index index) {
    Offset offsets[ARRAYS] = {};
#pragma unroll
    for (int number = 0; number < RANK; ++number) {
      const Axis<ARRAYS>& axis = geometry.axes[number];
      Division<Index> split = {0, index};
      if (number + 1 < RANK) split = axis.extent.divide(index);
      Index position = split.remainder, left = axis.extent.divisor - position;
      if (BENT >> number & 1) bend(call, geometry.bends[number], position, left);
#pragma unroll
      for (int array = 0; array < ARRAYS; ++array) {
        Index steps = array == X ? position : split.remainder;
        offsets[array] = Offset(offsets[array] + steps * u64(axis.stride[array]));
      }
      if (number == 0) run = left;
      if (number == 1 && RUNS_JOIN) run += (left - 1) * Index(geometry.axes[0].extent.divisor);
      index = split.quotient;
    }
    source = offsets[X] + choice(call, geometry, offsets) * Offset(geometry.choice_stride);
    target = offsets[OUT];
    if constexpr (SOURCE_RANK > 0) {
      Offset bytes[1] = {};
      advance(bytes, geometry.source_axes, SOURCE_RANK, Index(source));
      source = bytes[0];
    }
  }

  DEVICE Target value(const Call& call, const Geometry& geometry) const {
    if (is_filled()) return filling(call, geometry);
    return load<X>(call.address<X>() + source);
  }

  DEVICE bool is_filled() const { return has<FILL> && fill >= 0; }

  template <int ARRAY = FILL>
  DEVICE Target filling(const Call& call, const Geometry& geometry) const {
    if constexpr (has<ARRAY>) {
      const i64* strides = geometry.fill_strides;
      return load<ARRAY>(call.address<ARRAY>() + (fill >> 1) * strides[0] +
                         (fill & 1) * strides[1]);
    }
    return {};
  }

  template <int ARRAY = ENDS>
  DEVICE void bend(const Call& call, const Bend& rule, Index& position, Index& left) {
    Index length = rule.length, shift = rule.shift, straight = 1;
    if constexpr (has<ARRAY>) {
      // ENDS has, for each of the source's positions, where its repeats end in the target.
      const char* ends = call.address<ARRAY>();
      Index first = 0;
      for (Index width = length; width > 1; width -= width / 2) {
        first +=
            Index(load<ARRAY>(ends + 8 * u64(first + width / 2 - 1))) <= position ? width / 2 : 0;
      }
      position = first;
    } else if constexpr (PERIODIC) {
      position = rule.period.divide(position + shift).remainder;
      if (position < length) straight = length - position;
      if (position >= length) position = rule.mirror - position;
    } else {
      bool before = position < shift, after = position >= shift + length;
      if (before || after) fill = max(fill, 2 * rule.axis + after);
      if (!before && !after) straight = shift + length - position;
      if (has<FILL> && (before || after)) straight = before ? shift - position : left;
      position = before ? 0 : min(position - shift, length - 1);
    }
    left = min(left, straight);
  }

  // It has no branch, so that a thread's loads of indices are in flight together.
  template <int ARRAY = INDEX>
  static DEVICE Offset choice(const Call& call, const Geometry& geometry, const Offset* offsets) {
    if constexpr (has<ARRAY>) {
      i64 index = cast<i64>(load<ARRAY>(call.address<ARRAY>() + offsets[ARRAY]));
      i64 last = geometry.choices.divisor - 1;
      if (!PERIODIC) return max(0ll, min(index < 0 ? index + geometry.raised : index, last));
      i64 rest = geometry.choices.divide(u64(index < 0 ? ~index : index)).remainder;
      return index < 0 ? last - rest : rest;
    }
    return 0;
  }
};
