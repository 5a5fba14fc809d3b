/* Resampling along one or two dimensions, and at the points of a grid. resample.inc has the loops. */
#include "cpu/resample.h"
#include "math/grid.h"

/* This many lines, or planes, are taken side by side. */
#define LINES 4
#define POINT_BATCH 64

/* Between two passes, a thread keeps about this many bytes, which stay in its L2 cache. */
#define BAND_BYTES ((int64_t)128 << 10)

typedef struct grid_job {
    grid_shape shape;
    void *image, *values;
    const void *grid;
} grid_job;

#define SCALAR float
#define NAME(name) name##_in_float
#define math_abs fabsf
#define math_floor floorf
#define math_fmod fmodf
#include "cpu/resample.inc"

#define SCALAR double
#define NAME(name) name##_in_double
#define math_abs fabs
#define math_floor floor
#define math_fmod fmod
#include "cpu/resample.inc"

/* ---- Along one dimension ---- */

/* The spans of the result's places. Those of a transpose are the targets that read each source. */
static bool find_spans(const tn_kernel_call *call, const resample_axis *axis, resample_table *table, double *scales) {
    resample_span *spans = tn_kernel_scratch(call, (size_t)axis->targets * sizeof *spans);
    table->spans = axis->transposed ? tn_kernel_scratch(call, (size_t)axis->sources * sizeof *spans) : spans;
    if (!spans || !table->spans)
        return false;
    for (int64_t target = 0; target < axis->targets; target++) {
        spans[target] = resample_span_of(axis, target);
        scales[target] = resample_scale(axis, target, spans[target]);
    }
    for (int64_t source = 0; source < axis->sources && axis->transposed; source++)
        table->spans[source] = resample_readers(spans, axis->targets, source);
    return true;
}

static bool fill_table(const tn_kernel_call *call, resample_axis axis, tn_dtype dtype, resample_table *table) {
    *table = (resample_table){.size = axis.transposed ? axis.sources : axis.targets,
                              .sources = axis.transposed ? axis.targets : axis.sources,
                              .weights.dtype = dtype,
                              .copies = axis.filter <= RESAMPLE_NEAREST_EXACT && !axis.transposed};
    double *scales = tn_kernel_scratch(call, (size_t)axis.targets * sizeof *scales);
    table->starts = tn_kernel_scratch(call, (size_t)table->size * sizeof *table->starts);
    if (!scales || !table->starts || !find_spans(call, &axis, table, scales))
        return false;
    for (int64_t place = 0; place < table->size; place++) {
        table->starts[place] = table->weights.numel;
        table->weights.numel += table->spans[place].end - table->spans[place].begin;
    }
    table->weights.data = tn_kernel_scratch(call, (size_t)(table->weights.numel * element_size(dtype)));
    for (int64_t place = 0, next = 0; place < table->size && table->weights.data; place++) {
        for (int64_t k = table->spans[place].begin; k < table->spans[place].end; k++) {
            int64_t target = axis.transposed ? k : place, source = axis.transposed ? place : k;
            write_real(&table->weights, next++, resample_weight(&axis, target, source) * scales[target]);
        }
    }
    return table->weights.data != NULL;
}

/* Inside a parallel region, this runs on the calling thread. */
static void run_pass(resample_job job) {
    const resample_table *table = &job.table;
    bool in_float = table->weights.dtype == TN_FLOAT32;
    if (job.inner < SHORTEST_ROW)
        tn_parallel_for(divide_up(job.outer * job.inner, LINES),
                        grain_for(LINES * (table->weights.numel + table->size)),
                        in_float ? resample_lines_in_float : resample_lines_in_double, &job);
    else
        tn_parallel_for(job.outer * table->size, grain_for(job.inner * (1 + table->weights.numel / table->size)),
                        in_float ? cpu_resample_loops()->float_rows : cpu_resample_loops()->double_rows, &job);
}

static tn_kernel_result resample(const tn_kernel_call *call) {
    tn_array input, output;
    resample_table table;
    if (!cpu_widen(call, call->args[0].array, true, &input) || !cpu_widen(call, &call->results[0], false, &output) ||
        !fill_table(call, resample_axis_of(call), input.dtype, &table))
        return TN_KERNEL_FAILED;
    cpu_slices slices = slices_around(&input, call->args[1].integer);
    run_pass((resample_job){table, input.data, output.data, slices.outer, slices.inner});
    cpu_narrow(&call->results[0], &output);
    return TN_KERNEL_DONE;
}

/* ---- Along two. An item is a few small planes, or a band of a large one's rows, and takes both passes. ---- */

typedef struct planes_job {
    resample_table down, across;
    tn_array input, output;
    int64_t planes, inner;
    int64_t item_planes, band_rows, bands;
    char *buffers; /* one for each part */
    int64_t buffer_bytes;
} planes_job;

/* The last dimension is the slowest to resample, so its turn comes when the array is smallest. */
static bool goes_down_first(const planes_job *job) {
    return job->down.size < job->down.sources;
}

