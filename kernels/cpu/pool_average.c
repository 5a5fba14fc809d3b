/* Average pooling and its gradient. Both sum boxes, a row of results at a time: first down the rows and slices that it
   reads, and then along the one row that this leaves. The boxes are the windows or, for the gradient, the sets of
   windows that cover each element. Neighbours whose boxes lie one element apart are summed as a vector. Where such
   runs are short, the rows of a bundle of planes are transposed, so that the planes serve as channels. */
#include <string.h>

#include "cpu/pool.h"

/* Floats of so many planes fill the widest vector. */
#define BUNDLE 16
/* A bundle's buffers stay in the L2 cache if the two rows together are no longer than this. */
#define BUNDLED_LENGTH 4096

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
    int64_t from_length, to_length; /* of a row, with its channels */
    int64_t bundle;                 /* 1 or BUNDLE */
    pool_runs runs;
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

static void plan_runs(box_job *job, int64_t channels) {
    pool_runs *runs = &job->runs;
    runs->count = 0;
    runs->channels = channels;
    for (int64_t x = 0; x < job->to_size[WINDOW_X]; x++) {
        pool_run run = box_along(job, WINDOW_X, x), *last = &runs->at[larger(runs->count - 1, 0)];
        run.first *= channels;
        run.length = channels;
        if (runs->count > 0 && last->first + last->length == run.first && last->taps == run.taps &&
            last->divisor == run.divisor)
            last->length += channels;
        else
            runs->at[runs->count++] = run;
    }
}

static bool is_one_row(const pool_rows *rows) {
    return rows->slices == 1 && rows->rows == 1;
}

/* The sum of the rows, which is in `buffer` unless there is just one. */
static const void *added_rows(const box_job *job, const pool_rows *rows, void *buffer) {
    if (is_one_row(rows))
        return rows->first;
    pool_loops_for(job->to->dtype)->add_rows(buffer, rows);
    return buffer;
}

/* A row of floats for each of some planes. */
static cpu_patch bundle_rows(const void *first, int64_t length, int64_t planes, int64_t step, int64_t plane_step) {
    int64_t size = sizeof(float);
    return (cpu_patch){(char *)first, length, planes, step * size, plane_step * size, TN_FLOAT32};
}

static void sum_bundle(const box_job *job, float *out, pool_rows rows, int64_t planes, int64_t divisor, float *buffer) {
    float *sums = buffer + BUNDLE * rows.length, *results = sums + BUNDLE * rows.length;
    int64_t from_plane = job->from_size[WINDOW_Z] * rows.slice_stride;
    cpu_patch from = bundle_rows(rows.first, rows.length, planes, 1, from_plane);
    if (!is_one_row(&rows)) {
        const float *first = rows.first;
        for (int64_t plane = 0; plane < planes; plane++) {
            rows.first = first + plane * from_plane;
            added_rows(job, &rows, buffer + plane * rows.length);
        }
        from = bundle_rows(buffer, rows.length, planes, 1, rows.length);
    }
    cpu_patch to = bundle_rows(sums, rows.length, planes, BUNDLE, 1);
    cpu_active->move(&to, &from);
    pool_loops_for(TN_FLOAT32)->add_runs(results, sums, &job->runs, divisor);
    from = bundle_rows(results, job->to_length, planes, BUNDLE, 1);
    to = bundle_rows(out, job->to_length, planes, 1, job->to->numel / job->geometry.images);
    cpu_active->move(&to, &from);
}

