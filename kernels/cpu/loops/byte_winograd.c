/* Winograd's F(2 x 2, 3 x 3) in integers, for engines that multiply 16-bit numbers anyway. With the weights' matrix
   doubled, nothing is a fraction: inputs stay within 1020 and weights within 1152, and the sums come out exact and four
   times too large. A lane holds two channels of one column, and a tile is six squares by two vectors. */
#include "cpu/loops/ending.h"

#define VECTORS 2
#define SHORT_LANES (2 * FLOAT_LANES)

typedef uint32_t word_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int_vector point_sums[SQUARE_POINTS][TILE_ROWS][VECTORS];

/* ---- The transforms, each along one side ---- */

static ALWAYS_INLINE void spread_inputs(short_vector *to, int64_t step, const short_vector d[4]) {
    to[0] = d[0] - d[2];
    to[step] = d[1] + d[2];
    to[2 * step] = d[2] - d[1];
    to[3 * step] = d[1] - d[3];
}

static ALWAYS_INLINE void spread_weights(short_vector *to, int64_t step, const short_vector g[3]) {
    to[0] = g[0] + g[0];
    to[step] = g[0] + g[2] + g[1];
    to[2 * step] = g[0] + g[2] - g[1];
    to[3 * step] = g[2] + g[2];
}

static ALWAYS_INLINE void gather_sums(int_vector *to, int64_t step, const int_vector m[4]) {
    to[0] = m[0] + m[1] + m[2];
    to[step] = m[1] - m[2] - m[3];
}

static void transform_square(const cpu_byte_squares *job, int16_t *to, const char *from) {
    const int64_t pixel_size = job->tile.pixel_size, line_bytes = job->line_bytes;
    const int64_t vectors = job->point_stride / SHORT_LANES;
    for (int64_t v = 0; v * SHORT_LANES < job->channels; v++, from += VECTOR_BYTES) {
        short_vector line[4], columns[4][4];
        UNROLLED for (int y = 0; y < 4; y++) {
            UNROLLED for (int x = 0; x < 4; x++) line[x] =
                (short_vector)load_ints(from + y * line_bytes + x * pixel_size);
            spread_inputs(&columns[0][y], 4, line);
        }
        UNROLLED for (int x = 0; x < 4; x++)
            spread_inputs((short_vector *)to + x * vectors + v, 4 * vectors, columns[x]);
    }
}

/* The first or the last two of each word's four bytes. */
static ALWAYS_INLINE short_vector widen_pair(const int32_t *from, int64_t half) {
    word_vector words = (word_vector)load_ints(from) >> (16 * half);
    return (short_vector)((words & 0xff) << 8 | (words & 0xff00) << 16) >> 8;
}

/* To [point][pair of channels][vector], where one more pair keeps the points out of each other's cache sets. A vector
   past the last column repeats the one before. */
static void transform_weights(const cpu_byte_squares *job, void *to, int64_t column) {
    const int64_t pairs = job->channels / 2, tap = job->channels / STEP_TERMS * PANEL_COLUMNS;
    const int64_t point = (pairs + 1) * VECTORS;
    const int32_t *starts[VECTORS] = {
        column_start(&job->tile, column),
        column_start(&job->tile, column + FLOAT_LANES < job->tile.columns ? column + FLOAT_LANES : column)};
    for (int64_t i = 0; i < pairs * VECTORS; i++) {
        const int32_t *words = starts[i % VECTORS] + (1 + i / VECTORS / 2) * PANEL_COLUMNS;
        short_vector line[3], columns[4][3];
        UNROLLED for (int y = 0; y < 3; y++) {
            UNROLLED for (int x = 0; x < 3; x++) line[x] = widen_pair(words + (3 * y + x) * tap, i / VECTORS % 2);
            spread_weights(&columns[0][y], 3, line);
        }
        UNROLLED for (int x = 0; x < 4; x++) spread_weights((short_vector *)to + x * point + i, 4 * point, columns[x]);
    }
}

/* ---- Tiles ---- */

/* `rows` is a constant. Squares past `count` repeat the last. */
static ALWAYS_INLINE void sum_points(const cpu_byte_squares *job, point_sums sums, const int16_t *inputs, int64_t count,
                                     const int_vector *weights, int rows) {
    const int16_t *squares[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) squares[r] = inputs + smaller(r, count - 1) * job->square_stride;
    for (int64_t point = 0; point < SQUARE_POINTS; point++) {
        int_vector totals[TILE_ROWS][VECTORS];
        UNROLLED for (int r = 0; r < rows; r++) totals[r][0] = totals[r][1] = (int_vector){0};
        int64_t at = point * job->point_stride, end = at + job->channels;
        do {
            UNROLLED for (int r = 0; r < rows; r++) {
                int32_t pair;
                memcpy(&pair, squares[r] + at, sizeof pair);
                UNROLLED for (int v = 0; v < VECTORS; v++) totals[r][v] =
                    add_step(totals[r][v], (int_vector){0} + pair, weights[v]);
            }
            at += 2;
            weights += VECTORS;
        } while (at < end);
        weights += VECTORS;
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[point][r][v] = totals[r][v];
        }
    }
}

static void end_squares(const cpu_byte_squares *job, point_sums sums, const cpu_byte_square *squares, int64_t rows,
                        int64_t first) {
    const cpu_byte_tile *tile = &job->tile;
    const ending_lanes ending = spread_ending(tile->ending);
    for (int64_t v = 0, column = first; v < VECTORS && column < tile->columns; v++, column += FLOAT_LANES) {
        int64_t count = tile->columns - column;
        int_vector excess = load_ints(column_start(tile, column)) * tile->zero_point;
        float_vector factors = load_factors(&tile->affine, column, count);
        float_vector biases = load_biases(&tile->affine, column, count);
        for (int64_t r = 0; r < rows; r++) {
            const cpu_byte_square square = squares[r];
            int_vector lines[2][4], pixels[2];
            UNROLLED for (int x = 0; x < 4; x++) {
                int_vector points[4];
                UNROLLED for (int y = 0; y < 4; y++) points[y] = sums[4 * y + x][r][v];
                gather_sums(&lines[0][x], 4, points);
            }
            for (int64_t y = 0; y < square.height; y++) {
                gather_sums(pixels, 1, lines[y]);
                for (int64_t x = 0; x < square.width; x++)
                    end_values(&ending, ints_to_floats((pixels[x] >> 2) - excess) * factors + biases,
                               (square.pixel + y * job->width + x) * tile->row_stride + column, count);
            }
        }
    }
}

static void multiply(const cpu_byte_squares *job, const int16_t *inputs, const cpu_byte_square *squares, int64_t count,
                     const void *weights, int64_t column) {
    point_sums sums;
    if (count > 4)
        sum_points(job, sums, inputs, count, weights, TILE_ROWS);
    else if (count > 2)
        sum_points(job, sums, inputs, count, weights, 4);
    else
        sum_points(job, sums, inputs, count, weights, 2);
    end_squares(job, sums, squares, count, column);
}

const cpu_square_loops ISA(cpu_square_loops) = {VECTORS * FLOAT_LANES, transform_square, transform_weights, multiply};
