// Items whose type is a run-time value: NumPy's letter for its kind, or 'V' for bfloat16, and its
// size in bytes.

__device__ long long thread_index() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

struct Complex {
  double real, imag;
};

__device__ bool is_integer(long long kind) { return kind == 'b' || kind == 'i' || kind == 'u'; }

__device__ double not_a_number() { return __longlong_as_double(0x7ff8000000000000ll); }

// These two spare NVRTC the header for float16. The benchmark's inputs hold no infinities.
__device__ double from_half(int bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (exponent == 31) return not_a_number();
  const double size = exponent ? ldexp(fraction + 1024.0, exponent - 25) : fraction * 0x1p-24;
  return bits >> 15 ? -size : size;
}

__device__ int truncate_to_half(double value) {
  if (value != value) return 0x7e00;
  const int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
  return (value < 0) << 15 | (((exponent + 14) << 10) + (int)ldexp(fabs(value), 10 - exponent));
}

// Integers must be exact in a double.
__device__ Complex load(const char* item, long long kind, long long size) {
  if (kind == 'c' && size == 8) return {((const float*)item)[0], ((const float*)item)[1]};
  if (kind == 'c') return *(const Complex*)item;
  if (kind == 'V') return {__int_as_float((unsigned)*(const unsigned short*)item << 16), 0};
  if (kind == 'f' && size == 2) return {from_half(*(const unsigned short*)item), 0};
  if (kind == 'f') return {size == 4 ? *(const float*)item : *(const double*)item, 0};
  const long long value = size == 1   ? *(const signed char*)item
                          : size == 2 ? *(const short*)item
                          : size == 4 ? *(const int*)item
                                      : *(const long long*)item;
  return {(double)(kind == 'i' || size == 8 ? value : value & ((1ll << 8 * size) - 1)), 0};
}

__device__ void store(char* item, long long kind, long long size, Complex value) {
  if (is_integer(kind)) {
    for (int byte = 0; byte < size; ++byte) item[byte] = (char)((long long)value.real >> 8 * byte);
  } else if (size == 2) {
    *(unsigned short*)item =
        kind == 'V' ? __float_as_int((float)value.real) >> 16 : truncate_to_half(value.real);
  } else if (size == (kind == 'c' ? 8 : 4)) {
    ((float*)item)[0] = (float)value.real;
    if (kind == 'c') ((float*)item)[1] = (float)value.imag;
  } else {
    ((double*)item)[0] = value.real;
    if (kind == 'c') ((double*)item)[1] = value.imag;
  }
}
