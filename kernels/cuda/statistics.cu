/* Moments, norms and logsumexp, each in one pass of reduce.cuh; and the distances between rows.

   A group of threads shares each distance, with its lanes side by side along the coordinates. For a gradient the groups
   lie side by side, one for each coordinate, and their lanes share the other rows. Nothing is atomic. */
#include "cuda/families.h"
#include "cuda/reduce.cuh"
#include "cuda/wide.cuh"

namespace tensor_cuda {

/* A real call, since a power inlined at every use would take long to compile. */
static __host__ __device__ __attribute__((noinline)) double power_of(double base, double exponent) {
    return pow(base, exponent);
}

} // namespace tensor_cuda

#undef math_pow
#define math_pow tensor_cuda::power_of
#include "math/norms.h"

namespace tensor_cuda {
namespace {

/* ---- Reductions. C is float or double. ---- */

/* Sums the offsets from a pivot, and their squares. One of the elements is a pivot near enough for floats, since the
   sums are doubles; for doubles it moves to the mean. */
template <class C>
struct Moments {
    using Input = C;
    struct Value {
        double count, pivot, sum, squares;
    };
    static constexpr Packs packs = Packs::float_terms;

    C *spreads, *means;
    double divisor;
    int64_t takes_root;

    static DEVICE Value about(double pivot, Value value) {
        double shift = value.pivot - pivot, sum = value.sum + value.count * shift;
        return {value.count, pivot, sum, value.squares + shift * (value.sum + sum)};
    }

    DEVICE Value identity() const {
        return {0, 0, 0, 0};
    }

    /* An element that is not finite cannot be a pivot. */
    DEVICE Value term(C input, int64_t) const {
        return isfinite(input) ? Value{1, input, 0, 0} : Value{1, 0, input, NAN};
    }

    DEVICE Value combine(Value a, Value b) const {
        if (a.count == 0 || b.count == 0)
            return a.count == 0 ? b : a;
        double count = a.count + b.count;
        if constexpr (std::is_same_v<C, double>)
            a = about(a.pivot + (b.pivot - a.pivot) * (b.count / count), a);
        b = about(a.pivot, b);
        return {count, a.pivot, a.sum + b.sum, a.squares + b.squares};
    }

    DEVICE void finish(int64_t offset, Value value) const {
        double excess = value.sum / value.count, squares = value.count > 0 ? value.squares - value.sum * excess : 0;
        double variance = (squares < 0 ? 0 : squares) / divisor;
        spreads[offset] = static_cast<C>(takes_root ? sqrt(variance) : variance);
        means[offset] = static_cast<C>(value.pivot + excess);
    }
};

/* The common order has kernels of its own, which load packs. */
template <class C, bool EUCLIDEAN>
struct Norm {
    using Input = C;
    using Value = double;
    static constexpr Packs packs = EUCLIDEAN ? Packs::terms : Packs::nothing;

    C *result;
    double p;
    norm_kind given_kind;

    DEVICE norm_kind kind() const {
        return EUCLIDEAN ? NORM_EUCLIDEAN : given_kind;
    }

    DEVICE double identity() const {
        return kind() == NORM_SMALLEST ? INFINITY : 0;
    }

    DEVICE double term(C input, int64_t) const {
        return norm_term(kind(), input, p);
    }

    DEVICE double combine(double a, double b) const {
        return norm_join(kind(), a, b);
    }

    DEVICE void finish(int64_t offset, double total) const {
        result[offset] = static_cast<C>(norm_of_total(kind(), total, p));
    }
};

/* The sum of exp(x - maximum), with the largest element so far. */
template <class C>
struct LogSumExp {
    using Input = C;
    struct Value {
        C maximum, sum;
    };
    static constexpr Packs packs = Packs::float_terms;

    C *result;

    DEVICE Value identity() const {
        return {-INFINITY, 0};
    }

    DEVICE Value term(C input, int64_t) const {
        return {input, 1};
    }

    DEVICE Value combine(Value a, Value b) const {
        Value high = a.maximum > b.maximum ? a : b, low = a.maximum > b.maximum ? b : a;
        C decay = exp(low.maximum == high.maximum ? 0 : low.maximum - high.maximum);
        return {high.maximum, high.sum + low.sum * decay};
    }

