/* Sums and means. */
#include "cuda/families.h"
#include "cuda/reduce.cuh"

namespace tensor_cuda {

template <class C>
struct Sum {
    using Input = C;
    using Value = C;
    static constexpr bool packs_results = true;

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

static tn_kernel_result sum_and_divide(const tn_kernel_call *call, int64_t divisor) {
    const tn_array *input = call->args[0].array;
    return with_compute(input->dtype, [&](auto zero) {
        Sum<decltype(zero)> op = {};
        op.result = elements_of(&call->results[0]);
        op.divisor = divisor;
        return reduce(call, op, input, bits_of(call->args[1].dims));
    });
}

static tn_kernel_result sum(const tn_kernel_call *call) {
    return sum_and_divide(call, 1);
}

static tn_kernel_result mean(const tn_kernel_call *call) {
    return sum_and_divide(call, call->args[0].array->numel / call->results[0].numel);
}

tn_status register_sums() {
    return register_kernels({{"sum.dim_IntList", sum}, {"mean.dim", mean}});
}

} // namespace tensor_cuda
