/* Plans a reduction: the order of its loops, whether it loads packs, and how threads and blocks share the terms. */
#include "cuda/reduce.h"

namespace tensor_cuda {
namespace {

constexpr int line_bytes = 128;
constexpr int64_t most_rounds = 64;       /* in one thread's running sum, which bounds its rounding error */
constexpr int64_t least_split_rounds = 2; /* in a split that is made only to fill the device */
constexpr int64_t rounds_per_launch = 8;  /* that take about as long as a second kernel would */

/* Puts the kept and the reduced dimensions each in the order of the input's strides, with broadcast ones last. */
void order_loops(const tn_array *input, uint32_t dims, Reduction *plan) {
    int order[TN_MAX_DIMS];
    int64_t result_strides[TN_MAX_DIMS];
    plan->results = plan->steps = 1;
    auto rank = [&](int d) { return input->strides[d] == 0 ? INT64_MAX : input->strides[d]; };
    for (int d = input->ndim - 1, count = 0; d >= 0; d--, count++) {
        result_strides[d] = plan->results;
        (dims >> d & 1 ? plan->steps : plan->results) *= input->shape[d];
        int at = count;
        for (; at > 0 && rank(order[at - 1]) > rank(d); at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    for (int i = 0; i < input->ndim; i++) {
        int d = order[i];
        if (dims >> d & 1)
            plan->reduced.append(input->shape[d], {{input->strides[d]}});
        else
            plan->kept.append(input->shape[d], {{input->strides[d], result_strides[d]}});
    }
}

/* Whether the loops from number `first` outward move through the input by whole packs. */
template <int COUNT>
bool moves_by_packs(const Indexer<COUNT> &loops, int first, int64_t width) {
    for (int d = first; d < loops.ndim; d++)
        if (loops.dims[d].strides[0] % width != 0)
            return false;
    return true;
}

template <int COUNT>
bool consists_of_packs(const Indexer<COUNT> &loops, int64_t width) {
    return loops.ndim > 0 && loops.dims[0].strides[0] == 1 && loops.dims[0].size.divisor % width == 0 &&
           moves_by_packs(loops, 1, width);
}

Packing choose_packing(const tn_array *input, const Reduction &plan, int64_t width, Packs allowed) {
    if (allowed < (input->dtype == TN_FLOAT32 ? Packs::float_terms : Packs::terms))
        return Packing::none;
    if (!tn_dtype_is_floating_point(input->dtype) || input->dtype == TN_FLOAT64 || !is_aligned(input->data, pack_bytes))
        return Packing::none;
    if (consists_of_packs(plan.reduced, width) && moves_by_packs(plan.kept, 0, width))
        return Packing::terms;
    if (allowed == Packs::results && consists_of_packs(plan.kept, width) && moves_by_packs(plan.reduced, 0, width))
        return Packing::results;
    return Packing::none;
}

/* Whether the input's nearest neighbours belong to different results. */
bool reads_across(const Reduction &plan) {
    if (plan.kept.ndim == 0 || plan.reduced.ndim == 0)
        return plan.kept.ndim > 0;
    int64_t kept = plan.kept.dims[0].strides[0], reduced = plan.reduced.dims[0].strides[0];
    return kept != 0 && (reduced == 0 || kept < reduced);
}

/* Gives a group as many lanes as have a round of loads to make, but no more than it takes to fill the device.
   Side by side, the lanes of a group or the groups of a block cover at least a cache line. */
Groups choose_groups(const Reduction &plan, int64_t group_count, int64_t load_bytes, int64_t device_threads) {
    int64_t useful = std::min(divide_up(plan.steps, loads_per_round), divide_up(device_threads, group_count));
    if (reads_across(plan))
        return groups_across(useful, std::min(group_count, line_bytes / load_bytes));
    return groups_along(std::max(useful, std::min<int64_t>(plan.steps, warp_threads)));
}

int64_t choose_splits(const Reduction &plan, int64_t threads, int64_t device_threads) {
    int64_t rounds = divide_up(plan.steps, int64_t{loads_per_round} * plan.groups.lanes);
    int64_t to_fill = rounds > rounds_per_launch ? std::min(device_threads / threads, rounds / least_split_rounds) : 1;
    return std::max({to_fill, divide_up(rounds, most_rounds), int64_t{1}});
}

} // namespace

Reduction plan_reduction(const tn_array *input, uint32_t dims, Packs allowed) {
    Reduction plan = {};
    plan.input = elements_of(input);
    order_loops(input, dims, &plan);

    int64_t width = pack_bytes / element_bytes(input);
    plan.packing = choose_packing(input, plan, width, allowed);
    if (plan.packing == Packing::terms) {
        plan.steps /= width;
        plan.reduced.dims[0].size = divider(plan.reduced.dims[0].size.divisor / width);
        plan.reduced.dims[0].strides[0] = width;
    }

    int64_t group_count = plan.packing == Packing::results ? plan.results / width : plan.results;
    int64_t load_bytes = plan.packing == Packing::none ? element_bytes(input) : pack_bytes;
    int64_t device_threads = int64_t{multiprocessor_count(input->device.index)} * max_block_threads;
    plan.groups = choose_groups(plan, group_count, load_bytes, device_threads);
    int64_t blocks = divide_up(group_count, plan.groups.per_block());
    plan.blocks_per_split = divider(blocks);
    plan.splits = choose_splits(plan, blocks * plan.groups.threads, device_threads);
    plan.steps_per_split = divide_up(plan.steps, plan.splits);
    return plan;
}

} // namespace tensor_cuda
