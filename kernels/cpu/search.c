/* Binary search, and counting the members of bins. */
#include <string.h>

#include "cpu/search.h"
#include "math/order.h"

/* ---- Searching ---- */

/* Each step of a search waits for the one before, so this many searches take turns. */
#define ABREAST 8

static void search_range(int64_t begin, int64_t end, void *data) {
    const tn_kernel_call *call = data;
    const tn_array *sequence = call->args[0].array, *values = call->args[1].array, *found = &call->results[0];
    order_format format = order_format_of(values->dtype, false);
    int64_t length = sequence->shape[sequence->ndim - 1];
    int64_t row = sequence->ndim > 1 ? values->shape[values->ndim - 1] : values->numel;
    bool right = call->args[3].integer;
    for (int64_t count; begin < end; begin += count) {
        int64_t first = begin / row * length;
        order_search searches[ABREAST];
        count = smaller(ABREAST, smaller(end - begin, row - begin % row));
        for (int64_t i = 0; i < count; i++)
            searches[i] =
                (order_search){order_key(order_load(values->data, begin + i, format.bytes), format), first, length};
        for (int64_t most_left = length; most_left > 0; most_left /= 2)
            for (int64_t i = 0; i < count; i++)
                if (searches[i].left > 0)
                    order_search_step(&searches[i], sequence->data, format, right);
        for (int64_t i = 0; i < count; i++)
            order_store(found->data, begin + i, element_size(found->dtype), (uint64_t)(searches[i].at - first));
    }
}

tn_kernel_result cpu_search(const tn_kernel_call *call) {
    const tn_array *sequence = call->args[0].array;
    int64_t steps = order_width((uint64_t)sequence->shape[sequence->ndim - 1]);
    tn_parallel_for(call->results[0].numel, grain_for(8 * steps), search_range, (void *)call);
    return TN_KERNEL_DONE;
}

/* ---- Counting ---- */

typedef struct count_job {
    const int64_t *bins;
    int64_t size;
    int64_t *counts; /* of part 0 */
    int64_t *others; /* of each other part, `pitch` apart so that they share no cache line */
    int64_t pitch;
} count_job;

static void count_part(int64_t part, int64_t begin, int64_t end, void *data) {
    count_job job = *(const count_job *)data;
    int64_t *counts = part == 0 ? job.counts : job.others + (part - 1) * job.pitch;
    memset(counts, 0, (size_t)job.size * sizeof *counts);
    for (int64_t i = begin; i < end; i++)
        if ((uint64_t)job.bins[i] < (uint64_t)job.size)
            counts[job.bins[i]]++;
}

/* Each thread has counts of its own, and so takes at least as many elements as there are bins. */
tn_kernel_result cpu_count_bins(const tn_kernel_call *call) {
    const tn_array *bins = call->args[0].array, *counts = &call->results[0];
    count_job job = {bins->data, counts->numel, counts->data, NULL,
                     round_up(counts->numel, CACHE_LINE / sizeof(int64_t))};
    int64_t parts = cpu_part_count(bins->numel, larger(CPU_GRAIN, job.size));
    if (parts > 1) {
        job.others = tn_kernel_scratch(call, (size_t)((parts - 1) * job.pitch) * sizeof(int64_t));
        if (!job.others)
            return TN_KERNEL_FAILED;
    }
    cpu_run_parts(parts, bins->numel, count_part, &job);
    for (int64_t part = 1; part < parts; part++)
        for (int64_t bin = 0; bin < job.size; bin++)
            job.counts[bin] += job.others[(part - 1) * job.pitch + bin];
    return TN_KERNEL_DONE;
}
