/* Writing and reducing at indices.

   Atomics are quickest, but work in any order, and only on words of 4 or 8 bytes. The other way sorts the indices, and
   gives each run of equal ones to one thread. */
#include "cuda/families.h"
#include "cuda/index.cuh"
#include "cuda/order.h"

#include <cstring>

namespace tensor_cuda {

template <class C>
static DEVICE C reduce_two(scatter_rule rule, C total, C term) {
    if constexpr (!is_complex<C>) {
        if (rule == SCATTER_AMAX)
            return Math<C>::formula_maximum(total, term);
        if (rule == SCATTER_AMIN)
            return Math<C>::formula_minimum(total, term);
    }
    return rule == SCATTER_SUM ? plus(total, term) : times(total, term);
}

/* ---- Atomics. A thread serves one element of the source. ---- */

template <class To, class From>
static DEVICE To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
static __global__ void __launch_bounds__(block_threads)
    reduce_atomically(T *self, const Elements source, const Lanes lanes, scatter_rule rule) {
    using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
    int64_t in_self = 0, in_source = 0;
    if (global_thread() >= lanes.count || !lanes.locate(in_self, in_source))
        return;
    Compute<T> term = source.load<Compute<T>>(in_source);
    Word *word = reinterpret_cast<Word *>(self + in_self);
    if (rule == SCATTER_SUM) {
        if constexpr (std::is_integral_v<T>)
            atomicAdd(word, static_cast<Word>(term));
        else
            atomicAdd(self + in_self, term);
        return;
    }
    for (Word seen = *word, expected = ~seen; seen != expected;) {
        expected = seen;
        Word wanted = bits_as<Word>(convert<T>(reduce_two(rule, widen(bits_as<T>(seen)), term)));
        /* An extreme only moves one way, so a term that loses to a stale value has lost for good. */
        if (wanted != seen || rule == SCATTER_PROD)
            seen = atomicCAS(word, expected, wanted);
    }
}

/* Threads whose indices are equal store the same value. */
static __global__ void __launch_bounds__(block_threads)
    convert_named(const Elements to, const Elements from, const Lanes lanes) {
    int64_t in_self = 0, in_source = 0;
    if (global_thread() < lanes.count && lanes.locate(in_self, in_source))
        to.store(in_self, from.load<float>(in_self));
}

static int64_t span_of(const tn_array *array) {
    int64_t span = 1;
    for (int d = 0; d < array->ndim; d++)
        span += (array->shape[d] - 1) * array->strides[d];
    return span;
}

/* The 16-bit reals reduce into a float32 twin of `self`, of which only the named elements are ever touched. */
static tn_kernel_result scatter_atomically(const tn_kernel_call *call, const tn_loop &loop, scatter_rule rule) {
    const tn_array *self = call->args[0].array;
    Lanes lanes = {};
    if (!describe_lanes(lanes, call, loop, call->args[1].integer, element_bytes(self)))
        return TN_KERNEL_FAILED;
    int64_t blocks = divide_up(lanes.count, block_threads);
    auto reduce = [&](auto *totals) {
        return launch(call, reduce_atomically<std::remove_pointer_t<decltype(totals)>>, blocks, block_threads, totals,
                      elements_of(call->args[3].array), lanes, rule);
    };
    if (element_bytes(self) > 2)
        return self->dtype == TN_FLOAT32   ? reduce(data_of<float>(self))
               : self->dtype == TN_FLOAT64 ? reduce(data_of<double>(self))
               : self->dtype == TN_INT32   ? reduce(data_of<int32_t>(self))
                                           : reduce(data_of<int64_t>(self));
    float *totals = scratch<float>(call, span_of(self));
    Elements narrow = elements_of(self), wide = {totals, TN_FLOAT32};
    if (!totals || launch(call, convert_named, blocks, block_threads, wide, narrow, lanes) != TN_KERNEL_DONE ||
        reduce(totals) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return launch(call, convert_named, blocks, block_threads, narrow, wide, lanes);
}

/* ---- Sorting. Dimensions over which the indices are broadcast make up a row, and the rest count positions. ---- */

struct Runs {
    Elements self, source;
    const int64_t *places; /* each position's offset in `self`, or -1 if its index is bad */
    const int64_t *order;  /* the positions, by their places */
    Divider width;         /* of a row */
    Indexer<2> row;        /* over `self` and the source */
    scatter_rule rule;
};

static __global__ void __launch_bounds__(block_threads) find_places(int64_t *places, const Lanes positions) {
    int64_t in_self = 0, in_source = 0;
    if (global_thread() < positions.count)
        places[global_thread()] = positions.locate(in_self, in_source) ? in_self : -1;
}

/* The thread of the first of a run reduces all of it, and rounds once. That of the last assigns. */
template <class C>
static __global__ void __launch_bounds__(block_threads) reduce_runs(const Runs runs, const Lanes positions) {
    int64_t rank = global_thread(), column = runs.width.peel(rank);
    if (rank >= positions.count)
        return;
    int64_t place = runs.places[runs.order[rank]];
    auto is_in_run = [&](int64_t at) {
        return at >= 0 && at < positions.count && runs.places[runs.order[at]] == place;
    };
    bool assigns = runs.rule == SCATTER_ASSIGN;
    if (place < 0 || is_in_run(assigns ? rank + 1 : rank - 1))
        return;
    auto within = runs.row.offsets(column);
    C total = runs.self.load<C>(place + within.at[0]);
    for (; is_in_run(rank); rank++) {
        C term = runs.source.load<C>(positions.indexer.offsets(runs.order[rank]).at[1] + within.at[1]);
        total = assigns ? term : reduce_two(runs.rule, total, term);
    }
    runs.self.store(place + within.at[0], total);
}

static tn_kernel_result scatter_in_order(const tn_kernel_call *call, scatter_rule rule) {
    const tn_array *self = call->args[0].array, *index = call->args[2].array, *source = call->args[3].array;
    int64_t dim = call->args[1].integer, width = 1;
    Runs runs = {};
    Lanes positions = {};
    for (int d = index->ndim - 1; d >= 0; d--) {
        if (d == dim || index->strides[d] != 0) {
            positions.indexer.append(index->shape[d],
                                     {{d == dim ? 0 : self->strides[d], source->strides[d], index->strides[d]}});
        } else {
            runs.row.append(index->shape[d], {{self->strides[d], source->strides[d]}});
            width *= index->shape[d];
        }
    }
    positions.indices = data_of<int64_t>(index);
    positions.count = index->numel / width;
    positions.stride = lane_stride(self, dim);
    set_bounds(positions.bounds, call, call->op, self->shape[dim]);
    int64_t *places = positions.bounds.flag ? scratch<int64_t>(call, positions.count) : nullptr;
    if (!places ||
        launch(call, find_places, divide_up(positions.count, block_threads), block_threads, places, positions) !=
            TN_KERNEL_DONE ||
        !(runs.order = stable_order(call, places, 1, positions.count)))
        return TN_KERNEL_FAILED;
    runs.self = elements_of(self);
    runs.source = elements_of(source);
    runs.places = places;
    runs.width = divider(width);
    runs.rule = rule;
    auto kernel = with_compute(self->dtype, [](auto zero) { return reduce_runs<decltype(zero)>; });
    return launch(call, kernel, divide_up(index->numel, block_threads), block_threads, runs, positions);
}

/* ---- Choosing ---- */

/* How many times larger than the source a float32 twin of `self` may be. */
constexpr int64_t largest_twin = 32;

static bool takes_atomics(const tn_array *self, int64_t count) {
    if (self->dtype == TN_INT32 || self->dtype == TN_INT64)
        return true;
    return tn_dtype_is_floating_point(self->dtype) && !is_on(TN_SETTING_DETERMINISTIC) &&
           (element_bytes(self) > 2 || span_of(self) / largest_twin <= count);
}

static tn_kernel_result scatter(const tn_kernel_call *call) {
    const tn_array *self = call->args[0].array, *index = call->args[2].array, *source = call->args[3].array;
    int64_t dim = call->args[1].integer;
    scatter_rule rule = scatter_rule_named(call->args[4].string, self->dtype);
    if (index->numel == 0)
        return TN_KERNEL_DONE;
    tn_array guide = array_over(self, index, self->strides);
    tn_loop loop = plan_lanes(self, dim, index, source, &guide);
    /* In an empty `self` every index is bad, and has only to be flagged. */
    if (self->numel == 0 || (rule == SCATTER_ASSIGN && !is_on(TN_SETTING_DETERMINISTIC)))
        return move_by_index(call, loop, dim, true);
    if (rule != SCATTER_ASSIGN && takes_atomics(self, index->numel))
        return scatter_atomically(call, loop, rule);
    return scatter_in_order(call, rule);
}

tn_status register_scatter() {
    return register_kernels({{"_scatter.in_place", scatter}});
}

} // namespace tensor_cuda
