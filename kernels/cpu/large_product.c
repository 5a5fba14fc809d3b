/* Large float32 products on the register tile of loops/block.c, with both operands packed.

   A block of B takes half of a 1 MB L2 cache, and each tile of A meets all of it. Blocks are deep, so that loading and
   storing C is a small part of the work. */
#include <string.h>

#include "cpu/product.h"

#define BLOCK_ROWS 1024
#define BLOCK_COLUMNS (5 * CPU_BLOCK_TILE_COLUMNS)

/* Packs the block's part of B, from row k and column `first`, as panels one after another. */
static void pack_b(const cpu_matrix *b, const cpu_block_product *block, float *packed, int64_t k, int64_t first) {
    /* A few rows at a time across all the panels, if that is the order in memory. */
    int64_t offsets[CPU_BLOCK_DEPTH], depth = block->depth, step = b->column_stride == 1 ? 4 : depth;
    const float *corner = (const float *)b->data + k * b->row_stride + first * b->column_stride;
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

/* The rows that fill up the last tile are multiplied too, so they must not hold slow, subnormal numbers. */
static void pack_a(const cpu_matrix *a, const cpu_block_product *block, float *packed, int64_t first, int64_t k) {
    int64_t size = sizeof(float), spare = round_up(block->rows, CPU_BLOCK_TILE_ROWS) - block->rows;
    cpu_active->move(&(cpu_patch){(char *)packed, block->depth, block->rows, size, CPU_BLOCK_PITCH * size, TN_FLOAT32},
                     &(cpu_patch){a->data + (first * a->row_stride + k * a->column_stride) * size, block->depth,
                                  block->rows, a->column_stride * size, a->row_stride * size, TN_FLOAT32});
    memset(packed + block->rows * CPU_BLOCK_PITCH, 0, (size_t)(spare * CPU_BLOCK_PITCH * size));
}

static int64_t packed_a_floats(int64_t rows) {
    return round_up(smaller(rows, BLOCK_ROWS), CPU_BLOCK_TILE_ROWS) * CPU_BLOCK_PITCH;
}

void large_multiply(const cpu_product *product) {
    int64_t block_rows = even_piece(product->rows, BLOCK_ROWS),
            block_depth = even_piece(product->depth, CPU_BLOCK_DEPTH);
    float *packed_a = product->buffer, *packed_b = packed_a + packed_a_floats(product->rows);
    cpu_block_product block = {.a = packed_a, .b = packed_b, .c_stride = product->c.row_stride};
    for (int64_t i = 0; i < product->rows; i += block_rows) {
        block.rows = smaller(block_rows, product->rows - i);
        for (int64_t k = 0; k < product->depth; k += block_depth) {
            block.depth = smaller(block_depth, product->depth - k);
            block.accumulate = k > 0;
            pack_a(&product->a, &block, packed_a, i, k);
            for (int64_t j = 0; j < product->columns; j += BLOCK_COLUMNS) {
                block.columns = smaller(BLOCK_COLUMNS, product->columns - j);
                block.c = (float *)product->c.data + i * block.c_stride + j;
                block.bias = product->bias ? (const float *)product->bias + j : NULL;
                pack_b(&product->b, &block, packed_b, k, j);
                cpu_active->product->multiply_block(&block);
            }
        }
    }
}

int64_t large_buffer_floats(int64_t rows) {
    return packed_a_floats(rows) + CPU_BLOCK_DEPTH * BLOCK_COLUMNS;
}
