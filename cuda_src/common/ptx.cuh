// Everything that only a GPU can compile. The tests' emulator defines the guard and supplies the
// same functions for the CPU.
#ifndef CUPYOPS_PTX_CUH
#define CUPYOPS_PTX_CUH

#define DEVICE __device__ __forceinline__

DEVICE char* shared_memory() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}

// Returns a value that is the same in the whole warp, and keeps it in a register. The compiler
// would rather work out again, in every loop, whatever follows from the launch's arguments.
DEVICE unsigned pinned(unsigned value) { return __shfl_sync(0xffffffff, value, 0); }

DEVICE char* pinned_shared(char* address) {
  return static_cast<char*>(__cvta_shared_to_generic(pinned(__cvta_generic_to_shared(address))));
}

// Hides how an address was summed, so that constants added to it become offsets in the loads.
DEVICE char* opaque_shared(char* address) {
  unsigned offset = __cvta_generic_to_shared(address);
  asm("" : "+r"(offset));
  return static_cast<char*>(__cvta_shared_to_generic(offset));
}

DEVICE int shared_residue(const char* address) { return __cvta_generic_to_shared(address) % 16; }

// Lets the compiler use global loads and stores for an address that it read as plain bytes.
DEVICE char* in_global_memory(char* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

// Copies 16 aligned bytes; they are there after wait_for_copies. Fetching the whole cache line
// serves the neighbouring tile too, unless the array has gaps.
template <bool WHOLE_CACHE_LINE>
DEVICE void copy_async(char* shared, const char* global) {
#if __CUDA_ARCH__ >= 800
  unsigned to = __cvta_generic_to_shared(shared);
  if (WHOLE_CACHE_LINE) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(global)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
  }
#else
  *reinterpret_cast<uint4*>(shared) = *reinterpret_cast<const uint4*>(global);
#endif
}

DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The L2 cache drops such a chunk first, and so keeps what was prefetched.
DEVICE void store_streaming(char* global, uint4 value) {
  __stcs(reinterpret_cast<uint4*>(global), value);
}

DEVICE void prefetch(const char* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

// A kernel may be started while the one before it on the stream is ending (see runtime/packing.py).
// Every thread must call this before it reads or writes global memory; a prefetch does neither.
DEVICE void wait_for_previous_grid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel's blocks take the places of this one's last as they end.
DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void idle_for(unsigned cycles) {
  for (unsigned start = clock(); unsigned(clock()) - start < cycles;) __nanosleep(100);
}

// Planners ask for clusters only on GPUs that have them. Arriving publishes the block's shared
// memory alone: the default also waits for all global traffic, which takes microseconds.
DEVICE void cluster_arrive() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive;" ::: "memory");
#endif
}
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <class T>
DEVICE const T* in_cluster_block(const T* shared, int block) {
  const T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(shared), "r"(block));
  return mapped;
}

DEVICE float fast_exp2(float power) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
}

// CuPy compiles with -ftz=true, so every operator on floats, even a comparison or a minus sign,
// takes a subnormal for zero. The functions below keep subnormals all the same.

DEVICE float exact_add(float a, float b) {
  float result;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_subtract(float a, float b) {
  float result;
  asm("sub.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_multiply(float a, float b) {
  float result;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_divide(float a, float b) {
  float result;
  asm("div.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_sqrt(float value) {
  float result;
  asm("sqrt.rn.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

DEVICE float exact_max(float a, float b) {
  float result;
  asm("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_min(float a, float b) {
  float result;
  asm("min.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

// These two give NaN if either value is one, where the two above ignore it.
DEVICE float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a ? a : b != b ? b : exact_max(a, b);
#endif
}

DEVICE float min_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a != a ? a : b != b ? b : exact_min(a, b);
#endif
}

DEVICE bool exact_less(float a, float b) {
  unsigned result;
  asm("{ .reg .pred p; setp.lt.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(result)
      : "f"(a), "f"(b));
  return result;
}

DEVICE bool exact_equal(float a, float b) {
  unsigned result;
  asm("{ .reg .pred p; setp.eq.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(result)
      : "f"(a), "f"(b));
  return result;
}

DEVICE float exact_fma(float a, float b, float c) {
  float result;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}

DEVICE double float_to_double(float value) {
  double result;
  asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(value));
  return result;
}

DEVICE float double_to_float(double value) {
  float result;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(value));
  return result;
}

DEVICE float half_to_float(unsigned short bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}

DEVICE unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

DEVICE unsigned short double_to_half(double value) {
  unsigned short bits;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  return bits;
}

DEVICE unsigned short float_to_bfloat(float value) {
#if __CUDA_ARCH__ >= 800
  // The paired form runs on the arithmetic units; the single one competes with exp.
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.0f), "f"(value));
  return pair;
#else
  unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

#endif
