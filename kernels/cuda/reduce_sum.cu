/* Sums, means and products. */
#include "cuda/families.h"
#include "cuda/reduce.cuh"

namespace tensor_cuda {

template <class C>
struct Sum {
    using Input = C;
    using Value = C;
    static constexpr Packs packs = Packs::results;

    Elements result;
    int64_t divisor;

    DEVICE C identity() const {
        return C{};
    }

    DEVICE C term(C input, int64_t) const {
        return input;
    }

    DEVICE C combine(C a, C b) const {
        return plus(a, b);
    }

    DEVICE void finish(int64_t offset, C sum) const {
        if constexpr (is_complex<C>)
            sum = {sum.real / static_cast<double>(divisor), sum.imag / static_cast<double>(divisor)};
        else if constexpr (is_real<C>)
            sum /= static_cast<C>(divisor);
        result.store(offset, sum);
    }
};

template <class C>
struct SumOfNumbers : Sum<C> {
    static constexpr Packs packs = Packs::nothing;

    DEVICE C term(C input, int64_t) const {
        return isnan(input) ? 0 : input;
    }
};

template <class C>
struct ProductOfTerms {
    using Input = C;
    using Value = C;
    static constexpr Packs packs = Packs::nothing;

    Elements result;

    DEVICE C identity() const {
        return convert<C>(1);
    }

    DEVICE C term(C input, int64_t) const {
        return input;
    }

    DEVICE C combine(C a, C b) const {
        return times(a, b);
    }

    DEVICE void finish(int64_t offset, C product) const {
        result.store(offset, product);
    }
};

static tn_kernel_result sum_and_divide(const tn_kernel_call *call, const tn_array *to, const tn_array *from,
                                       uint32_t dims, int64_t divisor) {
    return with_compute(from->dtype, [&](auto zero) {
        return reduce(call, Sum<decltype(zero)>{elements_of(to), divisor}, from, dims);
    });
}

tn_kernel_result sum_first_dim(const tn_kernel_call *call, const tn_array *to, const tn_array *from) {
    return sum_and_divide(call, to, from, 1, 1);
}

static tn_kernel_result sum(const tn_kernel_call *call) {
    return sum_and_divide(call, call->results, call->args[0].array, bits_of(call->args[1].dims), 1);
}

static tn_kernel_result mean(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array;
    return sum_and_divide(call, call->results, input, bits_of(call->args[1].dims), input->numel / call->results->numel);
}

static tn_kernel_result nansum(const tn_kernel_call *call) {
    auto run = [&](auto zero) {
        SumOfNumbers<decltype(zero)> op = {{elements_of(call->results), 1}};
        return reduce(call, op, call->args[0].array, bits_of(call->args[1].dims));
    };
    return call->dtype == TN_FLOAT64 ? run(double{}) : run(float{});
}

static tn_kernel_result product(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array;
    return with_compute(input->dtype, [&](auto zero) {
        return reduce(call, ProductOfTerms<decltype(zero)>{elements_of(call->results)}, input,
                      1u << call->args[1].integer);
    });
}

tn_status register_sums() {
    return register_kernels(
        {{"sum.dim_IntList", sum}, {"mean.dim", mean}, {"nansum", nansum}, {"prod.dim_int", product}});
}

} // namespace tensor_cuda
