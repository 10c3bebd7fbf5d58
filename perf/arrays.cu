// Fills and reads the benchmark's arrays. Rank and item size are run-time values, because CuPy's
// own kernels would compile anew for most cases of a sweep, and take longer than the sweep itself.

#include "items.cuh"

// The SplitMix64 hash of a position, as a whole number below 2^53.
__device__ unsigned long long hash(long long seed, long long position) {
  unsigned long long bits = ((seed << 40) + position + 1) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
  return (bits ^ (bits >> 31)) >> 11;
}

// Uniform values in [low, high).
extern "C" __global__ void uniform(long long count, double* out, long long seed, double low,
                                   double high) {
  const long long index = thread_index();
  if (index >= count) return;
  out[index] = low + (high - low) * hash(seed, index) * 0x1p-53;
}

enum Pattern { NORMAL, POSITIVE, FACTORS };

// Items of any type. Integers are uniform in [low, high), and floats are normal with mean 0.5,
// times `scale`. Factors keep a long product from vanishing or overflowing: they are odd integers,
// or powers of -1 or i of which `factor_share` are changed a little. No NaN falls in the
// `spared_run` items that begin at `spared_start` and again after each `spared_period`.
extern "C" __global__ void fill(long long count, char* out, long long kind, long long size,
                                long long seed, long long pattern, double low, double high,
                                double scale, double zero_share, double factor_share,
                                double nan_share, long long spared_start, long long spared_run,
                                long long spared_period) {
  const long long index = thread_index();
  if (index >= count) return;
  const auto draw = [&](int turn) { return hash(seed, 8 * index + turn) * 0x1p-53; };
  Complex value = {0, 0};
  if (is_integer(kind)) {
    value.real = low + floor((high - low) * draw(0));
    if (pattern == FACTORS) value.real = (double)((long long)value.real | 1);
  } else if (pattern == FACTORS) {
    const double factor = (draw(0) < 0.5 ? -1 : 1) * (draw(1) < factor_share ? 0.6 + draw(2) : 1);
    const double other = fabs(factor) == 1 ? 0 : draw(3) - 0.5;
    value = kind == 'c' && draw(4) < 0.5 ? Complex{other, factor} : Complex{factor, other};
  } else {
    const double radius = sqrt(-2 * log(1 - draw(0))), angle = 6.283185307179586 * draw(1);
    value = {scale * (0.5 + radius * cos(angle)), kind == 'c' ? scale * radius * sin(angle) : 0};
    if (pattern == POSITIVE) value.real = fabs(value.real) + 0.01;
  }
  if (draw(5) < zero_share) value = {0, 0};
  if (!is_integer(kind) && draw(6) < nan_share) {
    const bool spared =
        index >= spared_start && (index - spared_start) % spared_period < spared_run;
    if (!spared) value.real = not_a_number();
  }
  store(out + index * size, kind, size, value);
}

// Copies a view to C order. `axes` holds an extent and a byte stride for each axis.
extern "C" __global__ void gather(long long count, char* out, const char* view,
                                  const long long* axes, long long rank, long long itemsize) {
  const long long index = thread_index();
  if (index >= count) return;
  long long rest = index;
  for (long long axis = rank - 1; axis >= 0; --axis) {
    view += rest % axes[2 * axis] * axes[2 * axis + 1];
    rest /= axes[2 * axis];
  }
  for (int byte = 0; byte < itemsize; ++byte) out[index * itemsize + byte] = view[byte];
}