    DEVICE void finish(int64_t offset, Value value) const {
        result[offset] = value.maximum + log(value.sum);
    }
};

/* Reduces argument 0 with what `make` gives for a pointer to the first result. */
template <class Make>
tn_kernel_result reduce_with(const tn_kernel_call *call, Make make) {
    auto run = [&](auto *result) {
        return reduce(call, make(result), call->args[0].array, bits_of(call->args[1].dims));
    };
    return call->dtype == TN_FLOAT64 ? run(data_of<double>(call->results)) : run(data_of<float>(call->results));
}

tn_kernel_result moments(const tn_kernel_call *call) {
    return reduce_with(call, [&](auto *result) {
        using C = std::remove_pointer_t<decltype(result)>;
        return Moments<C>{result, data_of<C>(&call->results[1]), call->args[3].real, call->args[4].integer};
    });
}

tn_kernel_result vector_norm(const tn_kernel_call *call) {
    double p = call->args[3].real;
    auto run = [&](auto euclidean) {
        return reduce_with(call, [&](auto *result) {
            return Norm<std::remove_pointer_t<decltype(result)>, decltype(euclidean)::value>{result, p,
                                                                                             norm_kind_of(p)};
        });
    };
    return p == 2 ? run(std::true_type{}) : run(std::false_type{});
}

tn_kernel_result logsumexp(const tn_kernel_call *call) {
    return reduce_with(call, [](auto *result) { return LogSumExp<std::remove_pointer_t<decltype(result)>>{result}; });
}

/* ---- Distances ---- */

struct Pairs {
    Elements x1, x2, result;
    Divider rows, others, depth; /* x1 is [..., rows, depth], and x2 is [..., others, depth] */
    int64_t count, coordinates;  /* of groups; and `depth`, which may be 0 */
    double p;
    norm_kind kind;
    Groups groups;
};

/* A condensed result has only what lies above the diagonal. */
static __global__ void __launch_bounds__(max_block_threads) find_distances(const Pairs pairs, bool condensed) {
    int64_t pair = pairs.groups.group(blockIdx.x), row = pair, other = pairs.others.peel(row);
    bool live = pair < pairs.count && (!condensed || other > row);
    int64_t first = row * pairs.coordinates;
    int64_t second = (pairs.rows.divide(row) * pairs.others.divisor + other) * pairs.coordinates;
    double total = 0;
    for (int64_t k = pairs.groups.lane(); live && k < pairs.coordinates; k += pairs.groups.lanes) {
        double difference = load_wide<double>(pairs.x1, first + k) - load_wide<double>(pairs.x2, second + k);
        total = norm_join(pairs.kind, total, norm_term(pairs.kind, difference, pairs.p));
    }
    bool leader = live && pairs.groups.lane() == 0;
    total = combine_group(
        pairs.groups, total, [&](double a, double b) { return norm_join(pairs.kind, a, b); }, leader);
    if (leader)
        store_wide(pairs.result, condensed ? pair - (row + 1) * (row + 2) / 2 : pair,
                   norm_of_total(pairs.kind, total, pairs.p));
}

static __global__ void __launch_bounds__(max_block_threads)
    find_gradients(const Pairs pairs, Elements grads, Elements distances, int64_t others) {
    int64_t element = pairs.groups.group(blockIdx.x), row = element, k = pairs.depth.peel(row);
    bool live = element < pairs.count, single = distances.dtype == TN_FLOAT32;
    int64_t second = pairs.rows.divide(row) * others * pairs.coordinates + k;
    double own = live ? load_wide<double>(pairs.x1, element) : 0, total = 0;
    for (int64_t other = pairs.groups.lane(); live && other < others; other += pairs.groups.lanes) {
        double difference = own - load_wide<double>(pairs.x2, second + other * pairs.coordinates);
        double distance = load_wide<double>(distances, row * others + other);
        total += load_wide<double>(grads, row * others + other) *
                 distance_slope(pairs.kind, difference, distance, pairs.p, single);
    }
    total = sum_group(pairs.groups, total);
    if (live && pairs.groups.lane() == 0)
        store_wide(pairs.result, element, total);
}

Pairs pairs_of(const tn_kernel_call *call, const tn_array *x1, const tn_array *x2, double p) {
    Pairs pairs = {};
    pairs.x1 = elements_of(x1);
    pairs.x2 = elements_of(x2);
    pairs.result = elements_of(call->results);
    pairs.rows = divider(x1->shape[x1->ndim - 2]);
    pairs.others = divider(x2->shape[x2->ndim - 2]);
    pairs.coordinates = x1->shape[x1->ndim - 1];
    pairs.depth = divider(pairs.coordinates);
    pairs.count = call->results->numel;
    pairs.p = p;
    pairs.kind = norm_kind_of(p);
    return pairs;
}

/* How many lanes `count` groups need to fill the device. */
int64_t lanes_to_fill(const tn_kernel_call *call, int64_t count) {
    return divide_up(int64_t{multiprocessor_count(call->device.index)} * max_block_threads, count);
}

tn_kernel_result launch_distances(const tn_kernel_call *call, Pairs pairs, bool condensed) {
    int64_t useful = divide_up(pairs.coordinates, loads_per_round);
    pairs.groups = groups_along(std::min(useful, std::max<int64_t>(lanes_to_fill(call, pairs.count), warp_threads)));
    return launch(call, find_distances, divide_up(pairs.count, pairs.groups.per_block()), pairs.groups.threads, pairs,
                  condensed);
}

tn_kernel_result cdist(const tn_kernel_call *call) {
    return launch_distances(call, pairs_of(call, call->args[0].array, call->args[1].array, call->args[2].real), false);
}

tn_kernel_result pdist(const tn_kernel_call *call) {
    const tn_array *x = call->args[0].array;
    Pairs pairs = pairs_of(call, x, x, call->args[1].real);
    pairs.count = x->shape[0] * x->shape[0];
    return launch_distances(call, pairs, true);
}

tn_kernel_result cdist_backward(const tn_kernel_call *call) {
    const tn_array *x2 = call->args[2].array;
    Pairs pairs = pairs_of(call, call->args[1].array, x2, call->args[3].real);
    int64_t others = x2->shape[x2->ndim - 2];
    pairs.groups = groups_across(std::min(divide_up(others, loads_per_round), lanes_to_fill(call, pairs.count)),
                                 pairs.coordinates);
    return launch(call, find_gradients, divide_up(pairs.count, pairs.groups.per_block()), pairs.groups.threads, pairs,
                  elements_of(call->args[0].array), elements_of(call->args[4].array), others);
}

} // namespace

tn_status register_statistics() {
    return register_kernels({{"_moments", moments},
                             {"_vector_norm", vector_norm},
                             {"_logsumexp", logsumexp},
                             {"_row_distances", cdist},
                             {"_row_distances_backward", cdist_backward},
                             {"_pair_distances", pdist}});
}

} // namespace tensor_cuda
