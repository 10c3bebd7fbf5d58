// Fills and reads the benchmark's arrays. Rank and item size are run-time values, because CuPy's
// own kernels would compile anew for most cases of a sweep, and take longer than the sweep itself.

__device__ long long thread_index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

// Uniform values in [low, high), from the SplitMix64 hash of each position.
extern "C" __global__ void uniform(double* out, long long count, long long seed, double low,
                                   double high) {
  const long long index = thread_index();
  if (index >= count) return;
  unsigned long long bits = ((seed << 40) + index + 1) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
  out[index] = low + (high - low) * ((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

// Copies a view to C order. `axes` holds an extent and a byte stride for each axis.
extern "C" __global__ void gather(char* out, long long count, const char* view,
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
