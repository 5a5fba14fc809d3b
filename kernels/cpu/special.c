/* One kernel for every special function. Operands of any dtype pass through tiles of doubles. */
#include "math/special.h"
#include "cpu/walk.h"

#define MAX_INPUTS 2
/* A value costs at least as much as this many simple elements. */
#define COST 16

typedef struct special_function {
    void (*apply)(double *out, const double *xs, const double *ys, int64_t count);
    int inputs;
} special_function;

typedef struct special_job {
    cpu_walk walk;
    const special_function *function;
} special_job;

#define SPECIAL(op, name, inputs, value)                                                                               \
    static void apply_##name(double *out, const double *xs, const double *ys, int64_t count) {                         \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            double x = xs[i], y __attribute__((unused)) = ys[i];                                                       \
            out[i] = (value);                                                                                          \
        }                                                                                                              \
    }
#include "math/special_list.h"
#undef SPECIAL

static void run_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const special_job *job = data;
    const cpu_loops *loops = loops_for(TN_FLOAT64);
    cpu_tile buffers[MAX_INPUTS], result;
    cpu_cursor cursor;
    walk_seek(&job->walk, &cursor, begin);
    const cpu_patch *out = &cursor.patches[0];
    for (int64_t tile = begin; tile < end; tile++, walk_advance(&job->walk, &cursor)) {
        const double *xs = patch_values(loops, &cursor.patches[1], &buffers[0]);
        const double *ys = job->function->inputs > 1 ? patch_values(loops, &cursor.patches[2], &buffers[1]) : xs;
        double *values = patch_target(loops, out, &result);
        job->function->apply(values, xs, ys, out->columns * out->rows);
        patch_commit(loops, out, values);
    }
}

static tn_kernel_result special(const tn_kernel_call *call) {
    special_job job;
    job.function = call->data;
    const tn_array *operands[1 + MAX_INPUTS] = {&call->results[0]};
    for (int i = 0; i < job.function->inputs; i++)
        operands[1 + i] = call->args[i].array;
    walk_plan(&job.walk, operands, 1 + job.function->inputs, loops_for(TN_FLOAT64)->tile);
    int64_t parts = cpu_part_count(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows * COST));
    cpu_run_parts(parts, job.walk.tiles, run_tiles, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_special_kernels[] = {
#define SPECIAL(op, name, inputs, value) {op, special, &(const special_function){apply_##name, inputs}},
#include "math/special_list.h"
    {0},
};
