/* The norms and their gradients. Each sums over a statistic's elements, settles the sums into a few terms, and writes
   the result. Rows and planes take those steps one statistic at a time, while it is in the cache. Channels-last arrays
   take each step for all statistics at once. */
#include <string.h>

#include "cpu/norm.h"

/* Short rows are taken this many bytes at a time, which stay in the L1 cache. */
#define BATCH_BYTES ((int64_t)8 << 10)
/* A longer row would be pushed out of the L2 cache by the next. */
#define LONGEST_PREFETCHED_ROW ((int64_t)128 << 10)

typedef struct norm_job {
    const cpu_norm_loops *loops;
    norm_shape shape;
    int64_t size; /* of an element */
    /* In the compute type. One that is absent or not wanted has no data. */
    tn_array out, x, grad, weight, bias, mean, rstd, variance, given_mean, given_variance, weight_grad, bias_grad;
    double eps;
    bool backward, centered, fixed, streams;
    int64_t splits; /* how many tasks share a section */
    double *totals; /* [task, 2, channels]: each task's sums for each channel */
    tn_array terms; /* [section, CPU_NORM_TERMS, channels], for channels-last arrays */
} norm_job;

static void *element(const norm_job *job, const tn_array *array, int64_t offset) {
    return array->data ? (char *)array->data + offset * job->size : NULL;
}

static double read_or(const tn_array *array, int64_t index, double otherwise) {
    return array->data ? read_real(array, index) : otherwise;
}

static cpu_norm_block block_at(const norm_job *job, int64_t first, int64_t rows, int64_t length, int64_t stride) {
    return (cpu_norm_block){.out = element(job, &job->out, first),
                            .x = element(job, &job->x, first),
                            .grad = element(job, &job->grad, first),
                            .rows = rows,
                            .length = length,
                            .stride = stride,
                            .ahead = rows > 1 && length < stride ? CPU_TILE_BYTES / 4 : CPU_TILE_BYTES,
                            .streams = job->streams};
}

/* With fixed statistics the input's gradient is the result's, scaled, and so is written as in a forward pass. */
static cpu_norm_block for_writing(const norm_job *job, cpu_norm_block block) {
    if (job->fixed && job->backward) {
        block.x = block.grad;
        block.grad = NULL;
    }
    return block;
}

/* ---- Statistics ---- */

static bool needs_sums(const norm_job *job) {
    return !job->fixed || job->weight_grad.data;
}

/* With rows, a task is a thread. */
static int64_t totals_pitch(const norm_job *job) {
    return 2 * job->shape.channels + (job->shape.is_rows ? CPU_THREAD_GAP / (int64_t)sizeof *job->totals : 0);
}

static double *totals_of(const norm_job *job, int64_t task) {
    return job->totals + task * totals_pitch(job);
}

static ALWAYS_INLINE double centre_of(const norm_job *job, int64_t section, int64_t group) {
    if (job->backward)
        return read_real(&job->mean, section * job->shape.groups + group);
    if (!job->centered)
        return 0;
    int64_t start = norm_start(&job->shape, section, group);
    double probes[3];
    for (int i = 0; i < 3; i++)
        probes[i] = read_real(&job->x, start + job->shape.probes[i]);
    return norm_median(probes[0], probes[1], probes[2]);
}

/* Turns a statistic's sums into the terms for a weight of 1 and no bias. The forward pass stores it too. */
static ALWAYS_INLINE void settle(const norm_job *job, int64_t statistic, double centre, norm_sums sums, double *terms) {
    sums.first = job->centered ? sums.first : 0;
    if (job->backward) {
        double rstd = read_real(&job->rstd, statistic);
        norm_line line = norm_gradient_line(sums, rstd, job->shape.count);
        terms[CPU_NORM_CENTRE] = job->fixed ? 0 : centre;
        terms[CPU_NORM_SLOPE] = job->fixed ? rstd : line.slope;
        terms[CPU_NORM_GAIN] = rstd;
        terms[CPU_NORM_SHIFT] = job->fixed ? 0 : line.shift;
        return;
    }
    norm_moments moments = norm_moments_of(sums, centre, job->shape.count);
    if (job->fixed)
        moments = (norm_moments){read_real(&job->given_mean, statistic), read_real(&job->given_variance, statistic)};
    terms[CPU_NORM_CENTRE] = moments.mean;
    terms[CPU_NORM_SLOPE] = 1 / sqrt(moments.variance + job->eps);
    terms[CPU_NORM_GAIN] = terms[CPU_NORM_SHIFT] = 0;
    write_real(&job->mean, statistic, moments.mean);
    write_real(&job->rstd, statistic, terms[CPU_NORM_SLOPE]);
    write_real(&job->variance, statistic, moments.variance);
}

