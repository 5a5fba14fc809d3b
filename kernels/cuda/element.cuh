/* Elements on the device: the C++ type of each dtype, conversions, 16-byte packs, and the shared formulas. */
#ifndef KERNELS_CUDA_ELEMENT_CUH
#define KERNELS_CUDA_ELEMENT_CUH

#include "cuda/device.h"
#include "math/formula.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#define DEVICE __device__ __forceinline__

namespace tensor_cuda {

/* ---- Types ---- */

template <class T>
constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;
template <class T>
constexpr bool is_real = is_half<T> || std::is_floating_point_v<T>;
template <class T>
constexpr bool is_complex = std::is_same_v<T, tn_complex64> || std::is_same_v<T, tn_complex128>;

/* The type that elements of type T are computed in. */
template <class T>
using Compute = std::conditional_t<
    std::is_integral_v<T>, int64_t,
    std::conditional_t<is_complex<T>, tn_complex128, std::conditional_t<std::is_same_v<T, double>, double, float>>>;

/* The dtype of one of those four. */
template <class C>
constexpr tn_dtype dtype_of = std::is_same_v<C, int64_t>  ? TN_INT64
                              : std::is_same_v<C, float>  ? TN_FLOAT32
                              : std::is_same_v<C, double> ? TN_FLOAT64
                                                          : TN_COMPLEX128;

/* The with_ functions call `body` with a zero of the C++ type that serves a dtype, which must be of their set. */
template <class Body>
auto with_narrow_real(tn_dtype dtype, Body body) {
    return dtype == TN_FLOAT32 ? body(float{}) : dtype == TN_BFLOAT16 ? body(__nv_bfloat16{}) : body(__half{});
}

template <class Body>
auto with_real(tn_dtype dtype, Body body) {
    return dtype == TN_FLOAT64 ? body(double{}) : with_narrow_real(dtype, body);
}

template <class Body>
auto with_ordered(tn_dtype dtype, Body body) {
    switch (dtype) {
    case TN_BOOL: /* 0 or 1 in a byte */
    case TN_UINT8:
        return body(uint8_t{});
    case TN_INT8:
        return body(int8_t{});
    case TN_INT16:
        return body(int16_t{});
    case TN_INT32:
        return body(int32_t{});
    case TN_INT64:
        return body(int64_t{});
    default:
        return with_real(dtype, body);
    }
}

template <class Body>
auto with_any(tn_dtype dtype, Body body) {
    return dtype == TN_COMPLEX64    ? body(tn_complex64{})
           : dtype == TN_COMPLEX128 ? body(tn_complex128{})
                                    : with_ordered(dtype, body);
}

/* This one gives the type that the dtype is computed in. */
template <class Body>
auto with_compute(tn_dtype dtype, Body body) {
    return dtype <= TN_INT64     ? body(int64_t{})
           : dtype <= TN_FLOAT32 ? body(float{})
           : dtype == TN_FLOAT64 ? body(double{})
                                 : body(tn_complex128{});
}

/* ---- Conversions ---- */

template <class To, class From>
static DEVICE To convert(From value) {
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else if constexpr (std::is_same_v<From, __half>) {
        return convert<To>(__half2float(value));
    } else if constexpr (std::is_same_v<From, __nv_bfloat16>) {
        return convert<To>(__bfloat162float(value));
    } else if constexpr (is_complex<To>) {
        using Part = decltype(To::real);
        if constexpr (is_complex<From>)
            return To{static_cast<Part>(value.real), static_cast<Part>(value.imag)};
        else
            return To{static_cast<Part>(value), 0};
    } else if constexpr (is_complex<From>) {
        return convert<To>(std::is_same_v<To, bool> && value.real == 0 ? value.imag : value.real);
    } else if constexpr (std::is_same_v<To, __half>) {
        return __float2half_rn(static_cast<float>(value));
    } else if constexpr (std::is_same_v<To, __nv_bfloat16>) {
        return __float2bfloat16_rn(static_cast<float>(value));
    } else if constexpr (std::is_same_v<To, bool>) {
        return value != 0;
    } else if constexpr (std::is_integral_v<To>) {
        return static_cast<To>(static_cast<int64_t>(value));
    } else {
        return static_cast<To>(value);
    }
}

template <class T>
static DEVICE Compute<T> widen(T value) {
    return convert<Compute<T>>(value);
}

/* Calls `body` with a pointer to element `index` of memory whose dtype is known only at run time. */
template <class Body>
static DEVICE void with_element(void *data, tn_dtype dtype, int64_t index, Body body) {
    switch (dtype) {
    case TN_BOOL:
        return body(static_cast<bool *>(data) + index);
    case TN_UINT8:
        return body(static_cast<uint8_t *>(data) + index);
    case TN_INT8:
        return body(static_cast<int8_t *>(data) + index);
    case TN_INT16:
        return body(static_cast<int16_t *>(data) + index);
    case TN_INT32:
        return body(static_cast<int32_t *>(data) + index);
    case TN_INT64:
        return body(static_cast<int64_t *>(data) + index);
    case TN_FLOAT16:
        return body(static_cast<__half *>(data) + index);
    case TN_BFLOAT16:
        return body(static_cast<__nv_bfloat16 *>(data) + index);
    case TN_FLOAT32:
        return body(static_cast<float *>(data) + index);
    case TN_FLOAT64:
        return body(static_cast<double *>(data) + index);
    case TN_COMPLEX64:
        return body(static_cast<tn_complex64 *>(data) + index);
    default:
        return body(static_cast<tn_complex128 *>(data) + index);
    }
}

/* These two are real calls, since a switch inlined at every use would double the time to compile. */
template <class C>
static __device__ __attribute__((noinline)) C load_converted(void *data, tn_dtype dtype, int64_t index) {
    C value = {};
    with_element(data, dtype, index, [&](auto *element) { value = convert<C>(*element); });
    return value;
}

template <class C>
static __device__ __attribute__((noinline)) void store_converted(void *data, tn_dtype dtype, int64_t index, C value) {
    with_element(data, dtype, index,
                 [&](auto *element) { *element = convert<std::remove_pointer_t<decltype(element)>>(value); });
}

/* Memory of any dtype, read and written as one of the types that are computed in. */
struct Elements {
    void *data;
    tn_dtype dtype;

