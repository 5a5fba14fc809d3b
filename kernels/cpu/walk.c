/* The tiles of a loop over several arrays. */
#include "cpu/walk.h"

/* The side of a transposed tile, on which each array uses whole cache lines. */
#define TRANSPOSE_COLUMNS 32
/* Up to this many elements, finding a tile would take longer than working on it. */
#define TINY_TILE 64

/* A dimension along which an input has smaller steps than along the innermost, or 0. */
static int crossing_dimension(const tn_loop *loop) {
    for (int i = 1; i < loop->operand_count; i++) {
        int best = 0;
        for (int d = 1; d < loop->ndim; d++) {
            if (loop->strides[d][i] != 0 && loop->strides[d][i] < loop->strides[best][i])
                best = d;
        }
        if (best != 0)
            return best;
    }
    return 0;
}

static void swap(int64_t *a, int64_t *b) {
    int64_t first = *a;
    *a = *b;
    *b = first;
}

static void make_rows_of(tn_loop *loop, int dimension) {
    swap(&loop->shape[1], &loop->shape[dimension]);
    for (int i = 0; i < loop->operand_count; i++)
        swap(&loop->strides[1][i], &loop->strides[dimension][i]);
}

/* A long dimension that should give a tile its rows, since the first two are tiny; or 0. */
static int long_dimension(const tn_loop *loop, int crossing) {
    int short_one = crossing > 0 ? crossing : 1;
    for (int d = 1; d < loop->ndim && loop->shape[0] * loop->shape[short_one] <= TINY_TILE; d++) {
        if (loop->shape[d] >= 4 * loop->shape[short_one])
            return d;
    }
    return 0;
}

static void cut_tiles(cpu_walk *walk, int64_t widest, int64_t capacity) {
    const tn_loop *loop = &walk->loop;
    walk->columns = smaller(loop->shape[0], widest);
    walk->rows = smaller(loop->shape[1], capacity / walk->columns);
    walk->tiles = divide_up(loop->shape[0], walk->columns) * divide_up(loop->shape[1], walk->rows);
    for (int d = 2; d < loop->ndim; d++)
        walk->tiles *= loop->shape[d];
}

static bool should_stream(const cpu_walk *walk) {
    const tn_loop *loop = &walk->loop;
    int64_t size = element_size(walk->dtypes[0]);
    bool streams = loop->numel >= CPU_STREAM_BYTES / size && loop->strides[0][0] == size;
    for (int i = 1; i < loop->operand_count; i++)
        streams = streams && loop->data[i] != loop->data[0];
    return streams;
}

void walk_plan(cpu_walk *walk, const tn_array *const *operands, int count, int64_t capacity) {
    tn_loop *loop = &walk->loop;
    tn_loop_plan(loop, operands, count);
    for (int i = 0; i < count; i++)
        walk->dtypes[i] = operands[i]->dtype;
    int crossing = crossing_dimension(loop), longer = long_dimension(loop, crossing);
    if (loop->ndim == 1) {
        loop->ndim = 2;
        loop->shape[1] = 1;
        for (int i = 0; i < count; i++)
            loop->strides[1][i] = 0;
    } else if (longer > 0 || crossing > 1) {
        make_rows_of(loop, longer > 0 ? longer : crossing);
    }
    walk->transposes = crossing != 0 && longer == 0;
    walk->streams = longer == 0 && should_stream(walk);
    /* Transposed tiles follow one another down the rows, so that the input is read in order. Rows that were brought in
       from further out keep their turn, so that the tiles between them share their cache lines. */
    walk->turn_of_rows = walk->transposes ? 0 : longer > 0 ? longer : 1;
    cut_tiles(walk, walk->transposes ? larger(TRANSPOSE_COLUMNS, capacity / loop->shape[1] & -16) : capacity, capacity);
}

void walk_in_bands(cpu_walk *walk, int64_t columns, int64_t capacity) {
    if (walk->columns > columns) {
        walk->turn_of_rows = 0;
        cut_tiles(walk, columns, capacity);
    }
}

static int64_t step_along(const cpu_walk *walk, int dimension) {
    if (dimension > 1)
        return 1;
    return dimension == 0 ? walk->columns : walk->rows;
}

static void find_patches(const cpu_walk *walk, cpu_cursor *cursor) {
    const tn_loop *loop = &walk->loop;
    int64_t columns = smaller(walk->columns, loop->shape[0] - cursor->at[0]);
    int64_t rows = smaller(walk->rows, loop->shape[1] - cursor->at[1]);
    for (int i = 0; i < loop->operand_count; i++) {
        char *data = loop->data[i] + cursor->at[0] * loop->strides[0][i] + cursor->at[1] * loop->strides[1][i];
        for (int d = 2; d < loop->ndim; d++)
            data += cursor->at[d] * loop->strides[d][i];
        cursor->patches[i] =
            (cpu_patch){data, columns, rows, loop->strides[0][i], loop->strides[1][i], walk->dtypes[i]};
    }
}

static int nth_dimension(const cpu_walk *walk, int n) {
    return n == walk->turn_of_rows ? 1 : n == 1 ? walk->turn_of_rows : n;
}

void walk_seek(const cpu_walk *walk, cpu_cursor *cursor, int64_t tile) {
    *cursor = (cpu_cursor){0};
    for (int n = 0; tile > 0; n++) {
        int d = nth_dimension(walk, n);
        int64_t step = step_along(walk, d), steps = divide_up(walk->loop.shape[d], step);
        cursor->at[d] = tile % steps * step;
        tile /= steps;
    }
    find_patches(walk, cursor);
}

void walk_advance(const cpu_walk *walk, cpu_cursor *cursor) {
    for (int n = 0; n < walk->loop.ndim; n++) {
        int d = nth_dimension(walk, n);
        cursor->at[d] += step_along(walk, d);
        if (cursor->at[d] < walk->loop.shape[d])
            break;
        cursor->at[d] = 0;
    }
    find_patches(walk, cursor);
}
