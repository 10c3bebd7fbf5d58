// What a class label means to a loss. Labels come as int64, and a negative one is no class.
#include "reduce/reducers/accumulate.cuh"

template <class Weight>
struct Target {
  bool ignored, valid;
  Index position;
  Weight weight = 0;

  DEVICE Target(i64 label, const Call& call) : position(label) {
    ignored = call.number<i64>(IGNORES) && label == call.number<i64>(IGNORED);
    valid = !ignored && u64(label) < call.number<u64>(CLASSES);
    if (valid) weight = weight_of<WEIGHT>(call, label);
  }

  template <int ARRAY>
  static DEVICE Weight weight_of(const Call& call, i64 label) {
    if constexpr (has<ARRAY>) {
      i64 offset = label * call.number<i64>(WEIGHT_STRIDE);
      return cast<Weight>(load<ARRAY>(call.address<ARRAY>() + offset));
    }
    return 1;
  }
};

template <class Labels, class Weight>
struct WeightOfLabel : Labels {
  using Value = Weight;
  static DEVICE Weight value(const Item& item) {
    return item.present ? Target<Weight>(Labels::value(item), item.call()).weight : 0;
  }
};

// The divisor of a mean loss.
template <class Input, class Weight>
using LabelWeights = Accumulate<WeightOfLabel<Input, Weight>, Rule::add, Weight, Weight>;
