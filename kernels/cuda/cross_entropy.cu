/* Cross-entropy from logits, and its gradient, without storing the probabilities. row.cuh shares out the work. */
#include "cuda/families.h"
#include "cuda/row.cuh"

namespace tensor_cuda {

enum class LossReduction : int64_t { none, mean, sum };

template <class T>
struct CrossEntropy {
    Rows rows;
    const T *logits, *weights;
    const int64_t *targets;
    Compute<T> *stats, *total_weight;
    LossReduction reduction;
    int64_t ignore_index;
    BadIndex *flag;

    /* A row's class, or -1 if the row does not count. */
    DEVICE int64_t target_of(int64_t row) const {
        if (row >= rows.count || targets[row] == ignore_index)
            return -1;
        return check_index(targets[row], rows.length, flag, IndexedOp::cross_entropy) ? targets[row] : -1;
    }

    DEVICE Compute<T> weight_of(int64_t target) const {
        return weights ? widen(weights[target]) : 1;
    }
};

struct Totals {
    double loss, weight;
};

static DEVICE Totals sum_over_block(Totals totals) {
    auto add = [](Totals a, Totals b) { return Totals{a.loss + b.loss, a.weight + b.weight}; };
    return combine_group(one_group(), totals, add, threadIdx.x == 0);
}

template <class T>
static DEVICE void finish_loss(Elements loss, const CrossEntropy<T> &problem, Totals totals) {
    *problem.total_weight = static_cast<Compute<T>>(totals.weight);
    if (problem.reduction != LossReduction::none)
        loss.store(0, problem.reduction == LossReduction::mean ? totals.loss / totals.weight : totals.loss);
}

/* Each block leaves its totals in `partials`. A lone block needs none, and finishes the loss itself. */
template <class T, int WIDTH>
static __global__ void __launch_bounds__(max_block_threads)
    cross_entropy_rows(EarlyStart start, Elements loss, Totals *partials, const CrossEntropy<T> problem) {
    await_predecessor(start);
    using C = Compute<T>;
    Row<T, WIDTH> row(problem.rows, problem.logits);
    bool leader = row.number < problem.rows.count && problem.rows.groups.lane() == 0;
    int64_t target = leader ? problem.target_of(row.number) : -1;
    Normalizer<C> normalizer = normalizer_of(row, problem.rows.groups);
    C shift = math_log(normalizer.sum), weight = 0, row_loss = 0;
    if (target >= 0) {
        weight = problem.weight_of(target);
        row_loss = weight * (shift - (widen(problem.logits[row.start + target]) - normalizer.maximum));
    }
    if (leader) {
        problem.stats[2 * row.number] = normalizer.maximum;
        problem.stats[2 * row.number + 1] = shift;
        if (problem.reduction == LossReduction::none)
            loss.store(row.number, row_loss);
    }
    Totals totals = sum_over_block({row_loss, weight});
    if (threadIdx.x == 0 && partials)
        partials[blockIdx.x] = totals;
    else if (threadIdx.x == 0)
        finish_loss(loss, problem, totals);
}

template <class T>
static __global__ void __launch_bounds__(max_block_threads)
    cross_entropy_totals(EarlyStart start, Elements loss, const Totals *partials, int64_t count,
                         const CrossEntropy<T> problem) {
    await_predecessor(start);
    Totals totals = {};
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        totals.loss += partials[i].loss;
        totals.weight += partials[i].weight;
    }
    totals = sum_over_block(totals);
    if (threadIdx.x == 0)
        finish_loss(loss, problem, totals);
}

template <class T, int WIDTH>
static __global__ void __launch_bounds__(max_block_threads)
    cross_entropy_backward_rows(EarlyStart start, T *result, Elements grad, const CrossEntropy<T> problem) {
    await_predecessor(start);
    using C = Compute<T>;
    Row<T, WIDTH> row(problem.rows, problem.logits);
    int64_t target = problem.target_of(row.number);
    C scale = 0, maximum = 0, shift = 0;
    if (target >= 0) {
        scale = grad.load<C>(problem.reduction == LossReduction::none ? row.number : 0);
        if (problem.reduction == LossReduction::mean)
            scale /= *problem.total_weight;
        scale *= problem.weight_of(target);
        maximum = problem.stats[2 * row.number];
        shift = problem.stats[2 * row.number + 1];
    }
    row.write(result, [&](int64_t position, C x) {
        return target < 0 ? 0 : scale * (math_exp(x - maximum - shift) - (position == target ? 1 : 0));
    });
}

/* `inputs` are the logits, targets and weights, and `options` the reduction and the index to ignore. */
template <class T>
static CrossEntropy<T> describe(const tn_kernel_arg *inputs, const tn_array *stats, const tn_array *total_weight,
                                const tn_kernel_arg *options, int width) {
    CrossEntropy<T> problem = {};
    problem.rows = plan_rows(around(inputs[0].array, 1), width);
    problem.logits = data_of<T>(inputs[0].array);
    problem.targets = data_of<int64_t>(inputs[1].array);
    problem.weights = data_of<T>(inputs[2].array);
    problem.stats = data_of<Compute<T>>(stats);
    problem.total_weight = data_of<Compute<T>>(total_weight);
    problem.reduction = static_cast<LossReduction>(options[0].integer);
    problem.ignore_index = options[1].integer;
    problem.flag = bad_index_flag(stats->device.index);
    return problem;
}

template <class T, int WIDTH>
static tn_kernel_result run_forward(const tn_kernel_call *call) {
    CrossEntropy<T> problem = describe<T>(call->args, &call->results[1], &call->results[2], call->args + 3, WIDTH);
    Groups &groups = problem.rows.groups;
    if (problem.rows.count * groups.lanes <= max_block_threads) /* a wider block saves the second launch */
        groups.threads =
            std::max(groups.threads, power_of_two_above(problem.rows.count * groups.lanes, max_block_threads));
    int64_t blocks = std::max<int64_t>(problem.rows.blocks(), 1);
    Totals *partials = nullptr;
    if (!problem.flag || (blocks > 1 && !(partials = scratch<Totals>(call, blocks))))
        return TN_KERNEL_FAILED;
    Elements loss = elements_of(&call->results[0]);
    tn_kernel_result outcome =
        launch(call, cross_entropy_rows<T, WIDTH>, blocks, groups.threads, loss, partials, problem);
    if (outcome != TN_KERNEL_DONE || !partials)
        return outcome;
    int threads = std::max(power_of_two_above(blocks, max_block_threads), warp_threads);
    return launch(call, cross_entropy_totals<T>, 1, threads, loss, partials, blocks, problem);
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    const tn_array *logits = call->args[0].array;
    return with_real_packs(logits->dtype, has_whole_packs(logits->shape[1], {logits}),
                           [&](auto zero, auto width) { return run_forward<decltype(zero), width>(call); });
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    const tn_array *result = &call->results[0], *logits = args[1].array;
    bool packed = has_whole_packs(logits->shape[1], {result, logits});
    return with_real_packs(logits->dtype, packed, [&](auto zero, auto width) {
        using T = decltype(zero);
        CrossEntropy<T> problem = describe<T>(args + 1, args[4].array, args[5].array, args + 6, width);
        if (!problem.flag)
            return TN_KERNEL_FAILED;
        return launch(call, cross_entropy_backward_rows<T, width>, problem.rows.blocks(), problem.rows.groups.threads,
                      data_of<T>(result), elements_of(args[0].array), problem);
    });
}

tn_status register_cross_entropy() {
    return register_kernels({{"_cross_entropy", forward}, {"_cross_entropy_backward", backward}});
}

} // namespace tensor_cuda