/* The same for a group whose channels' sums are among the totals. */
static void settle_group(const norm_job *job, int64_t section, int64_t group, double centre, double *terms) {
    const norm_shape *shape = &job->shape;
    norm_sums sums = {0, 0};
    for (int64_t split = 0; split < job->splits && !job->fixed; split++) {
        const double *totals = totals_of(job, section * job->splits + split);
        for (int64_t channel = group * shape->members; channel < (group + 1) * shape->members; channel++) {
            double weight = job->backward ? read_or(&job->weight, channel, 1) : 1;
            sums.first += weight * totals[channel];
            sums.second += weight * totals[shape->channels + channel];
        }
    }
    settle(job, section * shape->groups + group, centre, sums, terms);
}

static void apply_parameters(const norm_job *job, int64_t channel, const double *shared, double *terms) {
    memcpy(terms, shared, CPU_NORM_TERMS * sizeof *terms);
    terms[job->backward && !job->fixed ? CPU_NORM_GAIN : CPU_NORM_SLOPE] *= read_or(&job->weight, channel, 1);
    terms[CPU_NORM_SHIFT] += read_or(&job->bias, channel, 0);
}

/* ---- Rows ---- */

/* Each step is taken for several short rows in turn, so that their divisions overlap. The next rows are fetched while
   these are written, so that memory is read and written at once. */
static void normalize_batch(const norm_job *job, int64_t first, int64_t rows) {
    int64_t length = job->shape.channels, bytes = length * job->size;
    double centres[CPU_NORM_BAND] = {0}, terms[CPU_NORM_BAND * CPU_NORM_TERMS];
    norm_sums sums[CPU_NORM_BAND];
    cpu_norm_block block = block_at(job, first * length, 1, length, length);
    for (int64_t i = 0; i < rows; i++)
        centres[i] = centre_of(job, first + i, 0);
    job->loops->sum(&block, rows, centres, job->weight.data, sums);
    for (int64_t i = 0; i < rows; i++)
        settle(job, first + i, centres[i], sums[i], terms + i * CPU_NORM_TERMS);
    block.ahead += bytes <= LONGEST_PREFETCHED_ROW ? rows * bytes : 0;
    job->loops->write(&block, rows, terms, job->weight.data, job->bias.data);
}

static void normalize_rows(int64_t part, int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    int64_t length = job->shape.channels, batch = larger(BATCH_BYTES / (length * job->size), 1);
    for (int64_t first = begin; first < end; first += CPU_NORM_BAND) {
        int64_t rows = smaller(CPU_NORM_BAND, end - first);
        for (int64_t row = first; row < first + rows && job->out.data; row += batch)
            normalize_batch(job, row, smaller(batch, first + rows - row));
        if (job->weight_grad.data) {
            cpu_norm_block band = block_at(job, first * length, rows, length, length);
            job->loops->sum_columns(&band, element(job, &job->mean, first), element(job, &job->rstd, first),
                                    totals_of(job, part));
        }
    }
    if (job->streams)
        cpu_active->fence();
}

/* ---- Planes ---- */

/* One channel of a section. */
static cpu_norm_block planes_of(const norm_job *job, int64_t section, int64_t channel) {
    const norm_shape *shape = &job->shape;
    return block_at(job, (section * shape->channels + channel) * shape->positions, shape->samples / shape->sections,
                    shape->positions, shape->channels * shape->positions);
}

/* The channels from `first` up to `end`, a band of them at a time. */
static void sum_planes(const norm_job *job, int64_t section, int64_t first, int64_t end, double centre) {
    double centres[CPU_NORM_BAND], *totals = totals_of(job, section);
    norm_sums sums[CPU_NORM_BAND];
    for (int i = 0; i < CPU_NORM_BAND; i++)
        centres[i] = centre;
    for (; first < end; first += CPU_NORM_BAND) {
        int64_t count = smaller(CPU_NORM_BAND, end - first);
        cpu_norm_block planes = planes_of(job, section, first);
        job->loops->sum(&planes, count, centres, NULL, sums);
        for (int64_t i = 0; i < count; i++) {
            totals[first + i] = sums[i].first;
            totals[job->shape.channels + first + i] = sums[i].second;
        }
    }
}

static void write_planes(const norm_job *job, int64_t section, int64_t first, int64_t end, const double *shared) {
    double terms[CPU_NORM_BAND * CPU_NORM_TERMS];
    for (; first < end; first += CPU_NORM_BAND) {
        int64_t count = smaller(CPU_NORM_BAND, end - first);
        cpu_norm_block planes = for_writing(job, planes_of(job, section, first));
        for (int64_t i = 0; i < count; i++)
            apply_parameters(job, first + i, shared, terms + i * CPU_NORM_TERMS);
        job->loops->write(&planes, count, terms, NULL, NULL);
    }
}

