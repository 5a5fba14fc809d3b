/* Shares attention's blocks among the threads. No sum depends on which thread takes a block. */
#include "cpu/attention.h"

/* No machine has the memory for a workspace beyond this, and sizes below it cannot overflow. */
#define MAX_HEAD_SIZE ((int64_t)1 << 36)
/* The multiplications that are worth waking a thread for. */
#define GRAIN_PRODUCTS 4e5

typedef struct attention_job {
    attention_problem problem;
    const cpu_attention_loops *loops;
    int64_t element_bytes;
    int64_t blocks; /* of queries, in a matrix */
    int64_t parts;
    char *workspaces;
    /* In the backward pass, a group's blocks are dealt out to `splits` tasks. With one, each thread has sums of its
       own; with more, each task has. */
    int64_t splits;
    char *sums;
} attention_job;

static bool job_start(attention_job *job, const tn_kernel_call *call, int result) {
    const attention_problem *problem = &job->problem;
    attention_read(&job->problem, call, result);
    if (larger(problem->key_size, problem->value_size) > MAX_HEAD_SIZE) {
        tn_kernel_fail(call, TN_ERROR_MEMORY, "heads of size %lld and %lld are too large", (long long)problem->key_size,
                       (long long)problem->value_size);
        return false;
    }
    bool wide = problem->arrays[ATTENTION_QUERY].dtype == TN_FLOAT64;
    job->loops = wide ? cpu_attention_doubles() : cpu_attention_floats();
    job->element_bytes = wide ? sizeof(double) : sizeof(float);
    job->blocks = divide_up(problem->queries, ATTENTION_BLOCK);
    /* Reading a key takes as long as using it for about eight queries. */
    double products = (double)problem->matrices * (double)(problem->queries + 8) * (double)problem->keys *
                      (double)(problem->key_size + problem->value_size + 16);
    job->parts = cpu_part_count((int64_t)fmin(products / GRAIN_PRODUCTS, INT32_MAX), 1);
    job->workspaces =
        tn_kernel_scratch(call, (size_t)(job->parts * attention_workspace_size(problem) * job->element_bytes));
    return job->workspaces != NULL;
}

static void *workspace_of(const attention_job *job, int64_t part) {
    return job->workspaces + part * attention_workspace_size(&job->problem) * job->element_bytes;
}

static void run_tasks(attention_job *job, int64_t count, int64_t most, cpu_part_function function) {
    if (count > 0)
        cpu_run_balanced(smaller(job->parts, count), count, most, function, job);
}

/* ---- Forward ---- */

/* A matrix's last blocks come first, since under a causal mask they take longest. Deltas take the same course. */
static void forward_blocks(int64_t part, int64_t begin, int64_t end, void *data) {
    const attention_job *job = data;
    for (int64_t task = begin; task < end; task++) {
        int64_t block = job->blocks - 1 - task % job->blocks;
        (job->problem.deltas ? job->loops->exact_deltas : job->loops->forward)(
            &job->problem, task / job->blocks, block * ATTENTION_BLOCK, workspace_of(job, part));
    }
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    attention_job job;
    if (!job_start(&job, call, ATTENTION_OUTPUT))
        return TN_KERNEL_FAILED;
    run_tasks(&job, job.problem.matrices * job.blocks, 4, forward_blocks);
    return TN_KERNEL_DONE;
}

/* ---- Backward ---- */

/* Where one key has nearly all the weight, the delta nearly cancels that weight's gradient, and the rounding of a
   16-bit output would be all that is left. */
static bool backward_start(attention_job *job, const tn_kernel_call *call, int result) {
    attention_problem *problem = &job->problem;
    if (!job_start(job, call, result))
        return false;
    if (element_size(problem->arrays[ATTENTION_OUTPUT].dtype) == job->element_bytes)
        return true;
    problem->deltas = tn_kernel_scratch(call, (size_t)(problem->matrices * problem->queries * job->element_bytes));
    if (problem->deltas)
        run_tasks(job, problem->matrices * job->blocks, 4, forward_blocks);
    return problem->deltas != NULL;
}

static int64_t sums_bytes(const attention_job *job) {
    return job->problem.keys * (job->problem.key_size + job->problem.value_size) * job->element_bytes;
}

