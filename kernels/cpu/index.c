/* Checking indices, and reading the slices or elements that they name. */
#include <stdatomic.h>

#include "cpu/index.h"

/* ---- Checking ---- */

typedef struct index_search {
    cpu_walk walk;
    int64_t size;
    atomic_bool found;
} index_search;

/* Without a branch: an index is out of range if it, or what it leaves of the size, is negative. */
static bool run_fits(const int64_t *indices, int64_t count, int64_t size) {
    int64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= indices[i] | (size - 1 - indices[i]);
    return signs >= 0;
}

static const int64_t *first_bad_index(const index_search *search, int64_t begin, int64_t end) {
    cpu_cursor cursor;
    walk_seek(&search->walk, &cursor, begin);
    for (int64_t tile = begin; tile < end; tile++, walk_advance(&search->walk, &cursor)) {
        for (int64_t r = 0; r < cursor.patches[0].rows; r++) {
            cpu_patch row = patch_row_at(&cursor.patches[0], r);
            if (patch_is_run_of(&row, TN_INT64) && run_fits((const int64_t *)row.data, row.columns, search->size))
                continue;
            for (int64_t i = 0; i < row.columns; i++)
                if (!index_fits(index_in_row(&row, i), search->size))
                    return (const int64_t *)(row.data + i * row.column_stride);
        }
    }
    return NULL;
}

static void search_tiles(int64_t begin, int64_t end, void *data) {
    index_search *search = data;
    if (first_bad_index(search, begin, end))
        search->found = true;
}

tn_kernel_result report_bad_index(const char *op, int64_t index, int64_t size) {
    tn_error_set(TN_ERROR_INDEX, "%s: index %lld is out of range for size %lld", op, (long long)index, (long long)size);
    return TN_KERNEL_FAILED;
}

bool indices_fit(const tn_kernel_call *call, const tn_array *index, int64_t size) {
    if (index->numel == 0)
        return true;
    int64_t shape[TN_MAX_DIMS];
    tn_array distinct = *index;
    distinct.shape = shape;
    distinct.numel = 1;
    for (int d = 0; d < index->ndim; d++)
        distinct.numel *= shape[d] = index->strides[d] == 0 ? 1 : index->shape[d];
    index_search search;
    search.size = size;
    atomic_init(&search.found, false);
    walk_plan(&search.walk, (const tn_array *[]){&distinct}, 1, INDEX_TILE);
    tn_parallel_for(search.walk.tiles, grain_for(INDEX_TILE / 2), search_tiles, &search);
    const int64_t *bad = search.found ? first_bad_index(&search, 0, search.walk.tiles) : NULL;
    if (bad)
        report_bad_index(call->op, *bad, size);
    return !bad;
}

typedef struct index_check {
    int64_t *result;
    const int64_t *indices, *earlier;
    int64_t size, wrap, stride;
    atomic_bool failed;
} index_check;

static int64_t wrapped(int64_t index, int64_t wrap) {
    return index < 0 ? index + wrap : index;
}

static void check_range(int64_t begin, int64_t end, void *data) {
    index_check *check = data;
    int64_t size = check->size, wrap = check->wrap, stride = check->stride, *result = check->result;
    const int64_t *indices = check->indices, *earlier = check->earlier;
    bool failed = false;
    for (int64_t i = begin; i < end; i++) {
        int64_t index = wrapped(indices[i], wrap);
        failed |= !index_fits(index, size);
        result[i] = index * stride + (earlier ? earlier[i] : 0);
    }
    if (failed)
        check->failed = true;
}

static tn_kernel_result check_index(const tn_kernel_call *call) {
    const tn_array *index = call->args[0].array, *earlier = call->args[5].array;
    int64_t size = call->args[1].integer;
    index_check check = {.result = call->results[0].data,
                         .indices = index->data,
                         .earlier = earlier ? earlier->data : NULL,
                         .size = size,
                         .wrap = call->args[2].integer ? size : 0,
                         .stride = call->args[4].integer};
    tn_parallel_for(index->numel, CPU_GRAIN, check_range, &check);
    for (int64_t i = 0; check.failed && i < index->numel; i++)
        if (!index_fits(wrapped(check.indices[i], check.wrap), size))
            return report_bad_index(call->args[3].string, check.indices[i], size);
    return TN_KERNEL_DONE;
}

/* ---- Slices ---- */

/* The chip cannot guess where the next slices start, but follows each one once it has seen this much of it. */
#define SLICES_AHEAD 4
#define PREFETCHED_BYTES 512

typedef struct selection {
    const tn_array *self;
    void *result;
    const int64_t *indices;
    int64_t count;
    int dim;
    cpu_slices slices;
} selection;

/* The offset of the element that is `flat` in row-major order, among dimensions `first` up to `end`. */
static int64_t offset_among(const tn_array *array, int first, int end, int64_t flat) {
    int64_t offset = 0;
    for (int d = end - 1; d >= first && flat > 0; d--) {
        offset += flat % array->shape[d] * array->strides[d];
        flat /= array->shape[d];
    }
    return offset;
}

