/* The register tile behind large float32 products, for chips with 32 vector registers.

   A tile is 8 rows by 3 vectors of sums. Its rows of A stay in the L1 cache while B streams from the L2, and this shape
   reads a quarter less of B for each multiplication than that of panel.c. Every offset is a constant, so the inner loop
   is little but its multiplications. That counts most when another hardware thread shares the core. */
#include "cpu/loops/tile.h"

#define TILE_VECTORS (CPU_BLOCK_TILE_COLUMNS / FLOAT_LANES)
#define STEPS_AHEAD 8 /* of B, to cover the L2 cache's latency */
#define STEPS_AT_ONCE 4

static ALWAYS_INLINE void add_terms(float_vector sums[][TILE_VECTORS], const float *a, const float *b,
                                    int64_t vectors) {
    float_vector terms[TILE_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        terms[v] = load_floats(b + v * FLOAT_LANES);
        __builtin_prefetch((const void *)((uintptr_t)b + (STEPS_AHEAD * vectors + v) * VECTOR_BYTES));
    }
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = add_multiples(sums[i][v], a[i * CPU_BLOCK_PITCH], terms[v]);
        }
    }
}

/* The tiles of one row share the job of fetching the next rows of A, a line at a time. */
static ALWAYS_INLINE void multiply_tile(const cpu_block_product *block, int64_t row, int64_t column, int64_t vectors) {
    const float *a = block->a + row * CPU_BLOCK_PITCH, *b = block->b + column * block->depth;
    float *c = block->c + row * block->c_stride + column;
    int64_t rows = block->rows - row, columns = block->columns - column, left = block->depth;
    uintptr_t next = (uintptr_t)a +
                     (CPU_BLOCK_TILE_ROWS + column / CPU_BLOCK_TILE_COLUMNS % 2 * STEPS_AT_ONCE) * CPU_BLOCK_PITCH * 4;
    float_vector sums[CPU_BLOCK_TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) sums[i][v] = (float_vector){0};
        prefetch_ahead(c, vectors * VECTOR_BYTES, i * block->c_stride * 4);
    }
    for (; left >= STEPS_AT_ONCE; left -= STEPS_AT_ONCE, next += CACHE_LINE) {
        __builtin_prefetch((const void *)next, 0, 2);
        UNROLLED for (int step = 0; step < STEPS_AT_ONCE; step++, a++, b += vectors * FLOAT_LANES)
            add_terms(sums, a, b, vectors);
    }
    for (; left > 0; left--, a++, b += vectors * FLOAT_LANES)
        add_terms(sums, a, b, vectors);
    UNROLLED for (int64_t i = 0; i < CPU_BLOCK_TILE_ROWS; i++) {
        if (i < rows)
            finish_row(c + i * block->c_stride,
                       block->accumulate ? c + i * block->c_stride
                       : block->bias     ? block->bias + column
                                         : NULL,
                       sums[i], vectors, columns);
    }
}

void ISA(cpu_multiply_block)(const cpu_block_product *shared) {
    cpu_block_product block = *shared; /* a copy that stores to C cannot alias */
    for (int64_t row = 0; row < block.rows; row += CPU_BLOCK_TILE_ROWS) {
        for (int64_t column = 0; column < block.columns; column += CPU_BLOCK_TILE_COLUMNS) {
            int64_t vectors = divide_up(block.columns - column, FLOAT_LANES);
            if (vectors == 1)
                multiply_tile(&block, row, column, 1);
            else if (vectors == 2)
                multiply_tile(&block, row, column, 2);
            else
                multiply_tile(&block, row, column, TILE_VECTORS);
        }
    }
}
