/* Maxima and minima, with and without their positions. */
#include "cuda/families.h"
#include "cuda/reduce.cuh"

namespace tensor_cuda {

template <class C>
struct Extreme {
    using Input = C;
    using Value = C;
    static constexpr Packs packs = Packs::results;

    Elements result;
    bool largest;

    /* Whether `a` wins outright. NaN beats every number. */
    DEVICE bool beats(C a, C b) const {
        return (largest ? a > b : a < b) || (a != a && b == b);
    }

    DEVICE C identity() const {
        if constexpr (is_real<C>)
            return largest ? -INFINITY : INFINITY;
        else
            return largest ? INT64_MIN : INT64_MAX;
    }

    DEVICE C term(C input, int64_t) const {
        return input;
    }

    DEVICE C combine(C a, C b) const {
        return beats(b, a) ? b : a;
    }

    DEVICE void finish(int64_t offset, C value) const {
        result.store(offset, value);
    }
};

template <class C>
struct PlacedExtreme {
    using Input = C;
    struct Value {
        int64_t position;
        C value;
    };
    static constexpr Packs packs = Packs::terms;

    Extreme<C> extreme;
    int64_t *positions;

    DEVICE Value identity() const {
        return {INT64_MAX, extreme.identity()};
    }

    DEVICE Value term(C input, int64_t position) const {
        return {position, input};
    }

    DEVICE Value combine(Value a, Value b) const {
        bool second = b.position < a.position ? !extreme.beats(a.value, b.value) : extreme.beats(b.value, a.value);
        return {second ? b.position : a.position, second ? b.value : a.value};
    }

    DEVICE void finish(int64_t offset, Value best) const {
        extreme.finish(offset, best.value);
        positions[offset] = best.position;
    }
};

/* Calls `body` with the Extreme that fills the call's first result. */
template <class Body>
static tn_kernel_result with_extreme(const tn_kernel_call *call, bool largest, Body body) {
    auto run = [&](auto zero) { return body(Extreme<decltype(zero)>{elements_of(&call->results[0]), largest}); };
    tn_dtype dtype = call->results[0].dtype;
    return dtype == TN_FLOAT64 ? run(double{}) : tn_dtype_is_floating_point(dtype) ? run(float{}) : run(int64_t{});
}

template <bool LARGEST>
static tn_kernel_result extreme(const tn_kernel_call *call) {
    return with_extreme(call, LARGEST,
                        [&](auto op) { return reduce(call, op, call->args[0].array, bits_of(call->args[1].dims)); });
}

template <bool LARGEST>
static tn_kernel_result placed_extreme(const tn_kernel_call *call) {
    return with_extreme(call, LARGEST, [&](auto op) {
        PlacedExtreme<typename decltype(op)::Input> placed = {op, data_of<int64_t>(&call->results[1])};
        return reduce(call, placed, call->args[0].array, 1u << call->args[1].integer);
    });
}

tn_status register_extremes() {
    return register_kernels({{"amax", extreme<true>},
                             {"amin", extreme<false>},
                             {"max.dim", placed_extreme<true>},
                             {"min.dim", placed_extreme<false>}});
}

} // namespace tensor_cuda
