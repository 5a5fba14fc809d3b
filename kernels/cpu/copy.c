/* Copies, casts and fills. */
#include <string.h>

#include "cpu/walk.h"

/* A type that holds the source exactly, or else the one that the target would be rounded to anyway. */
static const cpu_loops *loops_between(tn_dtype to, tn_dtype from) {
    const cpu_loops *target = loops_for(to);
    bool target_serves = target->dtype == to && to != TN_INT64;
    return target_serves ? target : loops_for(from);
}

static void convert_patch(const cpu_patch *to, const cpu_patch *from) {
    cpu_tile buffer;
    const cpu_loops *loops = loops_between(to->dtype, from->dtype);
    if (patch_is_run_of(to, loops->dtype))
        loops->load(to->data, from);
    else
        loops->store(to, patch_values(loops, from, &buffer));
}

static void copy_patch(const cpu_patch *to, const cpu_patch *from) {
    if (to->dtype == from->dtype)
        cpu_active->move(to, from);
    else
        convert_patch(to, from);
}

/* Writes a tile past the cache. A transposed source is too many streams for the chip to prefetch by itself. */
static void stream_patch(const cpu_walk *walk, const cpu_patch *to, const cpu_patch *from) {
    cpu_tile staged;
    int64_t row_bytes = to->columns * to->column_stride;
    if (patch_is_run_of(to, to->dtype) && patch_is_run_of(from, to->dtype)) {
        cpu_active->stream(to->data, from->data, to->rows * row_bytes);
        return;
    }
    copy_patch(&(cpu_patch){staged.bytes, to->columns, to->rows, to->column_stride, row_bytes, to->dtype}, from);
    if (walk->transposes) {
        int64_t height = from->rows * from->row_stride;
        for (int64_t j = 0; j < from->columns && from->row_stride <= CACHE_LINE; j++)
            prefetch_ahead(from->data + j * from->column_stride, height, 2 * height);
    }
    int64_t rows = to->row_stride == row_bytes ? 1 : to->rows;
    for (int64_t r = 0; r < rows; r++)
        cpu_active->stream(to->data + r * to->row_stride, staged.bytes + r * row_bytes,
                           rows == 1 ? to->rows * row_bytes : row_bytes);
}

static void copy_tiles(int64_t begin, int64_t end, void *data) {
    const cpu_walk *walk = data;
    cpu_cursor cursor;
    walk_seek(walk, &cursor, begin);
    for (int64_t tile = begin; tile < end; tile++, walk_advance(walk, &cursor)) {
        if (walk->streams)
            stream_patch(walk, &cursor.patches[0], &cursor.patches[1]);
        else
            copy_patch(&cursor.patches[0], &cursor.patches[1]);
    }
    if (walk->streams)
        cpu_active->fence();
}

void cpu_copy(const tn_array *to, const tn_array *from) {
    if (to->numel == 0)
        return;
    int64_t size = element_size(to->dtype);
    if (to->dtype == from->dtype && to->numel == from->numel && to->numel <= CPU_GRAIN && is_flat(to) &&
        is_flat(from)) {
        memmove(to->data, from->data, (size_t)(to->numel * size));
        return;
    }
    if (to->dtype != from->dtype)
        size = larger(size, loops_between(to->dtype, from->dtype)->size);
    cpu_walk walk;
    walk_plan(&walk, (const tn_array *[]){to, from}, 2, CPU_TILE_BYTES / size);
    tn_parallel_for(walk.tiles, grain_for(walk.columns * walk.rows), copy_tiles, &walk);
}

bool cpu_widen(const tn_kernel_call *call, const tn_array *array, bool read, tn_array *wide) {
    const cpu_loops *loops = loops_for(array->dtype);
    *wide = *array;
    wide->dtype = loops->dtype;
    if (array->dtype == loops->dtype || array->numel == 0)
        return true;
    wide->data = tn_kernel_scratch(call, (size_t)(array->numel * loops->size));
    if (wide->data && read)
        cpu_copy(wide, array);
    return wide->data != NULL;
}

void cpu_narrow(const tn_array *array, const tn_array *wide) {
    if (wide->data != array->data)
        cpu_copy(array, wide);
}

static tn_kernel_result copy(const tn_kernel_call *call) {
    const tn_array *to = &call->results[0], *from = call->args[1].array;
    /* A fill converts its number once. */
    tn_complex128 element = {0};
    tn_array converted = {.data = &element, .numel = 1, .dtype = to->dtype};
    if (from->numel == 1 && from->dtype != to->dtype) {
        cpu_patch target = patch_run(&element, to->dtype, 0, 1), source = patch_run(from->data, from->dtype, 0, 1);
        convert_patch(&target, &source);
        from = &converted;
    }
    cpu_copy(to, from);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_copy_kernels[] = {{"copy", copy, NULL}, {0}};
