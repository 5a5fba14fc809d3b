/* Optimizer steps, for a batch of parameters in each launch. */
#include "cuda/batch.cuh"
#include "cuda/families.h"

namespace tensor_cuda {

/* ---- The rules, as types ---- */

template <class SCALAR>
struct Updates {
#include "math/optimizer.inc"
};

template <optimizer_rule RULE, class C>
struct Rule;

#define DEFINE_RULE(name, needed_states, most_states, steps, scalars)                                                  \
    template <class C>                                                                                                 \
    struct Rule<RULE_##name, C> {                                                                                      \
        using Constants = typename Updates<C>::formula_##name##_constants;                                             \
        static constexpr int arrays = OPTIMIZER_FIRST_STATE + (most_states);                                           \
        static constexpr bool needs_steps = steps;                                                                     \
        static DEVICE Constants prepare(const optimizer_turn &turn) {                                                  \
            return Updates<C>::formula_##name##_prepare(static_cast<const name##_options *>(turn.options), &turn);     \
        }                                                                                                              \
        static DEVICE void update(const Constants &constants, C *x, const bool *has) {                                 \
            x[0] = Updates<C>::formula_##name##_update(constants, x[0], x[1],                                          \
                                                       {&x[2], &x[3], &x[4], has[2], has[3], has[4]});                 \
        }                                                                                                              \
    };
OPTIMIZER_RULES(DEFINE_RULE)

template <optimizer_rule RULE, class C>
using Constants = typename Rule<RULE, C>::Constants;

/* ---- Kernels ---- */

struct Progress {
    optimizer_progress entries[batch_size];
};

/* One thread for each parameter. This is a launch of its own since no block may read a count that another changes. */
template <optimizer_rule RULE, class C>
static __global__ void advance(EarlyStart start, const __grid_constant__ Progress progress, const void *options,
                               const bool *skip, Constants<RULE, C> *prepared) {
    await_predecessor(start);
    if (skip && *skip)
        return;
    optimizer_turn turn = optimizer_turn_of(options, progress.entries[threadIdx.x]);
    prepared[threadIdx.x] = Rule<RULE, C>::prepare(turn);
    optimizer_advance(RULE, &turn, progress.entries[threadIdx.x]);
}

/* `prepared` is NULL if no steps are counted. Each thread then makes the constants, which are cheap, for itself. */
template <optimizer_rule RULE, class T>
static __global__ void __launch_bounds__(block_threads)
    update_elements(EarlyStart start, const __grid_constant__ Batch<T> batch, const void *options, const bool *skip,
                    const Constants<RULE, Compute<T>> *prepared) {
    await_predecessor(start);
    if (skip && *skip)
        return;
    using R = Rule<RULE, Compute<T>>;
    int number = batch.entry_of(static_cast<int>(blockIdx.x));
    typename R::Constants constants =
        R::needs_steps || prepared ? prepared[number] : R::prepare(optimizer_turn_of(options, {}));
    bool has[OPTIMIZER_ARRAYS] = {};
#pragma unroll
    for (int k = 0; k < R::arrays; k++)
        has[k] = batch.entries[number].arrays[k] != nullptr;
    update_block<R::arrays>(batch, number, [&](Compute<T> *x) { R::update(constants, x, has); });
}

template <optimizer_rule RULE, class T>
static tn_kernel_result step_by(const tn_kernel_call *call) {
    using C = Compute<T>;
    bool counted = optimizer_has_list(call, OPTIMIZER_STEPS);
    auto *prepared = counted ? scratch<Constants<RULE, C>>(call, batch_size) : nullptr;
    if (counted && !prepared)
        return TN_KERNEL_FAILED;
    const void *options = call->args[OPTIMIZER_OPTIONS].array->data;
    const bool *skip = optimizer_skip(call);
    for (int64_t first = 0; first < call->args[OPTIMIZER_PARAMETERS].list->count; first += batch_size) {
        Batch<T> batch = batch_from<T>(call, OPTIMIZER_ARRAYS, first);
        if (counted) {
            Progress progress = {};
            for (int i = 0; i < batch.count; i++)
                progress.entries[i] = optimizer_progress_of(call, first + i);
            if (launch(call, advance<RULE, C>, 1, batch.count, progress, options, skip, prepared) != TN_KERNEL_DONE)
                return TN_KERNEL_FAILED;
        }
        if (launch(call, update_elements<RULE, T>, batch.first_blocks[batch.count], block_threads, batch, options, skip,
                   prepared) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
    }
    return TN_KERNEL_DONE;
}

static tn_kernel_result optimizer_step(const tn_kernel_call *call) {
    if (!optimizer_has_list(call, OPTIMIZER_PARAMETERS))
        return TN_KERNEL_DONE;
    optimizer_rule rule = optimizer_rule_of(call);
    if (rule == OPTIMIZER_RULE_COUNT)
        return TN_KERNEL_FAILED;
    return with_batch_element(call, [&](auto zero) {
#define ENTRY(name, ...) step_by<RULE_##name, decltype(zero)>,
        static constexpr tn_kernel steps[] = {OPTIMIZER_RULES(ENTRY)};
        return steps[rule](call);
    });
}

tn_status register_optimizers() {
    return register_kernels({{"_optimizer_step_", optimizer_step}});
}

} // namespace tensor_cuda
