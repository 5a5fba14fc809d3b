/* Embeddings and their bags. Threads claim bags as they come free, and reduce each a band of columns at a time. */
#include "cpu/bag_loops.h"
#include "cpu/index.h"
#include "math/bags.h"

#define BAND ((int64_t)(CPU_TILE_BYTES / sizeof(double)))

static tn_kernel_result embedding(const tn_kernel_call *call) {
    return select_along(call, 0, call->args[1].array);
}

typedef struct bag_job {
    const tn_array *weight, *indices, *offsets, *scales, *results;
    int64_t mode, padding;
} bag_job;

/* Some columns of the rows of one bag. */
typedef struct bag_band {
    int64_t begin, end, column, width;
} bag_band;

static int64_t offset_at(const bag_job *job, int64_t bag) {
    return bag < job->offsets->numel ? ((const int64_t *)job->offsets->data)[bag] : job->indices->numel;
}

static int64_t index_at(const bag_job *job, int64_t position) {
    return ((const int64_t *)job->indices->data)[position];
}

static cpu_patch row_of(const bag_job *job, int64_t position, const bag_band *band) {
    const tn_array *weight = job->weight;
    int64_t first = index_at(job, position) * weight->strides[0] + band->column * weight->strides[1];
    cpu_patch row = patch_run(weight->data, weight->dtype, first, band->width);
    row.column_stride *= weight->strides[1];
    return row;
}

/* ---- Sums in float32 ---- */

static void sum_block(const bag_job *job, const bag_band *band, int64_t begin, int64_t end, float *totals) {
    const tn_array *weight = job->weight;
    memset(totals, 0, (size_t)band->width * sizeof *totals);
    if (begin == end || weight->numel == 0)
        return;
    /* Columns with gaps between them go one at a time. */
    int64_t width = weight->strides[1] == 1 ? band->width : 1, step = weight->strides[1] * element_size(weight->dtype);
    for (int64_t j = 0; j < band->width; j += width)
        bag_loops()->add_rows(&(cpu_row_sum){
            .totals = totals + j,
            .table = (const char *)weight->data + (band->column + j) * step,
            .dtype = weight->dtype,
            .scales = job->scales ? (const float *)job->scales->data + begin : NULL,
            .indices = (const int64_t *)job->indices->data + begin,
            .count = end - begin,
            .width = width,
            .stride = weight->strides[0],
            .padding = job->padding,
            .readable = job->indices->numel - begin,
        });
}

static void sum_short_bag(const bag_job *job, const bag_band *band, int64_t divisor, const cpu_patch *out) {
    cpu_tile buffer;
    float *totals = patch_target(cpu_active->floats, out, &buffer);
    sum_block(job, band, band->begin, band->end, totals);
    for (int64_t j = 0; divisor > 1 && j < band->width; j++)
        totals[j] /= (float)divisor;
    patch_commit(cpu_active->floats, out, totals);
}

static void add_blocks(const bag_job *job, const bag_band *band, double *totals) {
    cpu_tile block;
    for (int64_t begin = band->begin; begin < band->end; begin += BAG_BLOCK) {
        sum_block(job, band, begin, smaller(begin + BAG_BLOCK, band->end), block.floats);
        for (int64_t j = 0; j < band->width; j++)
            totals[j] += block.floats[j];
    }
}

/* ---- In double precision ---- */

static void add_doubles(const bag_job *job, const bag_band *band, double *totals) {
    cpu_tile buffer;
    for (int64_t i = band->begin; i < band->end; i++) {
        if (index_at(job, i) == job->padding)
            continue;
        cpu_patch row = row_of(job, i, band);
        const double *terms = patch_values(cpu_active->doubles, &row, &buffer);
        double scale = job->scales ? ((const double *)job->scales->data)[i] : 1;
        for (int64_t j = 0; j < band->width; j++)
            totals[j] += scale * terms[j];
    }
}

static void sum_long_bag(const bag_job *job, const bag_band *band, int64_t divisor, const cpu_patch *out) {
    double totals[BAND];
    memset(totals, 0, (size_t)band->width * sizeof *totals);
    (out->dtype == TN_FLOAT64 ? add_doubles : add_blocks)(job, band, totals);
    for (int64_t j = 0; divisor > 1 && j < band->width; j++)
        totals[j] /= (double)divisor;
    cpu_active->doubles->store(out, totals);
}

