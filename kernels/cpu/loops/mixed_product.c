/* Products of float32 rows with the rows of an int8 matrix, which is read once, in order, and widened in registers.

   Vectors run along the depth. Four rows of the matrix are summed at a time, and each widened vector serves as many
   input rows as there are registers for. A single one has two sets of sums, to hide the latency of the additions. */
#include "cpu/loops/bytes.h"
#include "cpu/quantized/quantized.h"

#define COLUMNS 4
#define MOST_ROWS (VECTOR_REGISTERS == 32 ? 6 : 2)
/* Bytes. The chip's own prefetcher stops at each page. */
#define AHEAD 8192

typedef struct block {
    const float *rows[MOST_ROWS];
    const int8_t *columns[COLUMNS];
    float_vector totals[MOST_ROWS][COLUMNS];
} block;

static ALWAYS_INLINE void add_terms(block *b, int first, int rows, int64_t at, int64_t count) {
    float_vector weights[COLUMNS];
    UNROLLED for (int c = 0; c < COLUMNS; c++) weights[c] =
        ints_to_floats(load_some_bytes(b->columns[c] + at, true, count));
    UNROLLED for (int r = 0; r < rows; r++) {
        float_vector terms = load_some_floats(b->rows[r] + at, count);
        UNROLLED for (int c = 0; c < COLUMNS; c++) b->totals[first + r][c] += terms * weights[c];
    }
}

/* `rows` is a constant. Columns past `count` repeat the last. */
static ALWAYS_INLINE void multiply_block(const cpu_mixed_product *product, int64_t row, int rows, int64_t column,
                                         int64_t count) {
    int64_t depth = product->depth, at = 0;
    block b;
    UNROLLED for (int c = 0; c < COLUMNS; c++) b.columns[c] =
        product->weight + (column + smaller(c, count - 1)) * depth;
    UNROLLED for (int r = 0; r < rows; r++) {
        b.rows[r] = product->input + (row + r) * depth;
        UNROLLED for (int c = 0; c < COLUMNS; c++) b.totals[r][c] = (float_vector){0};
    }
    uintptr_t upcoming = (uintptr_t)b.columns[0] + (uintptr_t)larger(AHEAD, COLUMNS * depth);
    if (rows == 1) {
        UNROLLED for (int c = 0; c < COLUMNS; c++) b.totals[1][c] = (float_vector){0};
        for (; at + 2 * FLOAT_LANES <= depth; at += 2 * FLOAT_LANES) {
            UNROLLED for (int line = 0; line < 2 * FLOAT_LANES * COLUMNS; line += CACHE_LINE)
                __builtin_prefetch((const void *)(upcoming + (uintptr_t)(at * COLUMNS + line)));
            add_terms(&b, 0, 1, at, FLOAT_LANES);
            add_terms(&b, 1, 1, at + FLOAT_LANES, FLOAT_LANES);
        }
        UNROLLED for (int c = 0; c < COLUMNS; c++) b.totals[0][c] += b.totals[1][c];
    }
    for (; at + FLOAT_LANES <= depth; at += FLOAT_LANES) {
        __builtin_prefetch((const void *)(upcoming + (uintptr_t)at * COLUMNS));
        add_terms(&b, 0, rows, at, FLOAT_LANES);
    }
    if (at < depth)
        add_terms(&b, 0, rows, at, depth - at);
    float sums[MOST_ROWS][COLUMNS];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int c = 0; c < COLUMNS; c++) sums[r][c] = sum_of_lanes(b.totals[r][c]);
    }
    cpu_affine affine = affine_from(product->affine, column);
    for (int64_t c = 0; c < count; c++) {
        float factor = affine.scales ? affine.scales[c] : affine.scale, bias = affine.biases ? affine.biases[c] : 0;
        for (int r = 0; r < rows; r++)
            product->result[(row + r) * product->width + column + c] = sums[r][c] * factor + bias;
    }
}

static void multiply(const cpu_mixed_product *product, int64_t first_row, int64_t rows, int64_t first,
                     int64_t columns) {
    for (int64_t column = first; column < first + columns; column += COLUMNS) {
        int64_t count = smaller(COLUMNS, first + columns - column), row = first_row, end = first_row + rows;
        for (; row + MOST_ROWS <= end; row += MOST_ROWS)
            multiply_block(product, row, MOST_ROWS, column, count);
        for (; MOST_ROWS > 2 && row + 2 <= end; row += 2)
            multiply_block(product, row, 2, column, count);
        if (row < end)
            multiply_block(product, row, 1, column, count);
    }
}

const cpu_mixed_loops ISA(mixed_loops) = {multiply};
