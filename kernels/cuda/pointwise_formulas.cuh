/* The formulas as types, for the pointwise kernels to take as a template argument.

   A kernel takes most of a second to compile, so only the hot formulas have their own, and only in float. All others
   share op_any, which chooses the formula anew for each element. */
#ifndef KERNELS_CUDA_POINTWISE_FORMULAS_CUH
#define KERNELS_CUDA_POINTWISE_FORMULAS_CUH

#include "cuda/pointwise.h"

namespace tensor_cuda {

#define LIBRARY(function) ::function
#define math_logb ::logb
#define math_nextafter ::nextafter
#define math_rint ::rint

/* Math<C>, with the formulas that no other kernel needs. */
template <class C>
struct Formulas;

template <>
struct Formulas<int64_t> : Math<int64_t> {
#include "math/pointwise/integers.inc"
};

template <>
struct Formulas<float> : Math<float> {
    using SCALAR = float;
#include "math/pointwise/reals.inc"
};

template <>
struct Formulas<double> : Math<double> {
    using SCALAR = double;
#include "math/pointwise/reals.inc"
};

template <>
struct Formulas<tn_complex128> : Math<tn_complex128> {
#include "math/pointwise/complexes.inc"
};

struct op_identity {
    static constexpr int arity = 1;
    template <class C>
    static DEVICE C apply(Formula, const C *x) {
        return x[0];
    }
};

#define ARGUMENTS_1 x[0]
#define ARGUMENTS_2 ARGUMENTS_1, x[1]
#define ARGUMENTS_3 ARGUMENTS_2, x[2]
#define ARGUMENTS_4 ARGUMENTS_3, x[3]

#define POINTWISE(op, name, count, types, tier)                                                                        \
    struct op_##name {                                                                                                 \
        static constexpr int arity = count;                                                                            \
        template <class C>                                                                                             \
        static DEVICE C apply(Formula, const C *x) {                                                                   \
            return Formulas<C>::NAME(name)(ARGUMENTS_##count);                                                         \
        }                                                                                                              \
    };
#include "math/pointwise_list.h"
#undef POINTWISE

/* Whether a set of types holds C, and whether a formula of a tier has kernels of its own for C. */
#define IN_ALL true
#define IN_INTEGER std::is_integral_v<C>
#define IN_REAL is_real<C>
#define IN_COMPLEX is_complex<C>
#define IN_ORDERED !IN_COMPLEX
#define IN_INEXACT !IN_INTEGER
#define OWN_HOT std::is_same_v<C, float>
#define OWN_COLD false

template <class C>
static __device__ __attribute__((noinline)) C apply_any(Formula formula, C a, C b, C c, C d) {
    const C x[] = {a, b, c, d};
    switch (formula) {
#define POINTWISE(op, name, count, types, tier)                                                                        \
    case Formula::name:                                                                                                \
        if constexpr (IN_##types && !OWN_##tier)                                                                       \
            a = op_##name::apply(formula, x);                                                                          \
        break;
#include "math/pointwise_list.h"
#undef POINTWISE
    case Formula::identity:
        break;
    }
    return a;
}

/* The operands that a formula lacks are numbers, and so cost no loads. */
struct op_any {
    static constexpr int arity = max_arity;
    template <class C>
    static DEVICE C apply(Formula formula, const C *x) {
        return apply_any(formula, ARGUMENTS_4);
    }
};

/* Calls `body` with the type that runs a formula in C. Gives NULL if the formula is not for C. */
template <class C, class Body>
static auto with_formula(Formula formula, Body body) -> decltype(body(op_any{})) {
#define POINTWISE(op, name, count, types, tier)                                                                        \
    if constexpr (IN_##types)                                                                                          \
        if (formula == Formula::name)                                                                                  \
            return body(std::conditional_t<OWN_##tier, op_##name, op_any>{});
#include "math/pointwise_list.h"
#undef POINTWISE
    return formula == Formula::identity ? body(op_identity{}) : nullptr;
}

} // namespace tensor_cuda

#endif
