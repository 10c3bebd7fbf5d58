// What a kernel sees of the emulator: CUDA's built-ins and a stand-in for ptx.cuh.
// Every variant compiles this, so it includes nothing and leaves the bodies to the runtime.
#define CUPYOPS_PTX_CUH
#define DEVICE inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)

struct Dimension {
  unsigned x;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

#pragma GCC visibility push(default)

// In scheduler.cpp.
extern Dimension threadIdx, blockIdx, blockDim, gridDim;
extern char* block_shared_memory;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int mask);
void wait_for_turn();
void copy_async(char* shared, const char* global);
void wait_for_copies();
void cluster_arrive();
void cluster_wait();
const void* map_to_block(const void* shared, int block);

// In arithmetic.cpp.
float fast_exp2(float power);
float __logf(float value) noexcept;
float __fdividef(float dividend, float divisor);
float exact_fma(float a, float b, float c);
double __fma_rn(double a, double b, double c);
double float_to_double(float value);
float double_to_float(double value);
float half_to_float(unsigned short bits);
unsigned short float_to_half(float value);
unsigned short double_to_half(double value);
unsigned short float_to_bfloat(float value);
int __float2int_rn(float value);
long long __double2ll_rn(double value);
unsigned long long __double2ull_rn(double value);
float __uint_as_float(unsigned bits);
unsigned __float_as_uint(float value);
int __double2hiint(double value);
unsigned __umulhi(unsigned a, unsigned b);
unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);

extern "C" {
void* memcpy(void* to, const void* from, decltype(sizeof 0) bytes) noexcept;
double exp(double) noexcept;
double log(double) noexcept;
double log1p(double) noexcept;
double fabs(double) noexcept;
double fmax(double, double) noexcept;
double fmin(double, double) noexcept;
}

#pragma GCC visibility pop

inline float exp(float power) { return __builtin_expf(power); }
inline float log1p(float value) { return __builtin_log1pf(value); }
inline float fabs(float value) { return __builtin_fabsf(value); }
inline float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fmin(float a, float b) { return __builtin_fminf(a, b); }

template <class A, class B>
auto min(A a, B b) -> decltype(a + b) {
  return a < b ? a : b;
}
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) {
  return a < b ? b : a;
}

inline char* shared_memory() { return block_shared_memory; }
// Lane 0's value, through a real exchange, so that a call from part of a warp is caught.
inline unsigned pinned(unsigned value) { return __shfl_xor_sync(~0u, value, threadIdx.x % 32); }
inline char* pinned_shared(char* address) {
  return shared_memory() + pinned(address - shared_memory());
}
inline char* opaque_shared(char* address) { return address; }
inline void store_streaming(char* global, uint4 value) {
  *reinterpret_cast<uint4*>(global) = value;
}
template <bool WHOLE_LINE>
inline void copy_async(char* shared, const char* global) {
  copy_async(shared, global);
}
inline int shared_phase(const char* address) {
  return reinterpret_cast<unsigned long>(address) % 16;
}
inline void prefetch(const char*) {}
inline void let_next_start() {}
inline void idle_for(unsigned) {}
inline char* in_global_memory(char* address) { return address; }

template <class T>
const T* in_cluster_block(const T* shared, int block) {
  return static_cast<const T*>(map_to_block(shared, block));
}

// Only for decltype: the type of a kernel's one parameter.
template <class Parameter>
Parameter parameter_of(void (*kernel)(Parameter));
