/* An engine: the inner loops of integer products and convolutions.

   Six pixels by four vectors of columns, or two where there are 16 registers, keep their sums in registers through the
   whole depth. Each step loads the vectors from the panels and broadcasts four terms of each pixel, which is under one
   load for each multiplication. The sums then pass through a tile on the stack, so that every size shares one ending.
 */
#include "cpu/loops/ending.h"

#define MOST_VECTORS (VECTOR_REGISTERS / 8)
#define NOT_INLINED __attribute__((noinline))

typedef int32_t tile_sums[TILE_ROWS][TILE_COLUMNS];

/* ---- Staging ---- */

static void fill(void *to, int32_t value, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        ((staged *)to)[i] = (staged)value;
}

static void stage(void *data, const cpu_byte_patch *given) {
    staged *restrict to = data;
    cpu_byte_patch from = *given;
    if (from.channel_stride != 1 && from.channels > 1) {
        for (int64_t channel = 0; channel < from.channels; channel++)
            for (int64_t pixel = 0; pixel < from.pixels; pixel++)
                to[pixel * from.channels + channel] =
                    (staged)(from.data[pixel * from.pixel_stride + channel * from.channel_stride] ^ from.flip);
        return;
    }
    if (from.pixel_stride == from.channels) {
        from.channels *= from.pixels;
        from.pixels = 1;
    }
    for (int64_t pixel = 0; pixel < from.pixels; pixel++)
        for (int64_t i = 0; i < from.channels; i++)
            to[pixel * from.channels + i] = (staged)(from.data[pixel * from.pixel_stride + i] ^ from.flip);
}

/* ---- Tiles ---- */

/* The sums were of staged values, so the zero point times the column's sum comes off here. */
static NOT_INLINED void end_tile(const cpu_byte_tile *tile, tile_sums sums) {
    const ending_lanes ending = spread_ending(tile->ending);
    const int64_t rows = tile->rows, row_stride = tile->row_stride;
    for (int64_t column = 0; column < tile->columns; column += FLOAT_LANES) {
        int64_t count = tile->columns - column, index = tile->first + column;
        int_vector excess = load_ints(column_start(tile, column)) * tile->zero_point;
        float_vector factors = load_factors(&tile->affine, column, count);
        float_vector biases = load_biases(&tile->affine, column, count);
        for (int64_t row = 0; row < rows; row++, index += row_stride)
            end_values(&ending, ints_to_floats(load_ints(&sums[row][column]) - excess) * factors + biases, index,
                       count);
    }
}

/* `rows` and `vectors` are constants. Rows that the tile lacks repeat its last. */
static ALWAYS_INLINE void sum_block(const cpu_byte_tile *tile, tile_sums sums, int64_t column, int rows, int vectors) {
    int_vector totals[TILE_ROWS][MOST_VECTORS];
    const int32_t *words[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        words[v] = column_start(tile, column + v * VECTOR_COLUMNS) + PANEL_COLUMNS;
        UNROLLED for (int r = 0; r < rows; r++) totals[r][v] = (int_vector){0};
    }
    int64_t line = 0, length = tile->steps * STEP_TERMS * (int64_t)sizeof(staged);
    const char *pixels[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) pixels[r] = tile->input + tile->pixels[smaller(r, tile->rows - 1)];
    uintptr_t upcoming = (uintptr_t)tile->upcoming;
    int64_t run = 0, at = tile->runs[0], end = at + length;
    /* As two nested loops, GCC would copy every sum between registers in each step. */
    for (;;) {
        int_vector columns[MOST_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) columns[v] = load_step_columns(words[v] + line);
        __builtin_prefetch((const void *)(upcoming + (uintptr_t)line * sizeof(int32_t)), 0, 2);
        UNROLLED for (int r = 0; r < rows; r++) {
            int_vector terms = load_step_row(pixels[r] + at);
            UNROLLED for (int v = 0; v < vectors; v++) totals[r][v] = add_step(totals[r][v], terms, columns[v]);
        }
        line += PANEL_COLUMNS;
        at += STEP_TERMS * sizeof(staged);
        if (__builtin_expect(at == end, 0)) {
            if (++run == tile->run_count)
                break;
            at = tile->runs[run];
            end = at + length;
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++)
            store_column_sums(&sums[r][column + v * VECTOR_COLUMNS], totals[r][v]);
    }
}

static ALWAYS_INLINE void sum_columns(const cpu_byte_tile *tile, tile_sums sums, int64_t column, int vectors) {
    if (tile->rows > 4)
        sum_block(tile, sums, column, TILE_ROWS, vectors);
    else if (tile->rows > 2)
        sum_block(tile, sums, column, 4, vectors);
    else if (tile->rows > 1)
        sum_block(tile, sums, column, 2, vectors);
    else
        sum_block(tile, sums, column, 1, vectors);
}

static void multiply(const cpu_byte_tile *tile) {
    _Alignas(CACHE_LINE) tile_sums sums;
    int64_t columns = round_up(tile->columns, FLOAT_LANES), column = 0;
    for (; column + MOST_VECTORS * VECTOR_COLUMNS <= columns; column += MOST_VECTORS * VECTOR_COLUMNS)
        sum_columns(tile, sums, column, MOST_VECTORS);
    for (; MOST_VECTORS > 2 && column + 2 * VECTOR_COLUMNS <= columns; column += 2 * VECTOR_COLUMNS)
        sum_columns(tile, sums, column, 2);
#ifdef CPU_VNNI
    if (column < columns)
        sum_columns(tile, sums, column, 1);
#endif
    end_tile(tile, sums);
}

/* Vectors run along the channels, and a run is a row of taps. */
static void multiply_depthwise(const cpu_byte_tile *tile) {
    _Alignas(CACHE_LINE) tile_sums sums;
    for (int64_t column = 0; column < tile->columns; column += FLOAT_LANES) {
        const int32_t *words = column_start(tile, column);
        const char *pixels[TILE_ROWS];
        int_vector totals[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            pixels[r] = tile->input + tile->pixels[smaller(r, tile->rows - 1)] + column * (int64_t)sizeof(staged);
            totals[r] = (int_vector){0};
        }
        for (int64_t run = 0; run < tile->run_count; run++) {
            for (int64_t step = 0, at = tile->runs[run]; step < tile->steps; step++, at += tile->pixel_size) {
                words += PANEL_COLUMNS;
                int_vector weights = load_ints(words);
                /* A staged value fills only the low byte of its lane, so a step has just the one product. */
                UNROLLED for (int r = 0; r < TILE_ROWS; r++) totals[r] =
                    add_step(totals[r], load_staged(pixels[r] + at), weights);
            }
        }
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) memcpy(&sums[r][column], &totals[r], sizeof totals[r]);
    }
    end_tile(tile, sums);
}

#if defined(CPU_VNNI)
const cpu_engine ISA(cpu_engine_vnni) = {sizeof(staged), fill, stage, multiply, multiply_depthwise, NULL};
#elif VECTOR_BYTES > 16
extern const cpu_square_loops ISA(cpu_square_loops);
const cpu_engine ISA(cpu_engine) = {sizeof(staged), fill, stage, multiply, multiply_depthwise, &ISA(cpu_square_loops)};
#else
const cpu_engine ISA(cpu_engine) = {sizeof(staged), fill, stage, multiply, multiply_depthwise, NULL};
#endif
