/* The coordinates of a mask's true elements. Each thread counts those in its part, and then lists them. */
#include "cpu/index.h"

#define BLOCK 512
/* The most whole vectors of flags whose sum fits in a byte. */
#define BYTE_SUM 240

typedef struct nonzero_job {
    const tn_array *mask;
    int64_t *result; /* [mask->ndim, room] */
    int64_t room;
    int64_t *starts; /* for each part, the number of true elements before it; afterwards, up to its end */
} nonzero_job;

static void count_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const nonzero_job *job = data;
    const uint8_t *mask = job->mask->data;
    int64_t count = 0;
    for (; begin < end; begin += BYTE_SUM) {
        uint8_t few = 0;
        for (int64_t i = begin; i < smaller(begin + BYTE_SUM, end); i++)
            few = (uint8_t)(few + (mask[i] != 0));
        count += few;
    }
    job->starts[part + 1] = count;
}

/* Each position is stored whether it is kept or not, so only runs of false elements cost a branch. */
static int64_t list_block(int64_t *found, const uint8_t *mask, int64_t first, int64_t count) {
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at += (int64_t)sizeof(uint64_t)) {
        int64_t end = smaller(at + (int64_t)sizeof(uint64_t), count);
        uint64_t any = 1;
        if (end - at == sizeof any)
            memcpy(&any, mask + at, sizeof any);
        for (int64_t i = at; any && i < end; i++) {
            found[kept] = first + i;
            kept += mask[i] != 0;
        }
    }
    return kept;
}

static void list_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const nonzero_job *job = data;
    const int64_t *shape = job->mask->shape;
    int last = job->mask->ndim - 1;
    int64_t at[TN_MAX_DIMS] = {0}, found[BLOCK] = {0}, rank = job->starts[part];
    for (int64_t d = last, rest = begin; rest > 0; rest /= shape[d--])
        at[d] = rest % shape[d];
    while (begin < end && rank < job->room) {
        int64_t count = smaller(smaller(end - begin, shape[last] - at[last]), BLOCK);
        int64_t kept =
            smaller(list_block(found, (uint8_t *)job->mask->data + begin, at[last], count), job->room - rank);
        for (int d = 0; d <= last; d++)
            for (int64_t i = 0, *row = job->result + d * job->room + rank; i < kept; i++)
                row[i] = d == last ? found[i] : at[d];
        rank += kept;
        begin += count;
        at[last] += count;
        for (int d = last; d > 0 && at[d] == shape[d]; at[--d]++)
            at[d] = 0;
    }
    job->starts[part] = rank;
}

tn_kernel_result cpu_nonzero(const tn_kernel_call *call) {
    const tn_array *mask = call->args[0].array;
    int64_t parts = cpu_part_count(mask->numel, CPU_GRAIN), fill = call->args[2].integer;
    nonzero_job job = {mask, call->results[0].data, call->args[1].integer,
                       tn_kernel_scratch(call, (size_t)(parts + 1) * sizeof(int64_t))};
    if (!job.starts)
        return TN_KERNEL_FAILED;
    job.starts[0] = 0;
    if (parts > 1)
        cpu_run_parts(parts, mask->numel, count_part, &job);
    for (int64_t part = 1; part < parts; part++)
        job.starts[part] += job.starts[part - 1];
    cpu_run_parts(parts, mask->numel, list_part, &job);
    for (int d = 0; d < mask->ndim; d++)
        for (int64_t i = job.starts[parts - 1]; i < job.room; i++)
            job.result[d * job.room + i] = fill;
    return TN_KERNEL_DONE;
}
