/* Selecting slices by index, and adding to them. */
#include <string.h>

#include "cpu/walk.h"

typedef struct index_job {
    const tn_array *self;
    const tn_array *other; /* the result of a selection, or the source of an addition */
    const int64_t *indices;
    int64_t count;
    int dim;
    cpu_slices slices;
    int64_t band; /* the elements of a slice that are added at a time */
} index_job;

static bool describe(const tn_kernel_call *call, const tn_array *self, const tn_array *other, index_job *job) {
    const tn_array *index = call->args[2].array;
    int dim = (int)call->args[1].integer;
    *job = (index_job){self, other, index->data, index->numel, dim, slices_around(self, dim), 0};
    for (int64_t i = 0; i < job->count; i++) {
        if (job->indices[i] < 0 || job->indices[i] >= job->slices.size) {
            tn_kernel_fail(call, TN_ERROR_INDEX, "index %lld is out of range for dimension %d of size %lld",
                           (long long)job->indices[i], dim, (long long)job->slices.size);
            return false;
        }
    }
    return true;
}

/* The offset of the element that is `flat` in row-major order, among dimensions `first` up to `end`. */
static int64_t offset_among(const tn_array *array, int first, int end, int64_t flat) {
    int64_t offset = 0;
    for (int d = end - 1; d >= first && flat > 0; d--) {
        offset += flat % array->shape[d] * array->strides[d];
        flat /= array->shape[d];
    }
    return offset;
}

static void copy_strided_slice(const index_job *job, char *to, const char *from) {
    const tn_array *self = job->self;
    int last = self->ndim - 1;
    int64_t size = element_size(self->dtype), columns = self->shape[last];
    for (int64_t row = 0; row * columns < job->slices.inner; row++) {
        cpu_patch target = patch_run(to, self->dtype, row * columns, columns);
        cpu_patch source = patch_run(from, self->dtype, offset_among(self, job->dim + 1, last, row), columns);
        source.column_stride = self->strides[last] * size;
        cpu_active->move(&target, &source);
    }
}

/* A constant size makes the copy of a single number one instruction. */
static ALWAYS_INLINE void gather(char *to, const char *from, int64_t stride, const int64_t *indices, int64_t count,
                                 int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * bytes, from + indices[i] * stride, (size_t)bytes);
}

static void select_slices(int64_t begin, int64_t end, void *data) {
    const index_job *job = data;
    const tn_array *self = job->self;
    int64_t size = element_size(self->dtype), bytes = job->slices.inner * size;
    int64_t stride = self->ndim > 0 ? self->strides[job->dim] * size : 0;
    bool has_flat_slices = self->ndim == 0 || is_flat(&(tn_array){.shape = self->shape + job->dim + 1,
                                                                  .strides = self->strides + job->dim + 1,
                                                                  .ndim = self->ndim - job->dim - 1});
    while (begin < end) {
        int64_t first = begin % job->count, count = smaller(job->count - first, end - begin);
        const char *from = (const char *)self->data + offset_among(self, 0, job->dim, begin / job->count) * size;
        const int64_t *indices = job->indices + first;
        char *to = (char *)job->other->data + begin * bytes;
        if (!has_flat_slices) {
            for (int64_t i = 0; i < count; i++)
                copy_strided_slice(job, to + i * bytes, from + indices[i] * stride);
        } else if (bytes == 4) {
            gather(to, from, stride, indices, count, 4);
        } else if (bytes == 8) {
            gather(to, from, stride, indices, count, 8);
        } else {
            gather(to, from, stride, indices, count, bytes);
        }
        begin += count;
    }
}

static tn_kernel_result index_select(const tn_kernel_call *call) {
    index_job job;
    if (!describe(call, call->args[0].array, &call->results[0], &job))
        return TN_KERNEL_FAILED;
    tn_parallel_for(job.slices.outer * job.count, grain_for(job.slices.inner), select_slices, &job);
    return TN_KERNEL_DONE;
}

/* Threads take bands of columns, so no two touch one element, and each adds in the order of the indices. */
static void add_bands(int64_t begin, int64_t end, void *data) {
    const index_job *job = data;
    tn_dtype self_dtype = part_dtype(job->self->dtype), source_dtype = part_dtype(job->other->dtype);
    const cpu_loops *loops = loops_for(self_dtype);
    int64_t inner = job->slices.inner, bands = divide_up(inner, job->band);
    cpu_tile self_buffer, source_buffer;
    for (int64_t band = begin; band < end; band++) {
        int64_t outer = band / bands, column = band % bands * job->band, width = smaller(job->band, inner - column);
        for (int64_t i = 0; i < job->count; i++) {
            int64_t slice = outer * job->slices.size + job->indices[i];
            cpu_patch to = patch_run(job->self->data, self_dtype, slice * inner + column, width);
            cpu_patch from =
                patch_run(job->other->data, source_dtype, (outer * job->count + i) * inner + column, width);
            cpu_patch terms = patch_run(patch_values(loops, &from, &source_buffer), loops->dtype, 0, width);
            void *totals = patch_values(loops, &to, &self_buffer);
            loops->folds[CPU_FOLD_SUM].columns(totals, &terms);
            patch_commit(loops, &to, totals);
        }
    }
}

static tn_kernel_result index_add(const tn_kernel_call *call) {
    const tn_array *self = call->args[0].array, *source = call->args[3].array;
    tn_array totals = *self;
    index_job job;
    if (!describe(call, &totals, source, &job))
        return TN_KERNEL_FAILED;
    if (source->numel == 0)
        return TN_KERNEL_DONE;
    if ((self->dtype == TN_FLOAT16 || self->dtype == TN_BFLOAT16) && !cpu_widen(call, self, true, &totals))
        return TN_KERNEL_FAILED;
    if (tn_dtype_is_complex(self->dtype))
        job.slices.inner *= 2;
    int64_t share = round_up(divide_up(job.slices.inner, cpu_part_count(source->numel, CPU_GRAIN)), 64);
    job.band = smaller(share, CPU_TILE_BYTES / sizeof(int64_t));
    tn_parallel_for(job.slices.outer * divide_up(job.slices.inner, job.band), grain_for(job.band * job.count),
                    add_bands, &job);
    cpu_narrow(self, &totals);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_index_kernels[] = {
    {"index_select", index_select, NULL},
    {"_index_add_", index_add, NULL},
    {0},
};
