/* Running sums, products, extremes and recurrences along one dimension.

   A line is the elements that one scan runs through, and a group of threads shares it. In each round a lane takes a few
   steps in a row, and the lanes then exchange their totals. If there are too few lines to fill the device, each is cut
   into chunks and the kernel runs twice: first for the total of each chunk, and then with the totals of the chunks
   before it ahead of a chunk's own steps. So no block waits for another, and the bits are the same on every run.

   A scan is a struct with the type Value, and these members:
     identity()                     the Value of no steps
     load(arrays, offset, step)     the Value of one step
     combine(earlier, later)        associative
     store(arrays, offset, value)   stores the Value of a step and all before it */
#include "cuda/families.h"
#include "cuda/group.cuh"
#include "cuda/indexer.cuh"
#include "cuda/wide.cuh"
#include "math/scan.h"

namespace tensor_cuda {
namespace {

constexpr int steps_per_lane = 4;
constexpr int64_t most_unsplit_rounds = 8; /* that take about as long as a second kernel would */

/* ---- Scans. C is int64_t, double or tn_complex128. ---- */

struct ScanArrays {
    Elements input, factors, result;
    int64_t *positions;
};

template <class C>
struct PlainScan {
    using Value = C;

    DEVICE C load(const ScanArrays &arrays, int64_t offset, int64_t) const {
        return load_wide<C>(arrays.input, offset);
    }

    DEVICE void store(const ScanArrays &arrays, int64_t offset, C value) const {
        store_wide(arrays.result, offset, value);
    }
};

template <class C>
struct Accumulation : PlainScan<C> {
    int multiplies;

    DEVICE C identity() const {
        return convert<C>(multiplies ? 1.0 : -0.0);
    }

    DEVICE C combine(C earlier, C later) const {
        return multiplies ? times(earlier, later) : plus(earlier, later);
    }
};

template <class C>
struct LogSum : PlainScan<C> {
    DEVICE C identity() const {
        return convert<C>(-INFINITY);
    }

    static __device__ __attribute__((noinline)) C combine(C earlier, C later) {
        if constexpr (is_complex<C>)
            return complex_log_sum(earlier, later);
        else
            return real_log_sum(earlier, later);
    }
};

/* Steps take a running value y to sum + factor * y. */
template <class C>
struct Recurrence {
    struct Value {
        C sum, factor;
    };

    static DEVICE C damped(C a, C b) {
        if constexpr (is_complex<C>)
            return complex_damped(a, b);
        else
            return real_damped(a, b);
    }

    DEVICE Value identity() const {
        return {C{}, convert<C>(1)};
    }

    DEVICE Value load(const ScanArrays &arrays, int64_t offset, int64_t) const {
        return {load_wide<C>(arrays.input, offset), load_wide<C>(arrays.factors, offset)};
    }

    DEVICE Value combine(Value earlier, Value later) const {
        return {plus(later.sum, damped(later.factor, earlier.sum)), damped(later.factor, earlier.factor)};
    }

    DEVICE void store(const ScanArrays &arrays, int64_t offset, Value value) const {
        store_wide(arrays.result, offset, value.sum);
    }
};

/* The last NaN wins, or else the last extreme. */
template <class C>
struct RunningExtreme {
    struct Value {
        C value;
        int64_t position;
    };
    int largest;

    DEVICE Value identity() const {
        return {C{}, -1};
    }

    DEVICE Value load(const ScanArrays &arrays, int64_t offset, int64_t step) const {
        return {load_wide<C>(arrays.input, offset), step};
    }

    DEVICE Value combine(Value earlier, Value later) const {
        bool wins =
            (largest ? later.value >= earlier.value : later.value <= earlier.value) || later.value != later.value;
        return earlier.position < 0 || (later.position >= 0 && wins) ? later : earlier;
    }

