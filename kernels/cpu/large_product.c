/* Large float32 products on the register tile, with both operands packed.

   A block of B takes half of the L2 cache, and each tile of A meets all of it. Blocks are deep, so that loading and
   storing C is a small part of the work. */
#include "cpu/product.h"

#define BLOCK_ROWS 1024
#define BLOCK_DEPTH 512
/* The rows of A lie an odd number of lines apart, and so in different sets of the cache. */
#define PITCH (BLOCK_DEPTH + 16)

/* Packs `columns` columns of B from row k, as panels one after another. */
static void pack_block(const cpu_product *product, float *packed, int64_t k, int64_t depth, int64_t first,
                       int64_t columns) {
    const cpu_product_loops *loops = cpu_active->product;
    const cpu_matrix *b = &product->b;
    /* A few rows at a time across all the panels, if that is the order in memory. */
    int64_t offsets[BLOCK_DEPTH], step = b->column_stride == 1 ? 8 : depth;
    fill_steps(offsets, depth, b->row_stride);
    for (int64_t row = 0; row < depth; row += step) {
        for (int64_t j = 0; j < columns; j += loops->panel_columns) {
            int64_t width = smaller(loops->panel_columns, columns - j);
            const float *from = (const float *)b->data + k * b->row_stride + (first + j) * b->column_stride;
            loops->pack_panel(packed + j * depth + row * panel_width(width), from, offsets + row,
                              smaller(step, depth - row), width, b->column_stride, b->row_stride == 1);
        }
    }
}

/* `block` has packed operands of any number of rows and columns. One tile's rows of A meet every panel in turn. */
static void multiply_block(const cpu_panel_product *block, int64_t c_stride) {
    const cpu_product_loops *loops = cpu_active->product;
    cpu_panel_product tile = *block;
    int64_t panels = divide_up(block->columns, loops->panel_columns);
    for (int64_t i = 0; i < block->rows; i += CPU_PANEL_ROWS) {
        tile.a = block->a + i * PITCH;
        tile.rows = smaller(CPU_PANEL_ROWS, block->rows - i);
        for (int64_t j = 0; j < block->columns; j += loops->panel_columns) {
            tile.columns = smaller(loops->panel_columns, block->columns - j);
            tile.panel = block->panel + j * block->depth;
            tile.panel_stride = panel_width(tile.columns);
            tile.c = block->c + i * c_stride + j;
            tile.bias = block->bias ? block->bias + j : NULL;
            /* The panels share the job of fetching the next tile of A. */
            for (int64_t row = j / loops->panel_columns; row < CPU_PANEL_ROWS; row += panels)
                prefetch_ahead(tile.a, block->depth * 4, (CPU_PANEL_ROWS + row) * PITCH * 4);
            loops->multiply_panel(&tile);
        }
    }
}

void large_multiply(const cpu_product *product) {
    const cpu_matrix *a = &product->a, *c = &product->c;
    int64_t size = sizeof(float), block_columns = cpu_active->product->block_columns;
    int64_t block_rows = even_piece(product->rows, BLOCK_ROWS), block_depth = even_piece(product->depth, BLOCK_DEPTH);
    int64_t a_rows[CPU_PANEL_ROWS], c_rows[CPU_PANEL_ROWS], a_depth[BLOCK_DEPTH];
    fill_steps(a_rows, CPU_PANEL_ROWS, PITCH);
    fill_steps(c_rows, CPU_PANEL_ROWS, c->row_stride);
    fill_steps(a_depth, block_depth, 1);
    float *packed_a = product->buffer, *packed_b = packed_a + block_rows * PITCH;
    cpu_panel_product block = {
        .a = packed_a, .a_rows = a_rows, .a_depth = a_depth, .panel = packed_b, .c_rows = c_rows};
    for (int64_t i = 0; i < product->rows; i += block_rows) {
        block.rows = smaller(block_rows, product->rows - i);
        for (int64_t k = 0; k < product->depth; k += block_depth) {
            block.depth = smaller(block_depth, product->depth - k);
            block.accumulate = k > 0;
            cpu_active->move(&(cpu_patch){(char *)packed_a, block.depth, block.rows, size, PITCH * size, TN_FLOAT32},
                             &(cpu_patch){a->data + (i * a->row_stride + k * a->column_stride) * size, block.depth,
                                          block.rows, a->column_stride * size, a->row_stride * size, TN_FLOAT32});
            for (int64_t j = 0; j < product->columns; j += block_columns) {
                block.columns = smaller(block_columns, product->columns - j);
                block.c = (float *)c->data + i * c->row_stride + j;
                block.bias = product->bias ? (const float *)product->bias + j : NULL;
                pack_block(product, packed_b, k, block.depth, j, block.columns);
                multiply_block(&block, c->row_stride);
            }
        }
    }
}

int64_t large_buffer_floats(int64_t rows) {
    return smaller(rows, BLOCK_ROWS) * PITCH + BLOCK_DEPTH * cpu_active->product->block_columns;
}
