/* The Fourier kernels. They transform one dimension at a time, and share its lines among the threads. */
#include "cpu/fft.h"

/* A complex number in a transform costs about as much as this many simple elements. */
#define POINT_COST 4

typedef struct task {
    fft_job job;
    const fft_loops *loops;
    int64_t real_bytes;
    char *work;
    int64_t work_bytes; /* for each part */
    /* For split lines: the threads that share each one, and where the pieces of a part's work start. */
    int64_t sharers, columns_at, padded_at, whole_at;
    bool streams;
} task;

static bool share_out(const tn_kernel_call *call, task *t, int64_t parts, int64_t count, int64_t grain,
                      cpu_part_function function) {
    t->work_bytes = round_up(t->work_bytes, CACHE_LINE) + CPU_THREAD_GAP;
    t->work = tn_kernel_scratch(call, (size_t)(parts * t->work_bytes));
    if (t->work)
        cpu_run_balanced(parts, count, 4 * grain, function, t);
    return t->work != NULL;
}

/* ---- Bundles ---- */

static void transform_bundles(int64_t part, int64_t begin, int64_t end, void *data) {
    const task *t = data;
    for (int64_t index = begin; index < end; index++)
        t->loops->bundle(&t->job, index, t->work + part * t->work_bytes);
}

static bool run_bundles(const tn_kernel_call *call, task *t) {
    const fft_plan *plan = t->job.plan;
    int64_t lanes = t->loops->lanes, count = fft_bundle_count(&t->job, lanes);
    int64_t grain = grain_for(POINT_COST * plan->padded * lanes);
    t->work_bytes = 2 * fft_bundle_points(plan, lanes) * fft_point_bytes(plan->problem.dtype);
    return share_out(call, t, cpu_part_count(count, grain), count, grain, transform_bundles);
}

/* ---- Split lines ---- */

static void run_split(const task *t, char *work, fft_end input, fft_end output, double scale) {
    const fft_plan *plan = t->job.plan;
    fft_split split = {plan, input, output, scale, work, work + t->columns_at};
    /* Neighbouring items share pages and pairs of cache lines, so a thread takes a few at once. */
    cpu_run_balanced(t->sharers, divide_up(plan->rows.length, t->loops->lanes), 8, t->loops->columns, &split);
    cpu_run_balanced(t->sharers, divide_up(plan->columns.length, t->loops->lanes), 8, t->loops->rows, &split);
}

/* The backward transform is the conjugate of the forward one of the conjugate. */
static void transform_complex_line(const task *t, char *work, void *to, const void *from, double scale) {
    const fft_plan *plan = t->job.plan;
    fft_end input = {(void *)from, plan->problem.length, plan->chirp, fft_is_backward(&t->job), false};
    fft_end output = {to, plan->problem.length, plan->chirp, input.conjugated, t->streams};
    if (plan->chirp) {
        fft_end product = {.data = work + t->padded_at, .count = plan->padded, .factors = plan->spectrum};
        run_split(t, work, input, product, 1);
        input = (fft_end){.data = product.data, .count = product.count};
    }
    run_split(t, work, input, output, scale);
}

static void transform_lines(int64_t part, int64_t begin, int64_t end, void *data) {
    const task *t = data;
    const fft_job *job = &t->job;
    char *work = t->work + part * t->work_bytes, *whole = work + t->whole_at;
    for (int64_t line = begin; line < end; line++) {
        const char *from = (const char *)job->input + line * fft_input_reals(job) * t->real_bytes;
        char *to = (char *)job->output + line * fft_output_reals(job) * t->real_bytes;
        if (job->kind == FFT_FORWARD || job->kind == FFT_BACKWARD) {
            transform_complex_line(t, work, to, from, job->scale);
        } else if (!job->plan->problem.halved) {
            t->loops->widen(job, whole, from);
            transform_complex_line(t, work, whole, whole, job->scale);
            t->loops->narrow(job, to, whole);
        } else if (job->kind == FFT_FROM_REAL) {
            transform_complex_line(t, work, whole, from, job->scale / 2);
            t->loops->untangle(job->plan, to, whole, false);
        } else {
            t->loops->untangle(job->plan, whole, from, true);
            transform_complex_line(t, work, to, whole, job->scale);
        }
    }
}

/* Threads share each line if there are too few to go round, or if their work on one each would crowd the last cache. */
static bool run_lines(const tn_kernel_call *call, task *t) {
    const fft_job *job = &t->job;
    const fft_plan *plan = job->plan;
    int64_t number_bytes = 2 * t->real_bytes, point_bytes = fft_point_bytes(plan->problem.dtype);
    int64_t grain = grain_for(POINT_COST * plan->padded), parts = cpu_part_count(job->outer, grain);
    int64_t sharers = cpu_part_count(plan->padded, CPU_GRAIN);
    bool shared = sharers > parts || (sharers == parts && plan->padded * number_bytes > CPU_FAR_BYTES);
    bool is_real = job->kind == FFT_FROM_REAL || job->kind == FFT_TO_REAL;
    t->sharers = shared ? sharers : 1;
    t->streams = (!is_real || (job->kind == FFT_TO_REAL && plan->problem.halved)) &&
                 job->outer * plan->problem.length * number_bytes >= CPU_STREAM_BYTES;
    t->columns_at = fft_middle_points(plan, t->loops->lanes) * point_bytes;
    t->padded_at = t->columns_at + t->sharers * plan->columns.length * point_bytes;
    t->whole_at = round_up(t->padded_at + (plan->chirp ? plan->padded * number_bytes : 0), CACHE_LINE);
    t->work_bytes = t->whole_at + (is_real ? plan->problem.length * number_bytes : 0);
    return share_out(call, t, shared ? 1 : parts, job->outer, grain, transform_lines);
}