static resample_table band_table(const planes_job *job, int64_t band) {
    resample_table table = job->down;
    if (job->bands == 1)
        return table;
    table.size = smaller(job->band_rows, table.size - band * job->band_rows);
    table.spans += band * job->band_rows;
    table.starts += band * job->band_rows;
    table.origin = table.spans[0].begin;
    table.sources = table.spans[table.size - 1].end - table.origin;
    return table;
}

static void resample_bands(int64_t part, int64_t begin, int64_t end, void *data) {
    const planes_job *job = data;
    int64_t inner = job->inner, size = element_size(job->input.dtype);
    int64_t from_row = job->across.sources * inner, to_row = job->across.size * inner;
    char *between = job->buffers + part * job->buffer_bytes;
    for (int64_t item = begin; item < end; item++) {
        int64_t plane = item / job->bands * job->item_planes, planes = smaller(job->item_planes, job->planes - plane);
        resample_table down = band_table(job, item % job->bands);
        const char *from = (const char *)job->input.data + (plane * job->down.sources + down.origin) * from_row * size;
        char *to =
            (char *)job->output.data + (plane * job->down.size + item % job->bands * job->band_rows) * to_row * size;
        if (down.copies && inner >= SHORTEST_ROW) {
            for (int64_t row = 0; row < planes * down.size; row++) {
                int64_t source = row / down.size * down.sources + down.spans[row % down.size].begin - down.origin;
                run_pass(
                    (resample_job){job->across, from + source * from_row * size, to + row * to_row * size, 1, inner});
            }
        } else if (goes_down_first(job)) {
            run_pass((resample_job){down, from, between, planes, from_row});
            run_pass((resample_job){job->across, between, to, planes * down.size, inner});
        } else {
            run_pass((resample_job){job->across, from, between, planes * down.sources, inner});
            run_pass((resample_job){down, between, to, planes, to_row});
        }
    }
}

static void plan_bands(planes_job *job) {
    int64_t width = goes_down_first(job) ? job->across.sources : job->across.size;
    int64_t row_bytes = width * job->inner * element_size(job->input.dtype), rows = 0;
    job->band_rows = even_piece(job->down.size, larger(BAND_BYTES / row_bytes, 8));
    job->bands = divide_up(job->down.size, job->band_rows);
    job->item_planes = job->bands > 1 ? 1 : even_piece(job->planes, larger(BAND_BYTES / row_bytes / job->down.size, 1));
    for (int64_t band = 0; band < job->bands; band++)
        rows = larger(rows, goes_down_first(job) ? job->band_rows : band_table(job, band).sources);
    job->buffer_bytes = round_up(job->item_planes * rows * row_bytes, CACHE_LINE);
}

static tn_kernel_result resample_planes(const tn_kernel_call *call) {
    planes_job job;
    int64_t dim = call->args[1].integer;
    if (!cpu_widen(call, call->args[0].array, true, &job.input) ||
        !cpu_widen(call, &call->results[0], false, &job.output))
        return TN_KERNEL_FAILED;
    for (int i = 0; i < 2; i++) {
        resample_axis axis = resample_axis_along(call, dim + i, call->args[2].dims->at[i], call->args[4].floats->at[i]);
        if (!fill_table(call, axis, job.input.dtype, i == 0 ? &job.down : &job.across))
            return TN_KERNEL_FAILED;
    }
    job.planes = slices_around(&job.input, dim).outer;
    job.inner = slices_around(&job.input, dim + 1).inner;
    plan_bands(&job);
    int64_t items = divide_up(job.planes, job.item_planes) * job.bands, parts = cpu_part_count(items, 1);
    job.buffers = tn_kernel_scratch(call, (size_t)(parts * job.buffer_bytes));
    if (!job.buffers)
        return TN_KERNEL_FAILED;
    cpu_run_balanced(parts, items, items, resample_bands, &job);
    cpu_narrow(&call->results[0], &job.output);
    return TN_KERNEL_DONE;
}

/* ---- At a grid's points ---- */

/* Finding a point's taps costs as much as this many simple elements, and using them for a channel a tenth of that. */
#define POINT_COST 80

static tn_kernel_result grid_sample(const tn_kernel_call *call) {
    const tn_array *image = call->args[0].array;
    grid_job job = {grid_shape_of(call, image), image->data, call->results[0].data, call->args[1].array->data};
    tn_parallel_for(job.shape.samples * divide_up(job.shape.points, POINT_BATCH),
                    grain_for(POINT_BATCH * (POINT_COST + POINT_COST / 10 * job.shape.channels)),
                    call->dtype == TN_FLOAT32 ? sample_batches_in_float : sample_batches_in_double, &job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result grid_splat(const tn_kernel_call *call) {
    const tn_array *image = &call->results[0];
    grid_job job = {grid_shape_of(call, image), image->data, call->args[0].array->data, call->args[1].array->data};
    tn_parallel_for(job.shape.samples * job.shape.channels,
                    grain_for(job.shape.pixels + POINT_COST / 10 * job.shape.points),
                    call->dtype == TN_FLOAT32 ? splat_planes_in_float : splat_planes_in_double, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_resample_kernels[] = {
    {"_resample", resample, NULL},
    {"_resample_planes", resample_planes, NULL},
    {"_grid_sample", grid_sample, NULL},
    {"_grid_splat", grid_splat, NULL},
    {0},
};
