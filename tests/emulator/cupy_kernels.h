// What CuPy's own kernels see of the emulator. Unlike a GPU, this flushes no subnormal, and casts a
// float that is out of an integer's range as the CPU does.
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#undef __shared__
#undef __forceinline__
#undef __noinline__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

struct Dimension {
  unsigned x;
};
#pragma GCC visibility push(default)
extern Dimension threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int mask);
void wait_for_previous_grid();
#pragma GCC visibility pop

constexpr int warpSize = 32;
inline void __syncwarp() { __shfl_xor_sync(~0u, 0, 0); }
inline int __clz(int value) { return value ? __builtin_clz(value) : 32; }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }

template <class T>
T __shfl_sync(unsigned lanes, T value, int lane, int = warpSize) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = __shfl_xor_sync(lanes, word, (threadIdx.x ^ lane) % warpSize);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}
template <class T>
T __shfl_up_sync(unsigned lanes, T value, unsigned distance, int = warpSize) {
  unsigned lane = threadIdx.x % warpSize;
  return __shfl_sync(lanes, value, lane < distance ? lane : lane - distance);
}

template <class T, class Term>
T atomicAdd(T* sum, Term term) {
  return std::exchange(*sum, *sum + term);
}

#define EXTREMES(T, larger, smaller)        \
  inline T max(T a, T b) { return larger; } \
  inline T min(T a, T b) { return smaller; }
EXTREMES(int, a < b ? b : a, a < b ? a : b)
EXTREMES(unsigned, a < b ? b : a, a < b ? a : b)
EXTREMES(long, a < b ? b : a, a < b ? a : b)
EXTREMES(long long, a < b ? b : a, a < b ? a : b)
EXTREMES(unsigned long long, a < b ? b : a, a < b ? a : b)
EXTREMES(double, a == b && !a ? a + b : fmax(a, b), -max(-a, -b))
EXTREMES(float, max(double(a), double(b)), min(double(a), double(b)))
inline unsigned abs(unsigned value) { return value; }

template <class... Parameters, size_t... PLACES>
void unpack(void (*kernel)(Parameters...), void** values, std::index_sequence<PLACES...>) {
  kernel(*static_cast<Parameters*>(values[PLACES])...);
}

template <class... Parameters>
void start(void (*kernel)(Parameters...), void** values) {
  wait_for_previous_grid();
  unpack(kernel, values, std::index_sequence_for<Parameters...>());
}

#include <cupy/carray.cuh>
#include <cupy/complex.cuh>