/* ---- One dimension ---- */

static bool run_job(const tn_kernel_call *call, fft_job job) {
    tn_dtype dtype = part_dtype(call->dtype);
    task t = {.job = job, .loops = fft_loops_for(dtype), .real_bytes = element_size(dtype)};
    bool halved = (job.kind == FFT_FROM_REAL || job.kind == FFT_TO_REAL) && job.length % 2 == 0;
    int64_t length = halved ? job.length / 2 : job.length;
    bool bundled = job.inner > 1 || fft_prefers_bundles(length, job.outer, t.loops->lanes);
    t.job.plan = fft_acquire_plan((fft_problem){length, dtype, halved, bundled});
    if (!t.job.plan) {
        tn_kernel_fail(call, TN_ERROR_MEMORY, "out of memory for the plan of length %lld", (long long)job.length);
        return false;
    }
    bool done = bundled ? run_bundles(call, &t) : run_lines(call, &t);
    fft_release_plan(t.job.plan);
    return done;
}

/* Copies between an array and `lines`, which holds it with `dim` innermost. */
static void copy_lines(const tn_array *array, int64_t dim, void *lines, bool to_lines) {
    cpu_slices slices = slices_around(array, dim);
    int64_t shape[] = {slices.outer, slices.size, slices.inner}, item = slices.size * slices.inner;
    int64_t plain_strides[] = {item, slices.inner, 1}, line_strides[] = {item, 1, slices.size};
    tn_array plain = {array->data, shape, plain_strides, array->numel, 3, array->dtype, array->device}, moved = plain;
    moved.data = lines;
    moved.strides = line_strides;
    cpu_copy(to_lines ? &moved : &plain, to_lines ? &plain : &moved);
}

static void *scratch_like(const tn_kernel_call *call, const tn_array *array) {
    return tn_kernel_scratch(call, (size_t)(array->numel * element_size(array->dtype)));
}

static bool transform_along(const tn_kernel_call *call, fft_kind kind, const tn_array *to, const tn_array *from,
                            int64_t dim) {
    cpu_slices slices = slices_around(kind == FFT_TO_REAL ? to : from, dim);
    double scale = fft_scale(call->args[2].integer, slices.size);
    fft_job job = {kind, NULL, from->data, to->data, slices.outer, slices.size, slices.inner, scale};
    if (slices.inner == 1 || 2 * slices.inner >= fft_loops_for(part_dtype(call->dtype))->lanes)
        return run_job(call, job);

    /* So few neighbours would leave most of a bundle idle. */
    void *input = scratch_like(call, from), *output = from->dtype == to->dtype ? input : scratch_like(call, to);
    if (!input || !output)
        return false;
    copy_lines(from, dim, input, true);
    if (!run_job(call, (fft_job){kind, NULL, input, output, slices.outer * slices.inner, slices.size, 1, scale}))
        return false;
    copy_lines(to, dim, output, false);
    return true;
}

/* ---- The kernels ---- */

/* Transforms along the first `count` of the call's dimensions, from the last to the first. */
static bool transform_complexes(const tn_kernel_call *call, fft_kind kind, const tn_array *to, const tn_array *from,
                                int64_t count) {
    for (int64_t i = count - 1; i >= 0; i--, from = to) {
        if (!transform_along(call, kind, to, from, call->args[1].dims->at[i]))
            return false;
    }
    return true;
}

static tn_kernel_result complex_to_complex(const tn_kernel_call *call) {
    fft_kind kind = call->args[3].integer ? FFT_FORWARD : FFT_BACKWARD;
    bool done = transform_complexes(call, kind, call->results, call->args[0].array, call->args[1].dims->count);
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result real_to_complex(const tn_kernel_call *call) {
    const tn_dims *dims = call->args[1].dims;
    bool done = transform_along(call, FFT_FROM_REAL, call->results, call->args[0].array, dims->at[dims->count - 1]) &&
                transform_complexes(call, FFT_FORWARD, call->results, call->results, dims->count - 1);
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

static tn_kernel_result complex_to_real(const tn_kernel_call *call) {
    const tn_dims *dims = call->args[1].dims;
    tn_array half = *call->args[0].array;
    if (dims->count > 1)
        half.data = scratch_like(call, &half);
    bool done = half.data && transform_complexes(call, FFT_BACKWARD, &half, call->args[0].array, dims->count - 1) &&
                transform_along(call, FFT_TO_REAL, call->results, &half, dims->at[dims->count - 1]);
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

const cpu_kernel cpu_fft_kernels[] = {
    {"_fft_c2c", complex_to_complex, NULL},
    {"_fft_r2c", real_to_complex, NULL},
    {"_fft_c2r", complex_to_real, NULL},
    {0},
};
