// What a copy does to each item: nothing, NumPy's cast, or convert's multiply-add and saturation.
#include "arguments.cuh"

using Source = TypeOf<X>;
using Target = TypeOf<OUT>;

template <class T>
constexpr u64 LARGEST = ~0ull >> (64 - 8 * sizeof(T) + is_signed<T>);
template <class T>
constexpr i64 SMALLEST = is_signed<T> ? -i64(LARGEST<T>) - 1 : 0;

// To an integer type: rounds half to even and clamps, with NaN as 0.
template <class To, class From>
DEVICE To saturate(From value) {
  if constexpr (!is_integer<To> || same<From, Bool>) {
    return cast<To>(value);
  } else if constexpr (same<From, float>) {
    // Float arithmetic serves targets of up to 16 bits only, and this conversion gives 0 for NaN.
    return To(max(int(SMALLEST<To>), min(int(LARGEST<To>), __float2int_rn(value))));
  } else if constexpr (same<From, double>) {
    if (value != value) return 0;
    return value < 0 ? saturate<To>(__double2ll_rn(value)) : saturate<To>(__double2ull_rn(value));
  } else {
    return value < 0 ? To(max(i64(value), SMALLEST<To>)) : To(min(u64(value), LARGEST<To>));
  }
}

// The scale and offset for one item.
struct Affine {
  Real scale = 1, offset = -0.0;  // adding -0 keeps the sign of a zero

  template <class Offsets>
  DEVICE Affine(const Call& call, const Offsets& offsets) {
    fetch<SCALE>(scale, call, offsets);
    fetch<BIAS>(offset, call, offsets);
  }

  template <int ARRAY, class Offsets>
  static DEVICE void fetch(Real& value, const Call& call, const Offsets& offsets) {
    if constexpr (has<ARRAY>) {
      value = cast<Real>(item_at<TypeOf<ARRAY>>(call.address<ARRAY>() + offsets[ARRAY]));
    }
  }

  template <class From>
  DEVICE Target apply(From value) const {
    if constexpr (!SATURATES) {
      return cast<Target>(value);
    } else if constexpr (has<SCALE> || has<BIAS>) {
      return saturate<Target>(exact_fma(cast<Real>(value), scale, offset));
    } else if constexpr (is_integer<From> && is_integer<Target>) {
      return saturate<Target>(value);
    } else {
      return saturate<Target>(cast<Real>(value));
    }
  }
};
