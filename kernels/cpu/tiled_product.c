/* Float32 products on the register tile of loops/panel.c. */
#include "cpu/product.h"

/* Each panel of B is packed once for this many rows. Their part of A stays in the L2 cache. */
#define BLOCK_ROWS 384
/* Where B is read in place, this many of its rows are streams that the prefetcher can follow. */
#define IN_PLACE_DEPTH 16

/* A few rows times a matrix that lies along the depth. */
static void multiply_by_dots(const cpu_product *product) {
    product->loops->multiply_dots(&(cpu_dot_product){(const float *)product->a.data, (const float *)product->b.data,
                                                     (float *)product->c.data, product->rows, product->columns,
                                                     product->depth, product->a.row_stride, product->b.column_stride,
                                                     product->c.row_stride, product->c.column_stride});
}

static void multiply_by_panels(const cpu_product *product) {
    const cpu_product_loops *loops = product->loops;
    const cpu_matrix *a = &product->a, *b = &product->b;
    _Alignas(64) float panel[CPU_PANEL_FLOATS];
    int64_t a_rows[BLOCK_ROWS], c_rows[BLOCK_ROWS], a_depth[CPU_PANEL_DEPTH], b_depth[CPU_PANEL_DEPTH];
    bool in_place = product->rows <= CPU_PANEL_ROWS && b->column_stride == 1;
    int64_t block_rows = smaller(product->rows, round_up(even_piece(product->rows, BLOCK_ROWS), CPU_PANEL_ROWS));
    int64_t block_depth = even_piece(product->depth, in_place ? IN_PLACE_DEPTH : loops->panel_depth);
    fill_steps(a_rows, block_rows, a->row_stride);
    fill_steps(c_rows, block_rows, product->c.row_stride);
    fill_steps(a_depth, block_depth, a->column_stride);
    fill_steps(b_depth, block_depth, b->row_stride);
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

static cpu_matrix transposed(cpu_matrix matrix) {
    return (cpu_matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

/* The same product as c' = b' @ a', without the bias. */
static cpu_product mirrored(const cpu_product *p) {
    cpu_product mirror = *p;
    mirror.a = transposed(p->b);
    mirror.b = transposed(p->a);
    mirror.c = transposed(p->c);
    mirror.bias = NULL;
    mirror.rows = p->columns;
    mirror.columns = p->rows;
    return mirror;
}

void tiled_multiply(const cpu_product *product) {
    int64_t rows = product->rows, columns = product->columns;
    bool lies_along_depth = product->a.column_stride == 1 && product->b.row_stride == 1 && product->depth >= 16;
    cpu_product mirror = mirrored(product);
    if (lies_along_depth && smaller(rows, columns) <= CPU_DOT_ROWS) {
        multiply_by_dots(rows <= columns ? product : &mirror);
    } else if (columns == 1 && product->c.row_stride == 1) {
        multiply_by_panels(&mirror);
    } else {
        multiply_by_panels(product);
        return;
    }
    for (int64_t i = 0; i < rows && product->bias; i++)
        for (int64_t j = 0; j < columns; j++)
            ((float *)product->c.data)[i * product->c.row_stride + j] += ((const float *)product->bias)[j];
}
