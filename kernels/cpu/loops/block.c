/* The register tile behind large float32 products, for chips with 32 vector registers.

   A tile is 8 rows by 3 vectors of sums. Its rows of A stay in the L1 cache while B streams from the L2, and this shape
   reads a quarter less of B for each multiplication than that of panel.c. Every offset is a constant, so the inner loop
   is little but its multiplications. That counts most when another hardware thread shares the core. */
#include "cpu/loops/tile.h"

#define TILE_VECTORS (CPU_BLOCK_TILE_COLUMNS / FLOAT_LANES)
#define STEPS_AHEAD 8 /* of B, to cover the L2 cache's latency */
#define STEPS_AT_ONCE 4

/* Makes each tile's part of a transposed A one stream: [tile, depth, row]. */
static void pack_band(const cpu_block_product *block) {
    int64_t rows = block->rows, depth = block->depth, whole = rows & -CPU_BLOCK_TILE_ROWS;
    for (int64_t k = 0; k < depth; k++) {
        const float *from = block->a + k * block->a_depth_stride;
        float *to = block->band + k * CPU_BLOCK_TILE_ROWS;
        for (int64_t row = 0; row < whole; row += CPU_BLOCK_TILE_ROWS)
            memcpy(to + row * depth, from + row, CPU_BLOCK_TILE_ROWS * sizeof *to);
        if (whole < rows)
            store_some_floats(to + whole * depth, load_some_floats(from + whole, rows - whole), CPU_BLOCK_TILE_ROWS);
    }
}

static ALWAYS_INLINE void add_terms(float_vector sums[][TILE_VECTORS], const float *const *a, int64_t at,
                                    const float *b, int64_t vectors) {
    float_vector terms[TILE_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        terms[v] = load_floats(b + v * FLOAT_LANES);
        __builtin_prefetch((const void *)((uintptr_t)b + (STEPS_AHEAD * vectors + v) * VECTOR_BYTES));
    }
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = add_multiples(sums[i][v], a[i][at], terms[v]);
        }
    }
}

static ALWAYS_INLINE void fetch_line(cpu_forecast *forecast) {
    if (forecast->rows <= 0)
        return;
    __builtin_prefetch((const void *)forecast->next, 0, 2);
    forecast->next += CACHE_LINE;
    if (forecast->next >= forecast->row_end) {
        forecast->row_end += (uintptr_t)forecast->stride;
        forecast->next = (forecast->row_end - (uintptr_t)forecast->row_bytes) & -(uintptr_t)CACHE_LINE;
        forecast->rows--;
    }
}

/* `vectors` and `packed` are constants. The last row of A stands in for those past it. */
static ALWAYS_INLINE void multiply_tile(const cpu_block_product *block, int64_t row, int64_t column, int64_t vectors,
                                        bool packed) {
    const float *a[CPU_BLOCK_TILE_ROWS], *b = block->b + column * block->depth;
    float *c = block->c + row * block->c_stride + column;
    int64_t rows = block->rows - row, columns = block->columns - column, step = packed ? CPU_BLOCK_TILE_ROWS : 1;
    float_vector sums[CPU_BLOCK_TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        a[i] = packed ? block->band + row * block->depth + i
                      : block->a + (row + smaller(i, rows - 1)) * block->a_row_stride;
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = (float_vector){0};
            __builtin_prefetch((const void *)((uintptr_t)c + (uintptr_t)(i * block->c_stride * 4 + v * VECTOR_BYTES)),
                               0, 2);
        }
    }
    int64_t at = 0;
    for (int64_t end = (block->depth & -STEPS_AT_ONCE) * step; at < end;) {
        fetch_line(block->next_a);
        fetch_line(block->next_b);
        UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++, at += step, b += vectors * FLOAT_LANES)
            add_terms(sums, a, at, b, vectors);
    }
    for (; at < block->depth * step; at += step, b += vectors * FLOAT_LANES)
        add_terms(sums, a, at, b, vectors);
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        if (i < rows)
            finish_row(c + i * block->c_stride,
                       block->accumulate ? c + i * block->c_stride
                       : block->bias     ? block->bias + column
                                         : NULL,
                       sums[i], vectors, columns);
    }
}

static ALWAYS_INLINE void multiply_tiles(const cpu_block_product *shared, bool packed) {
    cpu_block_product block = *shared; /* a copy that stores to C cannot alias */
    cpu_forecast next_a = *block.next_a, next_b = *block.next_b;
    block.next_a = &next_a;
    block.next_b = &next_b;
    for (int64_t row = 0; row < block.rows; row += CPU_BLOCK_TILE_ROWS) {
        for (int64_t column = 0; column < block.columns; column += CPU_BLOCK_TILE_COLUMNS) {
            int64_t vectors = divide_up(block.columns - column, FLOAT_LANES);
            if (vectors == 1)
                multiply_tile(&block, row, column, 1, packed);
            else if (vectors == 2)
                multiply_tile(&block, row, column, 2, packed);
            else
                multiply_tile(&block, row, column, TILE_VECTORS, packed);
        }
    }
    *shared->next_a = next_a;
    *shared->next_b = next_b;
}

void ISA(cpu_multiply_block)(const cpu_block_product *block) {
    if (block->a_depth_stride == 1) {
        multiply_tiles(block, false);
        return;
    }
    pack_band(block);
    multiply_tiles(block, true);
}
