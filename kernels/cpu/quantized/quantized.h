/* What the quantized kernels share with each other and with their inner loops. */
#ifndef KERNELS_CPU_QUANTIZED_QUANTIZED_H
#define KERNELS_CPU_QUANTIZED_QUANTIZED_H

#include "cpu/loops.h"

/* ---- The end of a computation: a residual, an activation, and rounding ---- */

/* A dense array of uint8, int8 or float32, whose values stand for (value - zero_point) * scale. */
typedef struct cpu_coded {
    void *data;
    tn_dtype dtype;
    int32_t zero_point;
    float scale;
} cpu_coded;

typedef struct cpu_ending {
    cpu_coded result, residual; /* in one layout; the residual's data may be NULL */
    float floor, ceiling;       /* the activation's */
    int32_t least, most;        /* of a quantized result */
} cpu_ending;

/* Arguments that _requantize and _packed_quantized_product have in the same places. */
enum { CODED_INPUT = 0, CODED_RESULT = 6, CODED_ACTIVATION = 8, CODED_RESIDUAL = 9 };

/* Each of these records an error when it gives false or NULL. The zero point is argument `arg`, and 0 for None. */
bool read_zero_point(const tn_kernel_call *call, int arg, tn_dtype dtype, int32_t *zero_point);
bool read_ending(const tn_kernel_call *call, cpu_ending *ending);
/* The elements of an array, broadcast to the result's shape and in its layout. That may take a copy. */
void *laid_like_result(const tn_kernel_call *call, const tn_array *array);

/* The factor and the bias of each of a run of values. */
typedef struct cpu_affine {
    float scale;
    const float *scales; /* further factors, or NULL */
    const float *biases; /* or NULL */
} cpu_affine;

typedef struct cpu_requantize_loops {
    /* Elements from `first` on. With `spread`, the arrays of `affine` have one value for them all. */
    void (*run)(const cpu_coded *input, const cpu_affine *affine, bool spread, const cpu_ending *ending, int64_t first,
                int64_t count);
} cpu_requantize_loops;

CPU_ISA_TABLE(cpu_requantize_loops, requantize_loops)

/* ---- Integer products ---- */

/* A packed weight is panels of 16 columns. A panel is lines of one 32-bit word for each column. Its first line has the
   columns' sums; each of the others has the next 4 bytes of each column, or in a depthwise layer the next tap. */
enum { PANEL_COLUMNS = 16, STEP_TERMS = 4 };
enum { TILE_ROWS = 6, TILE_COLUMNS = 64 };

/* Some pixels by some output channels. A pixel's terms lie in `run_count` runs of the staged input. */
typedef struct cpu_byte_tile {
    const char *input;
    const int64_t *pixels, *runs; /* offsets in bytes, which add up */
    int64_t rows, columns, run_count;
    int64_t steps;      /* lines of a panel for each run */
    int64_t pixel_size; /* in bytes, for a depthwise layer */
    const int32_t *panels;
    const char *upcoming; /* weights to fetch meanwhile, which need not exist */
    int32_t zero_point;   /* of the staged input */
    cpu_affine affine;
    const cpu_ending *ending;
    int64_t first, row_stride; /* in the result */
} cpu_byte_tile;

/* A column's word in the first line of its panel. */
static ALWAYS_INLINE const int32_t *column_start(const cpu_byte_tile *tile, int64_t column) {
    int64_t lines = 1 + tile->run_count * tile->steps;
    return tile->panels + (column & -PANEL_COLUMNS) * lines + (column & (PANEL_COLUMNS - 1));
}

/* A square is 2 x 2 pixels of the result, or fewer at an edge. Its input and each weight are transformed to 16 points.
 */
enum { SQUARE_POINTS = 16 };

typedef struct cpu_byte_square {
    int64_t source; /* bytes into the staged input */
    int64_t pixel;  /* its first, in the result */
    int32_t height, width;
} cpu_byte_square;

typedef struct cpu_byte_squares {
    cpu_byte_tile tile; /* with all the columns */
    int64_t channels, line_bytes, width;
    int64_t point_stride, square_stride; /* of the transformed input; whole vectors */
} cpu_byte_squares;

typedef struct cpu_square_loops {
    int64_t columns; /* of a strip */
    void (*transform_square)(const cpu_byte_squares *job, int16_t *to, const char *from);
    void (*transform_weights)(const cpu_byte_squares *job, void *to, int64_t column);
    /* Up to TILE_ROWS squares by one strip. */
    void (*multiply)(const cpu_byte_squares *job, const int16_t *inputs, const cpu_byte_square *squares, int64_t count,
                     const void *weights, int64_t column);
} cpu_square_loops;

/* Bytes to stage: `pixels` x `channels`, which are written with no gaps. */
typedef struct cpu_byte_patch {
    const uint8_t *data;
    int64_t pixels, channels, pixel_stride, channel_stride;
    uint8_t flip; /* 0x80 for int8, which that shifts to the range of uint8 */
} cpu_byte_patch;

typedef struct cpu_engine {
    int64_t staged_size; /* of an element of the staged input: 1 with VNNI, and otherwise 2 */
    void (*fill)(void *to, int32_t value, int64_t count);
    void (*stage)(void *to, const cpu_byte_patch *from);
    void (*multiply)(const cpu_byte_tile *tile);
    void (*multiply_depthwise)(const cpu_byte_tile *tile);
    const cpu_square_loops *squares; /* or NULL */
} cpu_engine;

extern const cpu_engine cpu_engine_baseline, cpu_engine_avx2, cpu_engine_avx512, cpu_engine_vnni_avx2,
    cpu_engine_vnni_avx512;

/* Under the reference engine, ops skip their kernels. One that a runner has planned already gets the baseline. */
const cpu_engine *current_engine(void);

/* For the public functions. The names are of the engines that the chip can run, and end with NULL. */
const char *cpu_current_engine_name(void);
const char *cpu_engine_name(int64_t index);
bool cpu_choose_engine(const char *name);

/* ---- Weight-only products ---- */

/* result[row][column] = (input[row] . weight[column]) * its factor + its bias. */
typedef struct cpu_mixed_product {
    const float *input;
    const int8_t *weight;
    float *result;
    cpu_affine affine;
    int64_t depth, width;
} cpu_mixed_product;

typedef struct cpu_mixed_loops {
    void (*multiply)(const cpu_mixed_product *product, int64_t row, int64_t rows, int64_t column, int64_t columns);
} cpu_mixed_loops;

CPU_ISA_TABLE(cpu_mixed_loops, mixed_loops)

/* From a float32 array of one factor or of one for each column, and a float32 bias that may be NULL. */
static inline cpu_affine affine_of(float scale, const tn_array *scales, const tn_array *bias) {
    cpu_affine affine = {scale, NULL, bias ? bias->data : NULL};
    if (scales && scales->numel == 1)
        affine.scale *= (float)tn_array_float(scales);
    else if (scales)
        affine.scales = scales->data;
    return affine;
}

static inline cpu_affine affine_from(cpu_affine affine, int64_t first) {
    return (cpu_affine){affine.scale, affine.scales ? affine.scales + first : NULL,
                        affine.biases ? affine.biases + first : NULL};
}

#endif
