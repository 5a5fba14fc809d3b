/* Large float32 products on the register tile of loops/block.c.

   A few panels of B are packed, which take half of a 1 MB L2 cache, and meet A one band of rows at a time.
   Blocks are deep, so that loading and storing C is a small part of the work. The tile fetches the next band, and
   towards the end the next panels, so packing never waits for memory. */
#include "cpu/product.h"

/* So much of A stays in the L3 cache from one set of panels to the next. */
#define BLOCK_ROWS 2048
#define BLOCK_PANELS 5
#define BAND_ROWS 64
/* Multiplying this many rows gives the tile the time to fetch the next panels. */
#define FETCHING_ROWS 128
#define PACKED_B_FLOATS (CPU_BLOCK_DEPTH * BLOCK_PANELS * CPU_BLOCK_TILE_COLUMNS)

enum { ROWS, COLUMNS, DEPTH, SIDES };

/* One packing of B, and the rows that it serves. */
typedef struct stage {
    int64_t first[SIDES], size[SIDES];
} stage;

static float *element_at(const cpu_matrix *matrix, int64_t row, int64_t column) {
    return (float *)matrix->data + row * matrix->row_stride + column * matrix->column_stride;
}

static cpu_forecast forecast_of(const cpu_matrix *matrix, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    bool in_rows = matrix->column_stride == 1;
    int64_t size = sizeof(float), row_bytes = (in_rows ? columns : rows) * size;
    uintptr_t start =
        (uintptr_t)matrix->data + (uintptr_t)((row * matrix->row_stride + column * matrix->column_stride) * size);
    return (cpu_forecast){.next = start & -(uintptr_t)CACHE_LINE,
                          .row_end = start + (uintptr_t)row_bytes,
                          .row_bytes = row_bytes,
                          .stride = (in_rows ? matrix->row_stride : matrix->column_stride) * size,
                          .rows = row_bytes == 0 ? 0
                                  : in_rows      ? rows
                                                 : columns};
}

/* Packs the block's part of B, from row k and column `first`, as panels one after another. */
static void pack_b(const cpu_matrix *b, const cpu_block_product *block, float *packed, int64_t k, int64_t first) {
    /* A few rows at a time across all the panels, if that is the order in memory. */
    int64_t offsets[CPU_BLOCK_DEPTH], depth = block->depth, step = b->column_stride == 1 ? 4 : depth;
    const float *corner = element_at(b, k, first);
    fill_steps(offsets, depth, b->row_stride);
    for (int64_t row = 0; row < depth; row += step) {
        for (int64_t ahead = step; ahead < 2 * step && b->column_stride == 1; ahead++)
            prefetch_ahead(corner, block->columns * 4, (row + ahead) * b->row_stride * 4);
        for (int64_t j = 0; j < block->columns; j += CPU_BLOCK_TILE_COLUMNS) {
            int64_t width = smaller(CPU_BLOCK_TILE_COLUMNS, block->columns - j);
            cpu_active->product->pack_panel(packed + j * depth + row * panel_width(width),
                                            corner + j * b->column_stride, offsets + row, smaller(step, depth - row),
                                            width, b->column_stride, b->row_stride == 1);
        }
    }
}

static void multiply_stage(const cpu_product *product, const stage *now, const stage *next) {
    const int64_t *first = now->first, end = first[ROWS] + now->size[ROWS];
    cpu_forecast next_a,
        next_b =
            forecast_of(&product->b, next->first[DEPTH], next->first[COLUMNS], next->size[DEPTH], next->size[COLUMNS]),
        nothing = {0};
    cpu_block_product block = {
        .band = product->buffer + PACKED_B_FLOATS,
        .a_row_stride = product->a.row_stride,
        .a_depth_stride = product->a.column_stride,
        .b = product->buffer,
        .bias = product->bias ? (const float *)product->bias + first[COLUMNS] : NULL,
        .columns = now->size[COLUMNS],
        .depth = now->size[DEPTH],
        .c_stride = product->c.row_stride,
        .accumulate = first[DEPTH] > 0,
        .next_a = &next_a,
    };
    pack_b(&product->b, &block, product->buffer, first[DEPTH], first[COLUMNS]);
    for (int64_t row = first[ROWS]; row < end; row += BAND_ROWS) {
        int64_t after = end - row - BAND_ROWS;
        const stage *coming = after > 0 ? now : next;
        next_a = forecast_of(&product->a, after > 0 ? row + BAND_ROWS : next->first[ROWS], coming->first[DEPTH],
                             smaller(BAND_ROWS, after > 0 ? after : next->size[ROWS]), coming->size[DEPTH]);
        block.next_b = after < FETCHING_ROWS ? &next_b : &nothing;
        block.rows = smaller(BAND_ROWS, end - row);
        block.c = element_at(&product->c, row, first[COLUMNS]);
        block.a = element_at(&product->a, row, first[DEPTH]);
        product->loops->multiply_block(&block);
    }
}

void large_multiply(const cpu_product *product) {
    /* A transposed A is packed again for each set of panels, so those are then wider and shallower. */
    int64_t depth = even_piece(product->depth, product->a.column_stride == 1 ? CPU_BLOCK_DEPTH : CPU_BLOCK_DEPTH / 2);
    int64_t panels =
        even_piece(divide_up(product->columns, CPU_BLOCK_TILE_COLUMNS), BLOCK_PANELS * CPU_BLOCK_DEPTH / depth);
    const int64_t whole[SIDES] = {product->rows, product->columns, product->depth};
    const int64_t steps[SIDES] = {round_up(even_piece(product->rows, BLOCK_ROWS), CPU_BLOCK_TILE_ROWS),
                                  panels * CPU_BLOCK_TILE_COLUMNS, depth};
    stage next = {.size = {smaller(whole[ROWS], steps[ROWS]), smaller(whole[COLUMNS], steps[COLUMNS]), steps[DEPTH]}};
    for (bool is_last = false; !is_last;) {
        stage now = next;
        is_last = true;
        for (int side = DEPTH; side >= ROWS && is_last; side--) {
            is_last = next.first[side] + steps[side] >= whole[side];
            next.first[side] = is_last ? 0 : next.first[side] + steps[side];
            next.size[side] = smaller(steps[side], whole[side] - next.first[side]);
        }
        if (is_last) { /* this thread's next product is likely to lie beside this one */
            next.first[COLUMNS] = product->columns;
            next.size[COLUMNS] = smaller(next.size[COLUMNS], product->columns_beyond);
        }
        multiply_stage(product, &now, &next);
    }
}

int64_t large_buffer_floats(void) {
    return PACKED_B_FLOATS + BAND_ROWS * CPU_BLOCK_DEPTH;
}
