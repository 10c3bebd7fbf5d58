// What a map does to each item. formula.cuh is written for each variant, and defines
// `result_of(item)`. An item is whatever has `get<ARRAY, T>()`, for an operand's value as a T.
#include "common/arguments.cuh"
#include "common/ufuncs.cuh"

using Source = TypeOf<X>;
using Target = TypeOf<OUT>;

#include "formula.cuh"
