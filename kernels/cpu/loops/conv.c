/* The loops of cpu/conv_loops.h. */
#include "cpu/conv_loops.h"
#include "cpu/loops/tile.h"

/* ---- Few columns. A tile of 4 x 4 sums takes eight loads for its 16 multiplications, which two units keep up with.
 * ----
 */

#define THIN_ROWS 4
#define THIN_COLUMNS (VECTOR_REGISTERS == 32 ? 4 : 3)

static ALWAYS_INLINE void add_step(float_vector sums[][THIN_COLUMNS], const cpu_thin_product *product,
                                   const float *const *a, const float *weights, int64_t step, int64_t columns,
                                   int64_t count) {
    UNROLLED for (int64_t i = 0; i < THIN_ROWS; i++) {
        float_vector terms = load_some_floats(a[i] + product->a_steps[step], count);
        UNROLLED for (int64_t j = 0; j < columns; j++) {
            sums[i][j] += terms * load_floats(weights + (j * product->steps + step) * FLOAT_LANES);
        }
    }
}

/* The last row stands in for those past it. */
static ALWAYS_INLINE void multiply_thin_tile(const cpu_thin_product *product, int64_t row, int64_t column,
                                             int64_t columns) {
    const float *a[THIN_ROWS], *weights = product->weights + column * product->steps * FLOAT_LANES;
    float_vector sums[THIN_ROWS][THIN_COLUMNS];
    UNROLLED for (int64_t i = 0; i < THIN_ROWS; i++) {
        a[i] = product->a + product->a_rows[smaller(row + i, product->rows - 1)];
        UNROLLED for (int64_t j = 0; j < columns; j++) sums[i][j] = (float_vector){0};
    }
    for (int64_t step = 0; step < product->whole_steps; step++)
        add_step(sums, product, a, weights, step, columns, FLOAT_LANES);
    for (int64_t step = product->whole_steps; step < product->steps; step++)
        add_step(sums, product, a, weights, step, columns, product->tail & (FLOAT_LANES - 1));
    UNROLLED for (int64_t i = 0; i < THIN_ROWS; i++) {
        float *c = product->c + product->c_rows[smaller(row + i, product->rows - 1)] + column;
        UNROLLED for (int64_t j = 0; j < columns; j++) {
            c[j] = sum_lanes(sums[i][j]) + (product->bias ? product->bias[column + j] : 0);
        }
    }
}

static void multiply_thin(const cpu_thin_product *product) {
    int64_t width = even_piece(product->columns, THIN_COLUMNS);
    for (int64_t row = 0; row < product->rows; row += THIN_ROWS) {
        for (int64_t column = 0; column < product->columns; column += width) {
            UNROLLED for (int64_t columns = 1; columns <= THIN_COLUMNS; columns++) {
                if (columns == smaller(width, product->columns - column))
                    multiply_thin_tile(product, row, column, columns);
            }
        }
    }
}

/* ---- Depthwise. A few pixels share each load of a weight, and go through their channels in the order of memory. ----
 */

#define DEPTHWISE_PIXELS 8

static ALWAYS_INLINE void convolve_vector(const cpu_depthwise_run *run, int64_t pixel, int64_t pixels, int64_t channel,
                                          int64_t count) {
    const float *corner = run->source + pixel * run->source_step + channel;
    float_vector sums[DEPTHWISE_PIXELS];
    UNROLLED for (int64_t i = 0; i < pixels; i++) {
        sums[i] = run->bias ? load_some_floats(run->bias + channel, count) : (float_vector){0};
        prefetch_ahead(corner + i * run->source_step, 1, run->ahead);
    }
    for (int64_t y = 0; y < run->taps[0]; y++) {
        const float *source = corner + y * run->source_strides[0];
        const float *weights = run->weights + y * run->weight_strides[0] + channel;
        for (int64_t x = 0; x < run->taps[1]; x++) {
            float_vector weight = load_some_floats(weights + x * run->weight_strides[1], count);
            UNROLLED for (int64_t i = 0; i < pixels; i++) {
                sums[i] += weight * load_some_floats(source + x * run->source_strides[1] + i * run->source_step, count);
            }
        }
    }
    UNROLLED for (int64_t i = 0; i < pixels; i++) {
        store_some_floats(run->target + (pixel + i) * run->target_step + channel, sums[i], count);
    }
}

static ALWAYS_INLINE void convolve_pixels(const cpu_depthwise_run *run, int64_t pixel, int64_t pixels) {
    int64_t channel = 0;
    for (; channel + FLOAT_LANES <= run->channels; channel += FLOAT_LANES)
        convolve_vector(run, pixel, pixels, channel, FLOAT_LANES);
    if (channel < run->channels)
        convolve_vector(run, pixel, pixels, channel, run->channels & (FLOAT_LANES - 1));
}

static void convolve_depthwise(const cpu_depthwise_run *shared) {
    cpu_depthwise_run run = *shared; /* a copy that stores to the target cannot alias */
    int64_t pixel = 0;
    for (; pixel + DEPTHWISE_PIXELS <= run.pixels; pixel += DEPTHWISE_PIXELS)
        convolve_pixels(&run, pixel, DEPTHWISE_PIXELS);
    for (; pixel + 3 <= run.pixels; pixel += 3)
        convolve_pixels(&run, pixel, 3);
    for (; pixel < run.pixels; pixel++)
        convolve_pixels(&run, pixel, 1);
}

const cpu_conv_loops ISA(conv_loops) = {multiply_thin, convolve_depthwise};