static void copy_strided_slice(const selection *job, char *to, const char *from) {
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
static ALWAYS_INLINE void copy_slices(char *to, const char *from, int64_t stride, const int64_t *indices, int64_t count,
                                      int64_t bytes) {
    for (int64_t i = 0; i < count; i++) {
        if (bytes > (int64_t)sizeof(int64_t) && i + SLICES_AHEAD < count)
            prefetch_ahead(from, smaller(bytes, PREFETCHED_BYTES), indices[i + SLICES_AHEAD] * stride);
        memcpy(to + i * bytes, from + indices[i] * stride, (size_t)bytes);
    }
}

static void select_slices(int64_t begin, int64_t end, void *data) {
    const selection *job = data;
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
        char *to = (char *)job->result + begin * bytes;
        if (!has_flat_slices) {
            for (int64_t i = 0; i < count; i++)
                copy_strided_slice(job, to + i * bytes, from + indices[i] * stride);
        } else if (bytes == 4) {
            copy_slices(to, from, stride, indices, count, 4);
        } else if (bytes == 8) {
            copy_slices(to, from, stride, indices, count, 8);
        } else {
            copy_slices(to, from, stride, indices, count, bytes);
        }
        begin += count;
    }
}

tn_kernel_result select_along(const tn_kernel_call *call, int dim, const tn_array *index) {
    const tn_array *self = call->args[0].array;
    selection job = {self, call->results[0].data, index->data, index->numel, dim, slices_around(self, dim)};
    if (!indices_fit(call, index, job.slices.size))
        return TN_KERNEL_FAILED;
    tn_parallel_for(job.slices.outer * job.count, grain_for(job.slices.inner), select_slices, &job);
    return TN_KERNEL_DONE;
}

static tn_kernel_result index_select(const tn_kernel_call *call) {
    return select_along(call, (int)call->args[1].integer, call->args[2].array);
}

/* ---- Elements ---- */

typedef struct gather_job {
    cpu_walk walk; /* over the result, the starts of the lanes, and the indices */
    int64_t size, step;
    atomic_bool failed;
} gather_job;

static ALWAYS_INLINE bool gather_elements(const gather_job *job, const cpu_patch *patches, size_t bytes,
                                          bool is_along) {
    cpu_patch to = patches[0], from = patches[1], indices = patches[2];
    int64_t size = job->size, step = is_along ? (int64_t)bytes : job->step;
    if (is_along) { /* as they are already, but as constants */
        to.column_stride = step;
        from.column_stride = 0;
        indices.column_stride = sizeof(int64_t);
    }
    for (int64_t r = 0; r < to.rows;
         r++, to.data += to.row_stride, from.data += from.row_stride, indices.data += indices.row_stride) {
        prefetch_lanes(&from, &indices, step, size);
        for (int64_t i = 0; i < to.columns; i++) {
            int64_t index = index_in_row(&indices, i);
            if (!index_fits(index, size))
                return false;
            memcpy(to.data + i * to.column_stride, from.data + i * from.column_stride + index * step, bytes);
        }
    }
    return true;
}

static bool gather_whole_rows(const gather_job *job, const cpu_patch *patches) {
    for (int64_t r = 0; r < patches[0].rows; r++) {
        cpu_patch to = patch_row_at(&patches[0], r), from = patch_row_at(&patches[1], r),
                  indices = patch_row_at(&patches[2], r);
        if (!index_fits(index_in_row(&indices, 0), job->size))
            return false;
        from.data += index_in_row(&indices, 0) * job->step;
        cpu_active->move(&to, &from);
    }
    return true;
}

static bool gather_tile(const gather_job *job, const cpu_patch *patches) {
    if (is_one_index(&patches[2]))
        return gather_whole_rows(job, patches);
    switch (element_size(patches[0].dtype)) {
    case 1:
        return gather_elements(job, patches, 1, false);
    case 2:
        return gather_elements(job, patches, 2, false);
    case 4:
        if (job->step == 4 && patches[0].column_stride == 4 && patches[1].column_stride == 0 &&
            patches[2].column_stride == sizeof(int64_t))
            return gather_elements(job, patches, 4, true);
        return gather_elements(job, patches, 4, false);
    case 8:
        return gather_elements(job, patches, 8, false);
    default:
        return gather_elements(job, patches, 16, false);
    }
}

static void gather_tiles(int64_t begin, int64_t end, void *data) {
    gather_job *job = data;
    cpu_cursor cursor;
    walk_seek(&job->walk, &cursor, begin);
    for (int64_t tile = begin; tile < end && !job->failed; tile++, walk_advance(&job->walk, &cursor))
        if (!gather_tile(job, cursor.patches))
            job->failed = true;
}

static tn_kernel_result gather(const tn_kernel_call *call) {
    const tn_array *self = call->args[0].array, *index = call->args[2].array;
    int64_t dim = call->args[1].integer, strides[TN_MAX_DIMS];
    tn_array lanes = lane_starts(self, dim, index, strides);
    gather_job job;
    job.size = lane_size(self, dim);
    job.step = lane_stride(self, dim) * element_size(self->dtype);
    atomic_init(&job.failed, false);
    walk_plan(&job.walk, (const tn_array *[]){&call->results[0], &lanes, index}, 3, INDEX_TILE);
    keep_lanes_cached(&job.walk, 1, 2);
    tn_parallel_for(job.walk.tiles, grain_for(job.walk.columns * job.walk.rows), gather_tiles, &job);
    return job.failed && !indices_fit(call, index, job.size) ? TN_KERNEL_FAILED : TN_KERNEL_DONE;
}

const cpu_kernel cpu_index_kernels[] = {
    {"_check_index", check_index, NULL},
    {"index_select", index_select, NULL},
    {"gather", gather, NULL},
    {"_nonzero", cpu_nonzero, NULL},
    {0},
};
