// Class labels of any integer type, compared by value.
#include "common/types.cuh"

struct Label {
  i64 value;
  bool negative;  // tells -1 from the largest uint64

  template <class T>
  DEVICE explicit Label(T label) : value(cast<i64>(label)), negative(is_signed<T> && value < 0) {}

  // The class that the label names, or a number that is no class.
  DEVICE u64 position(u64 added_if_negative = 0) const {
    return negative ? value + added_if_negative : value;
  }
};

// A label's position among classes that a Class can count. A narrow label that is no class stays
// none in 32 bits, which is quicker.
template <class Class = u32, class T>
DEVICE auto short_position(T label, u64 added_if_negative) {
  using Position = typename Pick<sizeof(T) < 8 && sizeof(Class) < 8, u64, u32>::Type;
  return Position(Label(label).position(added_if_negative));
}