    template <class C>
    DEVICE C load(int64_t index) const {
        return dtype == dtype_of<C> ? static_cast<const C *>(data)[index] : load_converted<C>(data, dtype, index);
    }

    template <class C>
    DEVICE void store(int64_t index, C value) const {
        if (dtype == dtype_of<C>)
            static_cast<C *>(data)[index] = value;
        else
            store_converted(data, dtype, index, value);
    }
};

/* An absent array has no data. */
inline Elements elements_of(const tn_array *array) {
    return array ? Elements{array->data, array->dtype} : Elements{};
}

template <class T>
T *data_of(const tn_array *array) {
    return array ? static_cast<T *>(array->data) : nullptr;
}

/* ---- Packs ---- */

constexpr int pack_bytes = 16; /* the widest load or store */

template <class T>
constexpr int pack_width = pack_bytes / sizeof(T);

/* Neighbouring elements that move in one instruction, or in as few as possible. */
template <class T, int WIDTH = pack_width<T>>
struct alignas(WIDTH == 1 ? alignof(T) : std::min<size_t>(WIDTH * sizeof(T), pack_bytes)) Pack {
    T at[WIDTH];
};

template <int WIDTH, class T>
static DEVICE Pack<T, WIDTH> load_pack(const T *first) {
    return *reinterpret_cast<const Pack<T, WIDTH> *>(first);
}

template <class T, int WIDTH>
static DEVICE void store_pack(T *first, Pack<T, WIDTH> pack) {
    *reinterpret_cast<Pack<T, WIDTH> *>(first) = pack;
}

/* Calls `body` with a zero element of a real dtype and, as a constant, the width to move such elements in. */
template <class Body>
auto with_real_packs(tn_dtype dtype, bool packed, Body body) {
    return with_real(dtype, [&](auto zero) {
        return packed ? body(zero, std::integral_constant<int, pack_width<decltype(zero)>>{})
                      : body(zero, std::integral_constant<int, 1>{});
    });
}

/* Whether each array can be cut into runs of `length` elements that consist of whole, aligned packs. */
inline bool has_whole_packs(int64_t length, std::initializer_list<const tn_array *> arrays) {
    return std::all_of(arrays.begin(), arrays.end(), [&](const tn_array *array) {
        return length * element_bytes(array) % pack_bytes == 0 && is_aligned(array->data, pack_bytes);
    });
}

/* ---- Formulas ---- */

#define NAME(name) formula_##name
#define math_exp ::exp
#define math_expm1 ::expm1
#define math_log ::log
#define math_sin ::sin
#define math_cos ::cos
#define math_sqrt ::sqrt
#define math_tanh ::tanh
#define math_erf ::erf
#define math_pow ::pow
#define math_fmod ::fmod
#define math_floor ::floor
#define math_abs ::fabs
#define math_copysign ::copysign

/* Math<C>::formula_add and so on. The math functions above are overloaded for float and double. */
template <class SCALAR>
struct Math {
#include "math/ordered.inc"

#include "math/real.inc"
};

template <>
struct Math<int64_t> {
    using SCALAR = int64_t;
#include "math/ordered.inc"

#include "math/integer.inc"
};

template <>
struct Math<tn_complex128> {
    using SCALAR = tn_complex128;
#include "math/complex.inc"
};

template <class C>
static DEVICE C plus(C a, C b) {
    if constexpr (is_complex<C>)
        return C{a.real + b.real, a.imag + b.imag};
    else
        return a + b;
}

template <class C>
static DEVICE C times(C a, C b) {
    return Math<C>::formula_mul(a, b);
}

/* ---- Threads ---- */

static DEVICE int64_t global_thread() {
    return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

/* Whether `index` is in [0, size). If not, the first such index is kept for the next synchronisation. */
static DEVICE bool check_index(int64_t index, int64_t size, BadIndex *flag, IndexedOp op) {
    if (index >= 0 && index < size)
        return true;
    if (atomicCAS(&flag->state, int{BadIndex::none}, int{BadIndex::claimed}) == BadIndex::none) {
        flag->op = op;
        flag->index = index;
        flag->size = size;
        __threadfence_system();
        *static_cast<volatile int *>(&flag->state) = BadIndex::written;
    }
    return false;
}

} // namespace tensor_cuda

#endif