static void normalize_planes(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    const norm_shape *shape = &job->shape;
    for (int64_t statistic = begin; statistic < end; statistic++) {
        int64_t section = statistic / shape->groups, group = statistic % shape->groups, first = group * shape->members;
        double centre = centre_of(job, section, group), shared[CPU_NORM_TERMS];
        if (needs_sums(job))
            sum_planes(job, section, first, first + shape->members, centre);
        settle_group(job, section, group, centre, shared);
        if (job->out.data)
            write_planes(job, section, first, first + shape->members, shared);
    }
}

/* ---- Channels-last. A task is a run of one section's positions. ---- */

static cpu_norm_block columns_of(const norm_job *job, int64_t task) {
    int64_t channels = job->shape.channels, rows = job->shape.count / job->shape.members, split = task % job->splits;
    int64_t begin = rows * split / job->splits, end = rows * (split + 1) / job->splits;
    return block_at(job, (task / job->splits * rows + begin) * channels, end - begin, channels, channels);
}

static int64_t term_offset(const norm_job *job, int64_t section, int term, int64_t channel) {
    return (section * CPU_NORM_TERMS + term) * job->shape.channels + channel;
}

static void place_centres(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    for (int64_t statistic = begin; statistic < end; statistic++) {
        int64_t section = statistic / job->shape.groups, group = statistic % job->shape.groups;
        double centre = centre_of(job, section, group);
        for (int64_t channel = group * job->shape.members; channel < (group + 1) * job->shape.members; channel++)
            write_real(&job->terms, term_offset(job, section, CPU_NORM_CENTRE, channel), centre);
    }
}

static void sum_tasks(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    for (int64_t task = begin; task < end; task++) {
        cpu_norm_block block = columns_of(job, task);
        block.ahead += CPU_NORM_BAND * block.length * job->size;
        const void *centres = element(job, &job->terms, term_offset(job, task / job->splits, CPU_NORM_CENTRE, 0));
        job->loops->sum_columns(&block, centres, NULL, totals_of(job, task));
    }
}

static void place_terms(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    for (int64_t statistic = begin; statistic < end; statistic++) {
        int64_t section = statistic / job->shape.groups, group = statistic % job->shape.groups;
        double shared[CPU_NORM_TERMS], terms[CPU_NORM_TERMS];
        settle_group(job, section, group, centre_of(job, section, group), shared);
        for (int64_t channel = group * job->shape.members; channel < (group + 1) * job->shape.members; channel++) {
            apply_parameters(job, channel, shared, terms);
            for (int term = 0; term < CPU_NORM_TERMS; term++)
                write_real(&job->terms, term_offset(job, section, term, channel), terms[term]);
        }
    }
}

static void write_tasks(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    for (int64_t task = begin; task < end; task++) {
        cpu_norm_block block = for_writing(job, columns_of(job, task));
        job->loops->write_columns(&block, element(job, &job->terms, term_offset(job, task / job->splits, 0, 0)));
    }
}

static bool normalize_columns(const tn_kernel_call *call, norm_job *job) {
    const norm_shape *shape = &job->shape;
    int64_t statistics = shape->sections * shape->groups, tasks = shape->sections * job->splits;
    int64_t statistic_grain = grain_for(32 * shape->members),
            task_grain = grain_for(shape->count * shape->groups / job->splits);
    job->terms.dtype = job->x.dtype;
    job->terms.data = tn_kernel_scratch(call, (size_t)(term_offset(job, shape->sections, 0, 0) * job->size));
    if (!job->terms.data)
        return false;
    if (needs_sums(job)) {
        tn_parallel_for(statistics, statistic_grain, place_centres, job);
        tn_parallel_for(tasks, task_grain, sum_tasks, job);
    }
    tn_parallel_for(statistics, statistic_grain, place_terms, job);
    if (job->out.data)
        tn_parallel_for(tasks, task_grain, write_tasks, job);
    return true;
}

/* ---- The kernels ---- */

/* The totals of rows hold their rstd already, and belong to the threads, as if there were one section. */
static void write_parameter_grads(int64_t begin, int64_t end, void *data) {
    const norm_job *job = data;
    const norm_shape *shape = &job->shape;
    for (int64_t channel = begin; channel < end; channel++) {
        norm_sums sums = {0, 0};
        for (int64_t section = 0; section < (shape->is_rows ? 1 : shape->sections); section++) {
            double rstd =
                shape->is_rows ? 1 : read_real(&job->rstd, section * shape->groups + channel / shape->members);
            for (int64_t task = section * job->splits; task < (section + 1) * job->splits; task++) {
                sums.first += totals_of(job, task)[channel];
                sums.second += totals_of(job, task)[shape->channels + channel] * rstd;
            }
        }
        write_real(&job->bias_grad, channel, sums.first);
        write_real(&job->weight_grad, channel, sums.second);
    }
}