/* ---- Maxima ---- */

static void find_maxima(const bag_job *job, const bag_band *band, int64_t *chosen, const cpu_patch *out) {
    const cpu_loops *loops = loops_for(out->dtype);
    cpu_tile best, buffer;
    bool is_empty = true;
    for (int64_t i = band->begin; i < band->end; i++) {
        if (index_at(job, i) == job->padding)
            continue;
        cpu_patch row = row_of(job, i, band);
        if (is_empty) {
            loops->load(&best, &row);
            for (int64_t j = 0; j < band->width; j++)
                chosen[j] = index_at(job, i);
        } else {
            row = patch_run(patch_values(loops, &row, &buffer), loops->dtype, 0, band->width);
            loops->folds[CPU_FOLD_MAX].find_in_columns(&best, chosen, &row, index_at(job, i));
        }
        is_empty = false;
    }
    if (is_empty) {
        memset(&best, 0, (size_t)(band->width * loops->size));
        memset(chosen, 0, (size_t)band->width * sizeof *chosen);
    }
    loops->store(out, &best);
}

/* ---- The kernel ---- */

static void reduce_some_bags(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const bag_job *job = data;
    int64_t columns = job->weight->shape[1];
    for (int64_t bag = begin; bag < end; bag++) {
        bag_band band = {offset_at(job, bag), offset_at(job, bag + 1), 0, 0};
        int64_t size = band.end - band.begin;
        for (int64_t i = band.begin; job->padding != TN_NONE && i < band.end; i++)
            size -= index_at(job, i) == job->padding;
        ((int64_t *)job->results[1].data)[bag] = size;
        for (; band.column < columns; band.column += BAND) {
            band.width = smaller(BAND, columns - band.column);
            int64_t first = bag * columns + band.column, divisor = job->mode == BAG_MEAN ? size : 1;
            cpu_patch out = patch_run(job->results[0].data, job->weight->dtype, first, band.width);
            if (job->mode == BAG_MAX)
                find_maxima(job, &band, (int64_t *)job->results[2].data + first, &out);
            else if (out.dtype != TN_FLOAT64 && band.end - band.begin <= BAG_BLOCK)
                sum_short_bag(job, &band, divisor, &out);
            else
                sum_long_bag(job, &band, divisor, &out);
        }
    }
}

static bool bags_fit(const tn_kernel_call *call, const bag_job *job, int64_t bags) {
    for (int64_t bag = 0; bag <= bags; bag++) {
        int64_t offset = offset_at(job, bag), least = bag > 0 ? offset_at(job, bag - 1) : 0;
        int64_t most = bag > 0 ? job->indices->numel : 0;
        if (offset < least || offset > most) {
            tn_kernel_fail(call, TN_ERROR_INDEX, "offset %lld is %lld, but must be from %lld to %lld", (long long)bag,
                           (long long)offset, (long long)least, (long long)most);
            return false;
        }
    }
    for (int64_t i = 0, rows = job->weight->shape[0], end = offset_at(job, bags); i < end; i++) {
        if (!index_fits(index_at(job, i), rows) && (index_at(job, i) != job->padding || job->padding == TN_NONE)) {
            report_bad_index(call->op, index_at(job, i), rows);
            return false;
        }
    }
    return true;
}

static tn_kernel_result reduce_bags(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    bag_job job = {args[0].array, args[1].array,   args[2].array,  args[4].array,
                   call->results, args[3].integer, args[6].integer};
    int64_t bags = call->results[1].numel;
    if (!bags_fit(call, &job, bags))
        return TN_KERNEL_FAILED;
    int64_t grain = grain_for(job.weight->shape[1] * smaller(1 + job.indices->numel / bags, CPU_GRAIN));
    cpu_run_balanced(cpu_part_count(bags, grain), bags, 8 * grain, reduce_some_bags, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_embedding_kernels[] = {
    {"embedding", embedding, NULL},
    {"_embedding_bag.reduce", reduce_bags, NULL},
    {0},
};
