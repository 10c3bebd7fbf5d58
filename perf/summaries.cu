// Sums up lines in float64, for the check of reductions. A thread takes one piece of one line, and
// the host merges the pieces. NaN is left out.

#include "items.cuh"

// As SUMMARY in summaries.py.
struct Summary {
  long long count, nonzero, lowest_at, highest_at;
  unsigned long long integer_sum, integer_product;
  double magnitudes, squares, shifted_squares;
  Complex sum, shifted_sum, product, lowest, highest;
};

__device__ bool is_nan(Complex z) { return z.real != z.real || z.imag != z.imag; }

__device__ bool is_less(Complex a, Complex b) {
  return a.real < b.real || (a.real == b.real && a.imag < b.imag);
}

extern "C" __global__ void summarize(long long count, Summary* out, const char* lines,
                                     long long line_stride, long long length, long long pieces,
                                     long long kind, long long size) {
  const long long index = thread_index();
  if (index >= count) return;
  const char* line = lines + index / pieces * line_stride;
  const long long piece = index % pieces;

  // Differences from an item of the line keep the variance from cancelling.
  Complex shift = load(line, kind, size);
  for (long long at = 1; at < length && is_nan(shift); ++at) {
    shift = load(line + at * size, kind, size);
  }

  Summary summary = {};
  summary.integer_product = 1;
  summary.product.real = 1;
  summary.lowest.real = 0x1p1023;
  summary.highest.real = -0x1p1023;
  const long long end = (piece + 1) * length / pieces;
  for (long long at = piece * length / pieces; at < end; ++at) {
    const Complex z = load(line + at * size, kind, size);
    if (is_nan(z)) continue;
    summary.count += 1;
    summary.nonzero += z.real != 0 || z.imag != 0;
    if (is_less(z, summary.lowest)) {
      summary.lowest = z;
      summary.lowest_at = at;
    }
    if (is_less(summary.highest, z)) {
      summary.highest = z;
      summary.highest_at = at;
    }
    if (is_integer(kind)) {
      summary.integer_sum += (long long)z.real;
      summary.integer_product *= (long long)z.real;
    } else {
      const Complex before = summary.product;
      summary.product = {before.real * z.real - before.imag * z.imag,
                         before.real * z.imag + before.imag * z.real};
    }
    const double square = z.real * z.real + z.imag * z.imag;
    summary.magnitudes += kind == 'c' ? sqrt(square) : fabs(z.real);
    summary.squares += square;
    summary.sum = {summary.sum.real + z.real, summary.sum.imag + z.imag};
    const double real = z.real - shift.real, imag = z.imag - shift.imag;
    summary.shifted_sum = {summary.shifted_sum.real + real, summary.shifted_sum.imag + imag};
    summary.shifted_squares += real * real + imag * imag;
  }
  out[index] = summary;
}