static bool allocate_totals(const tn_kernel_call *call, norm_job *job, int64_t tasks) {
    size_t bytes = (size_t)(tasks * totals_pitch(job)) * sizeof *job->totals;
    job->totals = tn_kernel_scratch(call, bytes);
    if (job->totals)
        memset(job->totals, 0, bytes);
    return job->totals != NULL;
}

/* Threads claim large arrays' rows as they come free, unless the parameters' gradients would depend on that. */
static bool share_rows(const tn_kernel_call *call, norm_job *job) {
    int64_t rows = job->shape.samples, grain = grain_for(2 * job->shape.channels + 64);
    job->splits = cpu_part_count(rows, grain);
    job->streams = rows_should_stream(job->out.data, job->out.numel * job->size, job->shape.channels * job->size);
    if (job->weight_grad.data && !allocate_totals(call, job, job->splits))
        return false;
    if (!job->weight_grad.data && job->x.numel * job->size >= CPU_STREAM_BYTES)
        cpu_run_balanced(job->splits, rows, 32 * grain, normalize_rows, job);
    else
        cpu_run_parts(job->splits, rows, normalize_rows, job);
    return true;
}

static bool run_steps(const tn_kernel_call *call, norm_job *job) {
    const norm_shape *shape = &job->shape;
    if (shape->is_rows)
        return share_rows(call, job);
    if (!shape->channels_last) {
        job->splits = 1;
        if (!allocate_totals(call, job, shape->sections))
            return false;
        tn_parallel_for(shape->sections * shape->groups, grain_for(2 * shape->count + 64), normalize_planes, job);
        return true;
    }
    int64_t parts = cpu_part_count(shape->samples * shape->positions, grain_for(shape->channels));
    job->splits = shape->sections >= 4 * parts ? 1 : parts / common_divisor(parts, shape->sections);
    return allocate_totals(call, job, shape->sections * job->splits) && normalize_columns(call, job);
}

/* Leaves `wide` without data if the array is absent or empty. */
static bool widen(const tn_kernel_call *call, const tn_array *array, bool read, tn_array *wide) {
    return !array || array->numel == 0 || cpu_widen(call, array, read, wide);
}

static tn_kernel_result run(const tn_kernel_call *call, norm_job *job) {
    if (!cpu_widen(call, call->args[NORM_INPUT].array, true, &job->x) || !widen(call, call->results, false, &job->out))
        return TN_KERNEL_FAILED;
    job->loops = job->x.dtype == TN_FLOAT64 ? cpu_norm_doubles() : cpu_norm_floats();
    job->shape = norm_shape_of(call);
    job->size = element_size(job->x.dtype);
    job->centered = call->args[NORM_CENTERED].integer;
    if (!run_steps(call, job))
        return TN_KERNEL_FAILED;
    if (job->weight_grad.data) {
        int64_t tasks = job->splits * (job->shape.is_rows ? 1 : job->shape.sections);
        tn_parallel_for(job->shape.channels, grain_for(8 * tasks), write_parameter_grads, job);
    }
    if (job->out.data)
        cpu_narrow(&call->results[0], &job->out);
    return TN_KERNEL_DONE;
}

static tn_kernel_result standardize(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    norm_job job = {.mean = call->results[1],
                    .rstd = call->results[2],
                    .variance = call->results[3],
                    .eps = args[NORM_EPS].real,
                    .fixed = args[NORM_MEAN].array != NULL};
    if (!widen(call, args[NORM_WEIGHT].array, true, &job.weight) ||
        !widen(call, args[NORM_BIAS].array, true, &job.bias) ||
        !widen(call, args[NORM_MEAN].array, true, &job.given_mean) ||
        !widen(call, args[NORM_VARIANCE].array, true, &job.given_variance))
        return TN_KERNEL_FAILED;
    return run(call, &job);
}

static tn_kernel_result standardize_backward(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    norm_job job = {.mean = *args[NORM_MEAN].array,
                    .rstd = *args[NORM_RSTD].array,
                    .backward = true,
                    .fixed = args[NORM_FIXED].integer};
    if (call->results[1].numel > 0) {
        job.weight_grad = call->results[1];
        job.bias_grad = call->results[2];
    }
    if (!widen(call, args[NORM_GRAD].array, true, &job.grad) ||
        !widen(call, args[NORM_GRAD_WEIGHT].array, true, &job.weight))
        return TN_KERNEL_FAILED;
    return run(call, &job);
}

const cpu_kernel cpu_norm_kernels[] = {
    {"_standardize", standardize, NULL},
    {"_standardize_backward", standardize_backward, NULL},
    {0},
};
