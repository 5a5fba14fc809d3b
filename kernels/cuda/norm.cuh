/* What the kernels of the norms share: their arrays, and how they read parameters. math/norm.h explains the sums. */
#ifndef KERNELS_CUDA_NORM_CUH
#define KERNELS_CUDA_NORM_CUH

#include "cuda/group.cuh"
#include "math/norm.h"

namespace tensor_cuda {

template <class C>
struct Sums {
    C first, second;
};

template <class C>
static DEVICE Sums<C> sum_group(Groups groups, Sums<C> sums) {
    return combine_group(groups, sums, [](Sums<C> a, Sums<C> b) {
        return Sums<C>{a.first + b.first, a.second + b.second};
    });
}

/* A vector over the channels, which may be absent, in T or in the type that T is computed in. */
template <class T>
struct Parameter {
    using C = Compute<T>;
    const T *narrow;
    const C *wide;

    template <int WIDTH>
    DEVICE Pack<C, WIDTH> load(int64_t channel, C otherwise) const {
        if (wide)
            return load_pack<WIDTH>(wide + channel);
        Pack<C, WIDTH> values;
        Pack<T, WIDTH> stored = {};
        if (is_half<T> && narrow)
            stored = load_pack<WIDTH>(narrow + channel);
#pragma unroll
        for (int e = 0; e < WIDTH; e++)
            values.at[e] = is_half<T> && narrow ? widen(stored.at[e]) : otherwise;
        return values;
    }

    DEVICE C at(int64_t channel, C otherwise) const {
        return load<1>(channel, otherwise).at[0];
    }
};

template <class T>
Parameter<T> parameter_of(const tn_array *array) {
    if (array && array->dtype == dtype_of<Compute<T>>)
        return {nullptr, data_of<Compute<T>>(array)};
    return {data_of<T>(array), nullptr};
}

/* One call. What it lacks or does not want is null, so `grad` tells the backward pass from the forward one. */
template <class T>
struct Norm {
    using C = Compute<T>;
    norm_shape shape;
    T *out;
    const T *x, *grad;
    Parameter<T> weight, bias, given_mean, given_variance;
    C *mean, *rstd, *variance, *weight_grad, *bias_grad;
    C eps;
    bool centered, fixed;

    /* What a statistic's sums are taken about. */
    DEVICE C centre(int64_t section, int64_t group) const {
        if (grad)
            return mean[section * shape.groups + group];
        if (!centered)
            return 0;
        const T *first = x + norm_start(&shape, section, group);
        C a = widen(first[shape.probes[0]]), b = widen(first[shape.probes[1]]), c = widen(first[shape.probes[2]]);
        return static_cast<C>(norm_median(a, b, c));
    }

    DEVICE C rstd_of(C spread) const {
        return 1 / math_sqrt(spread + eps);
    }

    DEVICE void store_statistic(int64_t statistic, C average, C spread) const {
        mean[statistic] = average;
        rstd[statistic] = rstd_of(spread);
        variance[statistic] = spread;
    }
};

} // namespace tensor_cuda

#endif