static void backward_groups(int64_t part, int64_t begin, int64_t end, void *data) {
    const attention_job *job = data;
    int64_t group = job->problem.batch[0];
    for (int64_t task = begin; task < end; task++) {
        int64_t first_matrix = task / job->splits * group;
        char *sums = job->sums + (job->splits == 1 ? part : task) * sums_bytes(job);
        memset(sums, 0, (size_t)sums_bytes(job));
        for (int64_t block = task % job->splits; block < group * job->blocks; block += job->splits)
            job->loops->backward(&job->problem, first_matrix + block % group, block / group * ATTENTION_BLOCK, sums,
                                 workspace_of(job, part));
        if (job->splits == 1)
            job->loops->store_sums(&job->problem, first_matrix, sums, 1);
    }
}

static void join_splits(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const attention_job *job = data;
    for (int64_t group = begin; group < end; group++)
        job->loops->store_sums(&job->problem, group * job->problem.batch[0],
                               job->sums + group * job->splits * sums_bytes(job), job->splits);
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    attention_job job;
    if (!backward_start(&job, call, ATTENTION_QUERY_GRAD))
        return TN_KERNEL_FAILED;
    int64_t groups = job.problem.matrices / job.problem.batch[0];
    job.splits = larger(1, smaller(divide_up(job.parts, groups), job.problem.batch[0] * job.blocks));
    int64_t sums_count = job.splits == 1 ? smaller(job.parts, groups) : groups * job.splits;
    job.sums = tn_kernel_scratch(call, (size_t)(sums_count * sums_bytes(&job)));
    if (!job.sums)
        return TN_KERNEL_FAILED;
    run_tasks(&job, groups * job.splits, 1, backward_groups);
    if (job.splits > 1)
        run_tasks(&job, groups, 1, join_splits);
    return TN_KERNEL_DONE;
}

/* ---- The mask's gradient ---- */

static void mask_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    const attention_job *job = data;
    int64_t across = divide_up(job->problem.keys, ATTENTION_BLOCK);
    int64_t down = divide_up(attention_mask_sums_of(&job->problem).rows, ATTENTION_BLOCK);
    for (int64_t tile = begin; tile < end; tile++)
        job->loops->mask_backward(&job->problem, tile / across / down, tile / across % down * ATTENTION_BLOCK,
                                  tile % across * ATTENTION_BLOCK, workspace_of(job, part));
}

static tn_kernel_result mask_backward(const tn_kernel_call *call) {
    attention_job job;
    if (!backward_start(&job, call, ATTENTION_MASK_GRAD))
        return TN_KERNEL_FAILED;
    attention_mask_sums sums = attention_mask_sums_of(&job.problem);
    run_tasks(&job, sums.count * divide_up(sums.rows, ATTENTION_BLOCK) * divide_up(job.problem.keys, ATTENTION_BLOCK),
              1, mask_tiles);
    return TN_KERNEL_DONE;
}

/* ---- Dropout's draws, written out ---- */

typedef struct keep_job {
    bool *kept;
    int64_t keys;
    uint64_t seed, threshold;
} keep_job;

static void keep_rows(int64_t begin, int64_t end, void *data) {
    const keep_job *job = data;
    for (int64_t row = begin; row < end; row++) {
        for (int64_t key = 0; key < job->keys; key += 4) {
            philox_words words = attention_draw(job->seed, row, key, job->keys);
            for (int64_t i = 0; i < smaller(4, job->keys - key); i++)
                job->kept[row * job->keys + key + i] = philox_chance(words.at[i], job->threshold);
        }
    }
}

static tn_kernel_result keep(const tn_kernel_call *call) {
    const tn_array *result = &call->results[0], *seed = call->args[0].array;
    keep_job job = {result->data, attention_size(result, -1), (uint64_t)tn_array_int(seed),
                    attention_dropout_of(seed, call->args[2].real).threshold};
    tn_parallel_for(result->numel / job.keys, grain_for(job.keys), keep_rows, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_attention_kernels[] = {
    {"_attention", forward, NULL},
    {"_attention_backward", backward, NULL},
    {"_attention_mask_backward", mask_backward, NULL},
    {"_attention_keep", keep, NULL},
    {0},
};
