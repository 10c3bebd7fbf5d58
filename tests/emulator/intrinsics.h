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

// CuPy compiles with -ftz=true, which takes subnormal floats for zero and leaves doubles alone. A
// CPU's own switch flushes both, so kernels get this type for `float`.
using Ieee = float;
constexpr Ieee flushed(Ieee value) {
  return value > -__FLT_MIN__ && value < __FLT_MIN__ ? value * 0 : value;
}
struct Flushing {
  Ieee raw;

  Flushing() = default;
  constexpr Flushing(Ieee value) : raw(value) {}
  constexpr Flushing(double value) : raw(flushed(Ieee(value))) {}
  template <class Integer, class = decltype(*static_cast<Integer*>(nullptr) %= 2)>
  constexpr Flushing(Integer value) : raw(Ieee(value)) {}
  template <class Number, class = decltype(Number(Ieee()))>
  explicit constexpr operator Number() const {
    return Number(flushed(raw));
  }
};
#define float Flushing

int only_double(double*);
template <class T>
using IfDouble = decltype(only_double(static_cast<T*>(nullptr)));

#pragma GCC visibility push(default)

// In scheduler.cpp.
extern Dimension threadIdx, blockIdx, blockDim, gridDim;
extern char* block_shared_memory;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int mask);
void wait_for_previous_grid();
void copy_async(char* shared, const char* global);
void wait_for_copies();
void cluster_arrive();
void cluster_wait();
const void* map_to_block(const void* shared, int block);

// In arithmetic.cpp. CUDA would widen a float beside a double; here it has to be cast.
#define FLOAT_OPERATOR(Result, symbol)                \
  Result operator symbol(float a, float b);           \
  template <class Double, IfDouble<Double> = 0>       \
  Result operator symbol(float a, Double b) = delete; \
  template <class Double, IfDouble<Double> = 0>       \
  Result operator symbol(Double a, float b) = delete
FLOAT_OPERATOR(float, +);
FLOAT_OPERATOR(float, -);
FLOAT_OPERATOR(float, *);
FLOAT_OPERATOR(float, /);
FLOAT_OPERATOR(bool, ==);
FLOAT_OPERATOR(bool, !=);
FLOAT_OPERATOR(bool, <);
FLOAT_OPERATOR(bool, <=);
FLOAT_OPERATOR(bool, >);
FLOAT_OPERATOR(bool, >=);
#undef FLOAT_OPERATOR
float operator-(float value);
float fabs(float value);
// The C library's leave the order of the two zeros open.
#define fmax gpu_fmax
#define fmin gpu_fmin
double fmax(double a, double b);
double fmin(double a, double b);
float fmax(float a, float b);
float fmin(float a, float b);
float fast_exp2(float power);
float __logf(float value) noexcept;
float __fdividef(float dividend, float divisor);
float exact_add(float a, float b);
float exact_subtract(float a, float b);
float exact_multiply(float a, float b);
float exact_divide(float a, float b);
float exact_sqrt(float value);
float exact_max(float a, float b);
float exact_min(float a, float b);
float max_or_nan(float a, float b);
float min_or_nan(float a, float b);
bool exact_less(float a, float b);
bool exact_equal(float a, float b);
float exact_fma(float a, float b, float c);
double __fma_rn(double a, double b, double c);
double float_to_double(float value);
float double_to_float(double value);
float half_to_float(unsigned short bits);
unsigned short float_to_half(float value);
unsigned short double_to_half(double value);
unsigned short float_to_bfloat(float value);
int __double2int_rz(double value);
unsigned __double2uint_rz(double value);
long long __double2ll_rz(double value);
unsigned long long __double2ull_rz(double value);
int __float2int_rz(float value);
unsigned __float2uint_rz(float value);
long long __float2ll_rz(float value);
unsigned long long __float2ull_rz(float value);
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
double sqrt(double) noexcept;
double fabs(double) noexcept;
}

// CUDA's math library. Its floats are within a few units of these.
#define UNARY(name)                        \
  extern "C" double name(double) noexcept; \
  inline float name(float value) { return name(double(value)); }
#define BINARY(name)                               \
  extern "C" double name(double, double) noexcept; \
  inline float name(float a, float b) { return name(double(a), double(b)); }
// clang-format off
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(cbrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
BINARY(pow) BINARY(hypot) BINARY(atan2) BINARY(fmod)
// clang-format on
#undef UNARY
#undef BINARY

#pragma GCC visibility pop

                template <class T>
                auto operator+=(float& a, T b) -> decltype(a = a + b) {
  return a = a + b;
}
template <class T>
auto operator-=(float& a, T b) -> decltype(a = a - b) {
  return a = a - b;
}
template <class T>
auto operator*=(float& a, T b) -> decltype(a = a * b) {
  return a = a * b;
}
template <class T>
auto operator/=(float& a, T b) -> decltype(a = a / b) {
  return a = a / b;
}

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
template <bool WHOLE_CACHE_LINE>
inline void copy_async(char* shared, const char* global) {
  copy_async(shared, global);
}
inline int shared_residue(const char* address) {
  return reinterpret_cast<unsigned long>(address) % 16;
}
template <class T>
T atomicAdd(T* sum, T term) {
  return (*sum += term) - term;
}
inline void atomicMax(unsigned long long* largest, unsigned long long value) {
  *largest = max(*largest, value);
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
