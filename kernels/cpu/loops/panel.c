/* The register tile behind float32 products and convolutions.

   A tile is 6 rows by 2 vectors of sums, or by 4 where there are 32 registers. That leaves a register for each vector
   of B and one for an element of A, and has enough independent sums to fill two FMA units. B is packed into a panel
   that stays in the L1 cache while the tiles run down it. A is read in place through two tables of offsets, so the
   same code serves any strides, and a convolution needs no matrix of patches. */
#include "cpu/loops/tile.h"

#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define PANEL_COLUMNS (TILE_VECTORS * FLOAT_LANES)

static void pack_panel(float *panel, const float *b, const int64_t *offsets, int64_t depth, int64_t columns,
                       int64_t column_stride, bool consecutive) {
    int64_t width = round_up(columns, FLOAT_LANES);
    if (column_stride == 1) {
        for (int64_t k = 0; k < depth; k++) {
            UNROLLED for (int64_t j = 0; j < PANEL_COLUMNS; j += FLOAT_LANES) {
                if (j < columns)
                    store_floats(panel + k * width + j, load_some_floats(b + offsets[k] + j, columns - j));
            }
        }
        return;
    }
    for (int64_t k = 0; k < depth && columns < width; k++)
        store_floats(panel + (k + 1) * width - FLOAT_LANES, (float_vector){0});
    if (consecutive && depth > 0) {
        transpose_words((char *)panel, width * 4, (const char *)(b + offsets[0]), column_stride * 4, columns, depth);
        return;
    }
    for (int64_t j = 0; j < columns; j++)
        for (int64_t k = 0; k < depth; k++)
            panel[k * width + j] = b[offsets[k] + j * column_stride];
}

/* Memory that is asked for a little at each step along the depth, so that no request holds up the arithmetic. */
typedef struct trickle {
    uintptr_t next, step;
} trickle;

#define FETCHES_IN_STEP (TILE_VECTORS / 2)

static ALWAYS_INLINE void fetch_some(trickle *ahead) {
    UNROLLED for (int i = 0; i < FETCHES_IN_STEP; i++, ahead->next += ahead->step)
        __builtin_prefetch((const void *)ahead->next, 0, 2);
}

/* `rows`, `vectors`, `diagonal` and whether `ahead` is NULL are constants in the next two. */
static ALWAYS_INLINE void add_terms(float_vector sums[][TILE_VECTORS], const float *const *a, int64_t offset,
                                    const float *panel, int64_t rows, int64_t vectors, bool diagonal) {
    float_vector b[TILE_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        b[v] = load_floats(panel + v * FLOAT_LANES);
        if (vectors == 4) /* so wide a panel does not stay in the L1 cache */
            __builtin_prefetch((const void *)((uintptr_t)(panel + v * FLOAT_LANES) + 1024));
    }
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = diagonal ? add_products(sums[i][v], load_floats(a[i] + offset + v * FLOAT_LANES), b[v])
                                  : add_multiples(sums[i][v], a[i][offset], b[v]);
        }
    }
}

static ALWAYS_INLINE void multiply_tile(const cpu_panel_product *product, int64_t first, int64_t rows, int64_t vectors,
                                        bool diagonal, trickle *ahead) {
    const float *a[CPU_PANEL_ROWS], *panel = product->panel;
    float_vector sums[CPU_PANEL_ROWS][TILE_VECTORS];
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        a[i] = product->a + product->a_rows[first + i];
        const float *c = product->c + product->c_rows[first + i];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = (float_vector){0};
            if (v * VECTOR_BYTES % CACHE_LINE == 0)
                __builtin_prefetch(c + v * FLOAT_LANES, 1);
        }
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < product->depth; k++, panel += product->panel_stride) {
        if (ahead)
            fetch_some(ahead);
        add_terms(sums, a, product->a_depth[k], panel, rows, vectors, diagonal);
    }
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        float *c = product->c + product->c_rows[first + i];
        finish_row(c, product->accumulate ? c : product->bias, sums[i], vectors, product->columns);
    }
}

/* The diagonal form is bound by its loads, and gains nothing from the other heights of tile. */
static ALWAYS_INLINE void multiply_rows(const cpu_panel_product *shared, int64_t vectors, bool diagonal,
                                        trickle *ahead) {
    cpu_panel_product product = *shared; /* a copy that stores to C cannot alias */
    int64_t row = 0;
    /* Eight rows are better taken as two fours than as a six and a two. */
    for (; row + CPU_PANEL_ROWS <= product.rows && row + 8 != product.rows && !diagonal; row += CPU_PANEL_ROWS)
        multiply_tile(&product, row, CPU_PANEL_ROWS, vectors, diagonal, ahead);
    for (; row + 4 <= product.rows; row += 4)
        multiply_tile(&product, row, 4, vectors, diagonal, ahead);
    if (row + 2 <= product.rows && !diagonal) {
        multiply_tile(&product, row, 2, vectors, diagonal, ahead);
        row += 2;
    }
    for (; row < product.rows; row++)
        multiply_tile(&product, row, 1, vectors, diagonal, ahead);
}