    DEVICE void store(const ScanArrays &arrays, int64_t offset, Value best) const {
        store_wide(arrays.result, offset, best.value);
        arrays.positions[offset] = best.position;
    }
};

/* ---- The kernel ---- */

struct ScanPlan {
    ScanArrays arrays;
    Divider inner, blocks_per_chunk;
    int64_t lines, length;
    int64_t start, stride;        /* of a line's steps, from its first element in memory */
    int64_t chunks, chunk_length; /* a whole number of rounds */
    Groups groups;
    int storing; /* or else it only leaves the totals of the chunks */
};

template <class Value>
struct Prefix {
    Value before, total;
};

/* Gives each lane the combined values of the lanes before it, and of all. Every thread of the block must call it. */
template <class Op>
DEVICE auto scan_group(const Op &op, Groups groups, typename Op::Value value) {
    using Value = typename Op::Value;
    __shared__ Value exchanged[block_threads];
    Prefix<Value> prefix = {op.identity(), value};
    int span = groups.lanes * groups.spacing, distance = groups.spacing, thread = static_cast<int>(threadIdx.x);
#pragma unroll 1
    for (; distance < span && distance < warp_threads; distance *= 2) {
        Value other = shuffle_xor(prefix.total, distance);
        bool second = thread & distance;
        if (second)
            prefix.before = op.combine(other, prefix.before);
        prefix.total = op.combine(second ? other : prefix.total, second ? prefix.total : other);
    }
    if (distance >= span)
        return prefix;
    exchanged[thread] = prefix.total;
    __syncthreads();
    int first = thread & ~(span - distance);
    prefix.total = exchanged[first];
#pragma unroll 1
    for (int other = first + distance; other < first + span; other += distance) {
        if (other == thread)
            prefix.before = op.combine(prefix.total, prefix.before);
        prefix.total = op.combine(prefix.total, exchanged[other]);
    }
    __syncthreads();
    return prefix;
}

/* The steps before 0 are the totals of the earlier chunks. All threads of a block make the same number of rounds. */
template <class Op>
static __global__ void __launch_bounds__(block_threads)
    scan_lines(EarlyStart start, const Op op, const ScanPlan plan, typename Op::Value *totals) {
    using Value = typename Op::Value;
    await_predecessor(start);
    int64_t chunk = blockIdx.x, line = plan.groups.group(plan.blocks_per_chunk.peel(chunk)), outer = line;
    int64_t within = plan.inner.peel(outer), begin = chunk * plan.chunk_length;
    int64_t origin = outer * plan.length * plan.inner.divisor + within + plan.start + begin * plan.stride;
    int64_t end = plan.length - begin < plan.chunk_length ? plan.length - begin : plan.chunk_length;
    int64_t lead = plan.storing ? chunk : 0;
    bool live = line < plan.lines;

    Value carry = op.identity();
    for (int64_t round = -lead; round < end; round += steps_per_lane * plan.groups.lanes) {
        int64_t first = round + steps_per_lane * plan.groups.lane();
        Value values[steps_per_lane];
#pragma unroll
        for (int i = 0; i < steps_per_lane; i++) {
            int64_t step = first + i;
            values[i] = !live || step >= end ? op.identity()
                        : step < 0           ? totals[line * plan.chunks + lead + step]
                                             : op.load(plan.arrays, origin + step * plan.stride, begin + step);
        }
#pragma unroll
        for (int i = 1; i < steps_per_lane; i++)
            values[i] = op.combine(values[i - 1], values[i]);
        Prefix<Value> prefix = scan_group(op, plan.groups, values[steps_per_lane - 1]);
        Value before = op.combine(carry, prefix.before);
#pragma unroll
        for (int i = 0; i < steps_per_lane; i++)
            if (plan.storing && live && first + i >= 0 && first + i < end)
                op.store(plan.arrays, origin + (first + i) * plan.stride, op.combine(before, values[i]));
        carry = op.combine(carry, prefix.total);
    }
    if (!plan.storing && live && plan.groups.lane() == 0)
        totals[line * plan.chunks + chunk] = carry;
}

/* ---- Planning ---- */

/* Lanes lie side by side if a line's elements do, and otherwise lines do. */
Groups choose_groups(Around sizes, int64_t device_threads) {
    int64_t wanted = divide_up(sizes.length, steps_per_lane);
    int64_t to_fill = divide_up(device_threads, sizes.outer * sizes.inner);
    if (sizes.inner == 1)
        return groups_along(std::min({wanted, std::max<int64_t>(to_fill, warp_threads), int64_t{block_threads}}));
    int64_t room = block_threads / power_of_two_above(sizes.inner, warp_threads);
    return groups_across(std::min({wanted, to_fill, room}), sizes.inner);
}

/* Chunks are at least four times as long as they are many, so that reading the totals adds little. */
ScanPlan plan_scan(const tn_kernel_call *call, const tn_array *factors, bool reverse) {
    const tn_array *input = call->args[0].array;
    Around sizes = around(input, call->args[1].integer);
    int64_t device_threads = int64_t{multiprocessor_count(call->device.index)} * max_block_threads;
    ScanPlan plan = {};
    plan.arrays.input = elements_of(input);
    plan.arrays.factors = elements_of(factors);
    plan.arrays.result = elements_of(&call->results[0]);
    plan.arrays.positions = call->result_count > 1 ? data_of<int64_t>(&call->results[1]) : nullptr;
    plan.inner = divider(sizes.inner);
    plan.lines = sizes.outer * sizes.inner;
    plan.length = sizes.length;
    plan.start = reverse ? (sizes.length - 1) * sizes.inner : 0;
    plan.stride = reverse ? -sizes.inner : sizes.inner;
    plan.groups = choose_groups(sizes, device_threads);
    int64_t blocks = divide_up(plan.lines, plan.groups.per_block());
    plan.blocks_per_chunk = divider(blocks);

    int64_t round = steps_per_lane * plan.groups.lanes, rounds = divide_up(sizes.length, round);
    int64_t most = static_cast<int64_t>(sqrt(static_cast<double>(sizes.length)) / 2);
    int64_t chunks = std::min(device_threads / (blocks * block_threads), most);
    plan.chunk_length = round * (rounds > most_unsplit_rounds && chunks > 2 ? divide_up(rounds, chunks) : rounds);
    plan.chunks = divide_up(sizes.length, plan.chunk_length);
    return plan;
}

template <class Op>
tn_kernel_result scan(const tn_kernel_call *call, const Op &op, const tn_array *factors = nullptr,
                      bool reverse = false) {
    ScanPlan plan = plan_scan(call, factors, reverse);
    int64_t blocks = plan.blocks_per_chunk.divisor;
    typename Op::Value *totals = nullptr;
    if (plan.chunks > 1) {
        totals = scratch<typename Op::Value>(call, plan.lines * plan.chunks);
        if (!totals ||
            launch(call, scan_lines<Op>, blocks * (plan.chunks - 1), block_threads, op, plan, totals) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
    }
    plan.storing = true;
    return launch(call, scan_lines<Op>, blocks * plan.chunks, block_threads, op, plan, totals);
}

/* ---- Ops ---- */

template <class Body>
tn_kernel_result with_inexact(const tn_kernel_call *call, Body body) {
    return tn_dtype_is_complex(call->dtype) ? body(tn_complex128{}) : body(double{});
}

tn_kernel_result accumulate(const tn_kernel_call *call, bool multiplies, bool reverse) {
    auto run = [&](auto zero) { return scan(call, Accumulation<decltype(zero)>{{}, multiplies}, nullptr, reverse); };
    return call->dtype <= TN_INT64 ? run(int64_t{}) : with_inexact(call, run);
}

template <bool MULTIPLIES>
tn_kernel_result cumulative(const tn_kernel_call *call) {
    return accumulate(call, MULTIPLIES, false);
}

tn_kernel_result logcumsumexp(const tn_kernel_call *call) {
    return with_inexact(call, [&](auto zero) { return scan(call, LogSum<decltype(zero)>{}); });
}

tn_kernel_result linear_scan(const tn_kernel_call *call) {
    const tn_array *factors = call->args[2].array;
    bool reverse = call->args[3].integer;
    if (!factors)
        return accumulate(call, false, reverse);
    return with_inexact(call, [&](auto zero) { return scan(call, Recurrence<decltype(zero)>{}, factors, reverse); });
}

template <bool LARGEST>
tn_kernel_result running_extreme(const tn_kernel_call *call) {
    return call->dtype <= TN_INT64 ? scan(call, RunningExtreme<int64_t>{LARGEST})
                                   : scan(call, RunningExtreme<double>{LARGEST});
}

} // namespace

tn_status register_scan() {
    return register_kernels({{"cumsum", cumulative<false>},
                             {"cumprod", cumulative<true>},
                             {"logcumsumexp", logcumsumexp},
                             {"cummax", running_extreme<true>},
                             {"cummin", running_extreme<false>},
                             {"_linear_scan", linear_scan}});
}

} // namespace tensor_cuda
