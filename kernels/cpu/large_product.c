/* Large float32 products on the register tile of loops/block.c, with both operands packed.

   The threads pack a block of A together. Each then claims a few panels of B, which take half of a 1 MB L2 cache, and
   meets them with every tile of A. Blocks are deep, so that loading and storing C is a small part of the work. */
#include <string.h>

#include "cpu/product.h"

#define BLOCK_ROWS 2048
#define BLOCK_PANELS 5
#define PACKED_B_FLOATS (CPU_BLOCK_DEPTH * BLOCK_PANELS * CPU_BLOCK_TILE_COLUMNS)
#define CLAIMED_ROWS 128

/* The block of A that starts at (row, k), and all the columns of B that go with it. */
typedef struct stage {
    const cpu_product *product;
    float *packed_a;
    int64_t row, rows, k, depth;
} stage;

static void pack_a(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const stage *at = data;
    const cpu_matrix *a = &at->product->a;
    int64_t size = sizeof(float);
    char *from = a->data + ((at->row + begin) * a->row_stride + at->k * a->column_stride) * size;
    char *to = (char *)(at->packed_a + begin * CPU_BLOCK_PITCH);
    cpu_active->move(
        &(cpu_patch){to, at->depth, end - begin, size, CPU_BLOCK_PITCH * size, TN_FLOAT32},
        &(cpu_patch){from, at->depth, end - begin, a->column_stride * size, a->row_stride * size, TN_FLOAT32});
}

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

static void multiply_panels(int64_t part, int64_t begin, int64_t end, void *data) {
    const stage *at = data;
    const cpu_product *product = at->product;
    float *packed_b = product->buffer + part * PACKED_B_FLOATS;
    int64_t first = begin * CPU_BLOCK_TILE_COLUMNS;
    cpu_block_product block = {
        .a = at->packed_a,
        .b = packed_b,
        .bias = product->bias ? (const float *)product->bias + first : NULL,
        .c = (float *)product->c.data + at->row * product->c.row_stride + first,
        .rows = at->rows,
        .columns = smaller(end * CPU_BLOCK_TILE_COLUMNS, product->columns) - first,
        .depth = at->depth,
        .c_stride = product->c.row_stride,
        .accumulate = at->k > 0,
    };
    pack_b(&product->b, &block, packed_b, at->k, first);
    product->loops->multiply_block(&block);
}

void large_multiply(const cpu_product *product) {
    int64_t block_rows = even_piece(product->rows, BLOCK_ROWS),
            block_depth = even_piece(product->depth, CPU_BLOCK_DEPTH);
    int64_t panels = divide_up(product->columns, CPU_BLOCK_TILE_COLUMNS);
    stage at = {.product = product, .packed_a = product->buffer + product->parts * PACKED_B_FLOATS};
    for (at.row = 0; at.row < product->rows; at.row += block_rows) {
        at.rows = smaller(block_rows, product->rows - at.row);
        /* The rows that fill up the last tile are multiplied too, so they must not hold slow, subnormal numbers. */
        int64_t spare = round_up(at.rows, CPU_BLOCK_TILE_ROWS) - at.rows;
        memset(at.packed_a + at.rows * CPU_BLOCK_PITCH, 0, (size_t)spare * CPU_BLOCK_PITCH * sizeof(float));
        for (at.k = 0; at.k < product->depth; at.k += block_depth) {
            at.depth = smaller(block_depth, product->depth - at.k);
            cpu_run_balanced(product->parts, at.rows, CLAIMED_ROWS, pack_a, &at);
            cpu_run_balanced(product->parts, panels, BLOCK_PANELS, multiply_panels, &at);
        }
    }
}

int64_t large_buffer_floats(const cpu_product *product) {
    return product->parts * PACKED_B_FLOATS +
           round_up(smaller(product->rows, BLOCK_ROWS), CPU_BLOCK_TILE_ROWS) * CPU_BLOCK_PITCH;
}

bool large_can_share(const cpu_product *product, int64_t parts) {
    return product->columns >= 2 * parts * BLOCK_PANELS * CPU_BLOCK_TILE_COLUMNS;
}
