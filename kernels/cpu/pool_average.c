/* Average pooling and its gradient. Both sum boxes, a row of results at a time: first down the rows and slices that it
   reads, and then along the one row that this leaves. The boxes are the windows or, for the gradient, the sets of
   windows that cover each element. Neighbours whose boxes lie one element apart are summed as a vector. */
#include "cpu/pool.h"

typedef enum box_kind {
    WINDOWS,
    COVERS,
    ELEMENTS /* each result is one element, over the length of its window */
} box_kind;

typedef struct box_job {
    pool_geometry geometry;
    box_kind kind;
    bool counts_padding;
    int64_t divisor; /* of every box; or 0, if each has its own */
    const tn_array *from, *to;
    int64_t from_size[WINDOW_AXES], to_size[WINDOW_AXES];
    pool_run *runs;
    int64_t run_count;
    char *buffers; /* one for each part */
    int64_t buffer_bytes;
} box_job;

static pool_run box_along(const box_job *job, int axis_number, int64_t at) {
    const window_axis *axis = &job->geometry.axes[axis_number];
    window_span span = {at, 1};
    if (job->kind != ELEMENTS)
        span = job->kind == WINDOWS ? window_taps(axis, at) : window_covering(axis, at);
    return (pool_run){span.count > 0 ? span.first : 0, 1, span.count,
                      job->divisor ? 1 : window_length(axis, at, job->counts_padding)};
}

static void plan_runs(box_job *job) {
    int64_t channels = job->geometry.channels, count = 0;
    for (int64_t x = 0; x < job->to_size[WINDOW_X]; x++) {
        pool_run run = box_along(job, WINDOW_X, x), *last = &job->runs[larger(count - 1, 0)];
        run.first *= channels;
        run.length = channels;
        if (count > 0 && last->first + last->length == run.first && last->taps == run.taps &&
            last->divisor == run.divisor)
            last->length += channels;
        else
            job->runs[count++] = run;
    }
    job->run_count = count;
}

static void sum_rows(int64_t part, int64_t begin, int64_t end, void *data) {
    const box_job *job = data;
    const int64_t *from_size = job->from_size, *to_size = job->to_size;
    const pool_loops *loops = pool_loops_for(job->to->dtype);
    int64_t size = element_size(job->to->dtype), channels = job->geometry.channels;
    pool_sums sums = {.buffer = job->buffers + part * job->buffer_bytes,
                      .slice_stride = from_size[WINDOW_Y] * from_size[WINDOW_X] * channels,
                      .row_length = from_size[WINDOW_X] * channels,
                      .runs = job->runs,
                      .run_count = job->run_count,
                      .channels = channels};
    for (int64_t row = begin; row < end;) {
        int64_t slice = row / to_size[WINDOW_Y], image = slice / to_size[WINDOW_Z];
        pool_run slices = box_along(job, WINDOW_Z, slice % to_size[WINDOW_Z]);
        int64_t first_row = (image * from_size[WINDOW_Z] + slices.first) * from_size[WINDOW_Y];
        for (int64_t y = row % to_size[WINDOW_Y]; y < to_size[WINDOW_Y] && row < end; y++, row++) {
            pool_run rows = box_along(job, WINDOW_Y, y);
            sums.out = (char *)job->to->data + row * to_size[WINDOW_X] * channels * size;
            sums.source = (const char *)job->from->data + (first_row + rows.first) * sums.row_length * size;
            sums.slices = slices.taps;
            sums.rows = rows.taps;
            sums.divisor = job->divisor ? job->divisor : slices.divisor * rows.divisor;
            loops->sums(&sums);
        }
    }
}

/* Both arrays are in a compute type, and not empty. */
static bool sum_boxes(const tn_kernel_call *call, box_job job, box_kind kind, const tn_array *from,
                      const tn_array *to) {
    job.kind = kind;
    job.from = from;
    job.to = to;
    int64_t terms = larger(from->numel, to->numel);
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const window_axis *along = &job.geometry.axes[axis];
        job.from_size[axis] = kind == WINDOWS ? along->size : along->places;
        job.to_size[axis] = kind == COVERS ? along->size : along->places;
    }
    int64_t rows = job.geometry.images * job.to_size[WINDOW_Z] * job.to_size[WINDOW_Y];
    int64_t parts = cpu_part_count(rows, grain_for(terms / rows));
    job.buffer_bytes = round_up(job.from_size[WINDOW_X] * job.geometry.channels * element_size(to->dtype), CACHE_LINE);
    job.buffers = tn_kernel_scratch(call, (size_t)(parts * job.buffer_bytes));
    job.runs = job.buffers ? tn_kernel_scratch(call, (size_t)job.to_size[WINDOW_X] * sizeof *job.runs) : NULL;
    if (!job.runs)
        return false;
    plan_runs(&job);
    cpu_run_parts(parts, rows, sum_rows, &job);
    return true;
}

/* The divisor that all the windows share, or 0. */
static int64_t shared_divisor(const box_job *job) {
    int64_t product = 1;
    for (const window_axis *axis = job->geometry.axes; axis < job->geometry.axes + WINDOW_AXES; axis++) {
        int64_t length = window_length(axis, 0, job->counts_padding);
        for (int64_t place = 1; place < axis->places; place++)
            if (window_length(axis, place, job->counts_padding) != length)
                return 0;
        product *= length;
    }
    return product;
}

static box_job job_of(const tn_kernel_call *call, const tn_array *input, const tn_array *output) {
    box_job job = {.geometry = pool_geometry_of(call, input, output, NULL), .counts_padding = call->args[6].integer};
    job.divisor = call->args[7].integer == TN_NONE ? shared_divisor(&job) : call->args[7].integer;
    return job;
}

tn_kernel_result avg_pool(const tn_kernel_call *call) {
    tn_array input, output;
    if (!cpu_widen(call, call->args[0].array, true, &input) || !cpu_widen(call, &call->results[0], false, &output) ||
        !sum_boxes(call, job_of(call, &input, &output), WINDOWS, &input, &output))
        return TN_KERNEL_FAILED;
    cpu_narrow(&call->results[0], &output);
    return TN_KERNEL_DONE;
}

/* Where the windows differ in length, a first pass divides the gradient of each. */
tn_kernel_result avg_pool_backward(const tn_kernel_call *call) {
    tn_array grad, result;
    if (!cpu_widen(call, call->args[0].array, true, &grad) || !cpu_widen(call, &call->results[0], false, &result))
        return TN_KERNEL_FAILED;
    box_job job = job_of(call, &result, &grad);
    tn_array divided = grad;
    if (job.divisor == 0) {
        divided.data = tn_kernel_scratch(call, (size_t)(grad.numel * element_size(grad.dtype)));
        if (!divided.data || !sum_boxes(call, job, ELEMENTS, &grad, &divided))
            return TN_KERNEL_FAILED;
        job.divisor = 1;
    }
    if (!sum_boxes(call, job, COVERS, &divided, &result))
        return TN_KERNEL_FAILED;
    cpu_narrow(&call->results[0], &result);
    return TN_KERNEL_DONE;
}
