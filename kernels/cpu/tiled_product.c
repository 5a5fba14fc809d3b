/* Float32 products on the register tile of loops/panel.c. */
#include "cpu/product.h"

/* Each panel of B is packed once for this many rows. Their part of A stays in the L2 cache. */
#define BLOCK_ROWS 384
/* Where B is read in place, this many of its rows are streams that the prefetcher can follow. */
#define IN_PLACE_DEPTH 16

static void fill_offsets(int64_t *offsets, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        offsets[i] = i * stride;
}

/* A few rows times a matrix that lies along the depth, or the reverse. */
static void multiply_by_dots(const cpu_product *product) {
    const float *a = (const float *)product->a.data, *b = (const float *)product->b.data;
    float *c = (float *)product->c.data;
    int64_t a_stride = product->a.row_stride, b_stride = product->b.column_stride, c_stride = product->c.row_stride;
    int64_t rows = product->rows, columns = product->columns, depth = product->depth;
    if (rows <= smaller(columns, CPU_DOT_ROWS))
        cpu_active->product->multiply_dots(
            &(cpu_dot_product){a, b, c, rows, columns, depth, a_stride, b_stride, c_stride, 1});
    else
        cpu_active->product->multiply_dots(
            &(cpu_dot_product){b, a, c, columns, rows, depth, b_stride, a_stride, 1, c_stride});
    for (int64_t i = 0; i < rows && product->bias; i++)
        for (int64_t j = 0; j < columns; j++)
            c[i * c_stride + j] += ((const float *)product->bias)[j];
}

static void multiply_by_panels(const cpu_product *product) {
    const cpu_product_loops *loops = cpu_active->product;
    const cpu_matrix *a = &product->a, *b = &product->b;
    _Alignas(64) float panel[CPU_PANEL_FLOATS];
    int64_t a_rows[BLOCK_ROWS], c_rows[BLOCK_ROWS], a_depth[CPU_PANEL_DEPTH], b_depth[CPU_PANEL_DEPTH];
    bool in_place = product->rows <= CPU_PANEL_ROWS && b->column_stride == 1;
    int64_t block_rows = smaller(product->rows, round_up(even_piece(product->rows, BLOCK_ROWS), CPU_PANEL_ROWS));
    int64_t block_depth = even_piece(product->depth, in_place ? IN_PLACE_DEPTH : loops->panel_depth);
    fill_offsets(a_rows, block_rows, a->row_stride);
    fill_offsets(c_rows, block_rows, product->c.row_stride);
    fill_offsets(a_depth, block_depth, a->column_stride);
    fill_offsets(b_depth, block_depth, b->row_stride);
    cpu_panel_product part = {.a_rows = a_rows, .a_depth = a_depth, .c_rows = c_rows};
    for (int64_t i = 0; i < product->rows; i += block_rows) {
        part.rows = smaller(block_rows, product->rows - i);
        for (int64_t k = 0; k < product->depth; k += block_depth) {
            part.depth = smaller(block_depth, product->depth - k);
            part.a = (const float *)a->data + i * a->row_stride + k * a->column_stride;
            part.accumulate = k > 0;
            for (int64_t j = 0; j < product->columns; j += loops->panel_columns) {
                part.columns = smaller(loops->panel_columns, product->columns - j);
                part.c = (float *)product->c.data + i * product->c.row_stride + j;
                part.bias = product->bias ? (const float *)product->bias + j : NULL;
                part.panel = (const float *)b->data + k * b->row_stride + j * b->column_stride;
                part.panel_stride = b->row_stride;
                if (!in_place || part.columns < loops->panel_columns) {
                    loops->pack_panel(panel, part.panel, b_depth, part.depth, part.columns, b->column_stride,
                                      b->row_stride == 1);
                    part.panel = panel;
                    part.panel_stride = panel_width(part.columns);
                }
                loops->multiply_panel(&part);
            }
        }
    }
}

void tiled_multiply(const cpu_product *product) {
    bool lies_along_depth = product->a.column_stride == 1 && product->b.row_stride == 1 && product->depth >= 16;
    if (lies_along_depth && smaller(product->rows, product->columns) <= CPU_DOT_ROWS)
        multiply_by_dots(product);
    else
        multiply_by_panels(product);
}