static ALWAYS_INLINE void multiply_vectors(const cpu_panel_product *product, int64_t vectors) {
    if (product->diagonal)
        multiply_rows(product, vectors, true, NULL);
    else
        multiply_rows(product, vectors, false, NULL);
}

static void multiply_panel(const cpu_panel_product *product) {
    switch (divide_up(product->columns, FLOAT_LANES)) {
    case 1:
        multiply_vectors(product, 1);
        break;
#if TILE_VECTORS == 4
    case 2:
        multiply_vectors(product, 2);
        break;
    case 3:
        multiply_vectors(product, 3);
        break;
#endif
    default:
        multiply_vectors(product, TILE_VECTORS);
    }
}

#ifndef CPU_PAIRS
/* A single tile goes through the weights in order and without a pause, which the chip's own prefetcher follows. */
void ISA(cpu_stream_panel)(const cpu_panel_product *product) {
    int64_t tiles = divide_up(product->rows, CPU_PANEL_ROWS),
            row_bytes = product->panel_stride * (int64_t)sizeof(float);
    if (tiles < 2 || product->columns <= PANEL_COLUMNS - FLOAT_LANES) {
        multiply_panel(product);
        return;
    }
    trickle ahead = {(uintptr_t)product->panel + (uintptr_t)(product->depth * row_bytes),
                     (uintptr_t)divide_up(row_bytes, tiles * FETCHES_IN_STEP)};
    multiply_rows(product, TILE_VECTORS, false, &ahead);
}
#endif

/* With so few rows, B is read once and packing it would not pay. Four of its rows at a time make four streams for the
   prefetcher, and enough independent sums. */
#define DOT_COLUMNS 4

static ALWAYS_INLINE void add_dots(float_vector sums[][DOT_COLUMNS], const cpu_dot_product *product,
                                   const float *const *b, int64_t rows, int64_t k, int64_t count) {
    UNROLLED for (int64_t j = 0; j < DOT_COLUMNS; j++) {
        float_vector terms = load_some_floats(b[j] + k, count);
        UNROLLED for (int64_t i = 0; i < rows; i++) {
            sums[i][j] =
                add_products(sums[i][j], terms, load_some_floats(product->a + i * product->a_stride + k, count));
        }
    }
}

static ALWAYS_INLINE void dot_rows(const cpu_dot_product *product, int64_t rows) {
    for (int64_t column = 0; column < product->columns; column += DOT_COLUMNS) {
        float_vector sums[CPU_DOT_ROWS][DOT_COLUMNS] = {0};
        const float *b[DOT_COLUMNS];
        UNROLLED for (int64_t j = 0; j < DOT_COLUMNS; j++) {
            b[j] = product->b + smaller(column + j, product->columns - 1) * product->b_stride;
        }
        int64_t k = 0;
        for (; k + FLOAT_LANES <= product->depth; k += FLOAT_LANES)
            add_dots(sums, product, b, rows, k, FLOAT_LANES);
        if (k < product->depth)
            add_dots(sums, product, b, rows, k, product->depth - k);
        UNROLLED for (int64_t j = 0; j < DOT_COLUMNS; j++) {
            float *c = product->c + smaller(column + j, product->columns - 1) * product->c_column_stride;
            UNROLLED for (int64_t i = 0; i < rows; i++) c[i * product->c_row_stride] = sum_lanes(sums[i][j]);
        }
    }
}

static void multiply_dots(const cpu_dot_product *product) {
    switch (product->rows) {
    case 1:
        dot_rows(product, 1);
        break;
    case 2:
        dot_rows(product, 2);
        break;
    case 3:
        dot_rows(product, 3);
        break;
    default:
        dot_rows(product, CPU_DOT_ROWS);
    }
}

/* A panel is 24 KB with AVX2 and NEON. With AVX-512 it is 32 KB, since a shallower one would load and store C too
 * often. */
const cpu_product_loops ISA(cpu_product_loops) = {
    .panel_columns = PANEL_COLUMNS,
    .panel_depth = VECTOR_BYTES == 64 ? CPU_PANEL_FLOATS / PANEL_COLUMNS : CPU_PANEL_DEPTH,
    .pack_panel = pack_panel,
    .multiply_panel = multiply_panel,
#ifdef CPU_ISA_AVX512
    .multiply_block = ISA(cpu_multiply_block),
#endif
    .multiply_dots = multiply_dots,
};
