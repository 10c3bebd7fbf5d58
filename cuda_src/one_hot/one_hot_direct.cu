// one_hot into any view: a thread for each item of the result, which compares its class with its
// label. Writes the result once, and reads each label once for each class, mostly from cache.
#include "common/arguments.cuh"
#include "common/labels.cuh"

using Value = TypeOf<OUT>;

// The axes carry one more stride than there are arrays: 1 along the classes, else 0.
constexpr int CLASS = ARRAYS;

struct Geometry {
  u64 count;
  u64 wrapped;  // what a negative label is raised by
  Axis<ARRAYS + 1> axes[RANK];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    one_hot_direct(const __grid_constant__ Arguments<Geometry> arguments) {
  const auto& [call, geometry] = arguments;
  Index index = Index(blockIdx.x) * THREADS + threadIdx.x;
  let_next_start();
  wait_for_previous_grid();
  if (index >= geometry.count) return;

  i64 offsets[ARRAYS + 1] = {};
  advance(offsets, geometry.axes, RANK, index);
  Label label(load<X>(call.address<X>() + offsets[X]));
  Value on = item_at<Value>(call.address<ON>()), off = item_at<Value>(call.address<OFF>());
  bool hot = label.position(geometry.wrapped) == offsets[CLASS];
  store<OUT>(call.address<OUT>() + offsets[OUT], hot ? on : off);
}