/* An item is one row of the result, in an image or in a bundle of planes. */
static void sum_items(int64_t part, int64_t begin, int64_t end, void *data) {
    const box_job *job = data;
    const int64_t *from_size = job->from_size, *to_size = job->to_size;
    const pool_loops *loops = pool_loops_for(job->to->dtype);
    int64_t size = element_size(job->to->dtype);
    void *buffer = job->buffers + part * job->buffer_bytes;
    if (job->bundle > 1) /* for the lanes that a short bundle leaves idle */
        memset(buffer, 0, (size_t)job->buffer_bytes);
    for (int64_t item = begin; item < end;) {
        int64_t slice = item / to_size[WINDOW_Y], z = slice % to_size[WINDOW_Z];
        int64_t image = slice / to_size[WINDOW_Z] * job->bundle;
        pool_run deep = box_along(job, WINDOW_Z, z);
        int64_t from_row = (image * from_size[WINDOW_Z] + deep.first) * from_size[WINDOW_Y];
        int64_t to_row = (image * to_size[WINDOW_Z] + z) * to_size[WINDOW_Y];
        for (int64_t y = item % to_size[WINDOW_Y]; y < to_size[WINDOW_Y] && item < end; y++, item++) {
            pool_run down = box_along(job, WINDOW_Y, y);
            pool_rows rows = {(const char *)job->from->data + (from_row + down.first) * job->from_length * size,
                              deep.taps, down.taps, from_size[WINDOW_Y] * job->from_length, job->from_length};
            void *out = (char *)job->to->data + (to_row + y) * job->to_length * size;
            int64_t divisor = job->divisor ? job->divisor : deep.divisor * down.divisor;
            if (job->bundle > 1)
                sum_bundle(job, out, rows, smaller(BUNDLE, job->geometry.images - image), divisor, buffer);
            else
                loops->add_runs(out, added_rows(job, &rows, buffer), &job->runs, divisor);
        }
    }
}

static bool suits_bundles(const box_job *job) {
    bool has_short_runs = job->geometry.channels == 1 && job->runs.count * BUNDLE / 2 > job->to_length;
    return has_short_runs && job->to->dtype == TN_FLOAT32 && job->geometry.images >= BUNDLE / 2 &&
           job->from_length + job->to_length <= BUNDLED_LENGTH;
}

static bool plan_boxes(const tn_kernel_call *call, box_job *job) {
    int64_t channels = job->geometry.channels;
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const window_axis *along = &job->geometry.axes[axis];
        job->from_size[axis] = job->kind == WINDOWS ? along->size : along->places;
        job->to_size[axis] = job->kind == COVERS ? along->size : along->places;
    }
    job->from_length = job->from_size[WINDOW_X] * channels;
    job->to_length = job->to_size[WINDOW_X] * channels;
    job->runs.at = tn_kernel_scratch(call, (size_t)job->to_size[WINDOW_X] * sizeof(pool_run));
    if (!job->runs.at)
        return false;
    plan_runs(job, channels);
    job->bundle = suits_bundles(job) ? BUNDLE : 1;
    if (job->bundle > 1)
        plan_runs(job, BUNDLE);
    int64_t buffered = job->bundle > 1 ? BUNDLE * (2 * job->from_length + job->to_length) : job->from_length;
    job->buffer_bytes = round_up(buffered * element_size(job->to->dtype), CACHE_LINE);
    return true;
}

/* Both arrays are in a compute type, and not empty. */
static bool sum_boxes(const tn_kernel_call *call, box_job job, box_kind kind, const tn_array *from,
                      const tn_array *to) {
    job.kind = kind;
    job.from = from;
    job.to = to;
    if (!plan_boxes(call, &job))
        return false;
    int64_t items = divide_up(job.geometry.images, job.bundle) * job.to_size[WINDOW_Z] * job.to_size[WINDOW_Y];
    int64_t parts = cpu_part_count(items, grain_for(larger(from->numel, to->numel) / items));
    job.buffers = tn_kernel_scratch(call, (size_t)(parts * job.buffer_bytes));
    if (job.buffers)
        cpu_run_parts(parts, items, sum_items, &job);
    return job.buffers != NULL;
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

tn_kernel_result cpu_avg_pool(const tn_kernel_call *call) {
    tn_array input, output;
    if (!cpu_widen(call, call->args[0].array, true, &input) || !cpu_widen(call, &call->results[0], false, &output) ||
        !sum_boxes(call, job_of(call, &input, &output), WINDOWS, &input, &output))
        return TN_KERNEL_FAILED;
    cpu_narrow(&call->results[0], &output);
    return TN_KERNEL_DONE;
}

/* Where the windows differ in length, a first pass divides the gradient of each. */
tn_kernel_result cpu_avg_pool_backward(const tn_kernel_call *call) {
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
