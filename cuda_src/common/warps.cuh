// Passes values among the lanes of a warp.
#include "common/types.cuh"

constexpr int WARP = 32;
constexpr u32 WHOLE_WARP = 0xffffffff;

// The value of the lane whose number differs by `mask`, apart from its first SKIP bytes.
template <int SKIP = 0, class T>
DEVICE T shuffled(T value, int mask) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int i = SKIP / 4; i < sizeof(T) / 4; ++i) {
    words[i] = __shfl_xor_sync(WHOLE_WARP, words[i], mask);
  }
  memcpy(&value, words, sizeof(T));
  return value;
}
