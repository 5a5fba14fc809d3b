/* The inner loops that kernels call. loops/ is compiled once for each instruction set, and fills in these tables.

   A loop computes in one of four types: int64_t, float, double or tn_complex128. Data of another dtype, or with gaps,
   is loaded into a tile on the stack first. No loop starts a thread, allocates or fails. */
#ifndef KERNELS_CPU_LOOPS_H
#define KERNELS_CPU_LOOPS_H

#include "cpu/cpu.h"

/* An op's four operands and its result fit the L1 cache together, with room to spare. */
#define CPU_TILE_BYTES 4096

typedef union cpu_tile {
    _Alignas(64) char bytes[CPU_TILE_BYTES];
    uint32_t words[CPU_TILE_BYTES / sizeof(uint32_t)];
    int64_t integers[CPU_TILE_BYTES / sizeof(int64_t)];
    float floats[CPU_TILE_BYTES / sizeof(float)];
    double doubles[CPU_TILE_BYTES / sizeof(double)];
} cpu_tile;

/* A rectangle of an array's elements. */
typedef struct cpu_patch {
    char *data;
    int64_t columns, rows;
    int64_t column_stride, row_stride; /* in bytes */
    tn_dtype dtype;
} cpu_patch;

/* `count` elements with no gaps, from element `first` of `data`. */
static inline cpu_patch patch_run(const void *data, tn_dtype dtype, int64_t first, int64_t count) {
    int64_t size = element_size(dtype);
    return (cpu_patch){(char *)data + first * size, count, 1, size, count * size, dtype};
}

/* Whether each row is a C array of `dtype`. */
static inline bool patch_has_rows_of(const cpu_patch *patch, tn_dtype dtype) {
    return patch->dtype == dtype && (patch->column_stride == element_size(dtype) || patch->columns == 1);
}

/* Whether the whole patch is one C array of `dtype`. */
static inline bool patch_is_run_of(const cpu_patch *patch, tn_dtype dtype) {
    return patch_has_rows_of(patch, dtype) &&
           (patch->rows == 1 || patch->row_stride == patch->columns * element_size(dtype));
}

static inline cpu_patch patch_transposed(cpu_patch patch) {
    return (cpu_patch){patch.data, patch.rows, patch.columns, patch.row_stride, patch.column_stride, patch.dtype};
}

/* ---- Pointwise ---- */

#define CPU_MAX_INPUTS 4

/* Where a span's data lies. */
typedef enum cpu_traffic {
    CPU_NEAR,    /* in the cache */
    CPU_FAR,     /* beyond it, so the next page is prefetched */
    CPU_STREAMED /* and the result, aligned to a line, is written past the cache; see `fence` */
} cpu_traffic;

/* Applies a formula to `count` elements, a multiple of the table's `lanes`. With no scalar tail, every element goes
   through the same instructions. `out` may be one of the inputs. */
typedef void (*cpu_span)(void *out, const void *const *inputs, int64_t count, cpu_traffic traffic);

/* ---- Reductions ---- */

typedef enum cpu_fold { CPU_FOLD_SUM, CPU_FOLD_PRODUCT, CPU_FOLD_MAX, CPU_FOLD_MIN, CPU_FOLD_COUNT } cpu_fold;

/* The patches here have rows of the compute type. */
typedef struct cpu_fold_loops {
    /* Sets `count` totals to the value that changes nothing. */
    void (*start)(void *totals, int64_t count);
    /* Folds each row into its own total; or each column into its own. */
    void (*rows)(void *totals, const cpu_patch *patch);
    void (*columns)(void *totals, const cpu_patch *patch);
    /* The same for an extreme and its position, where the patch starts at position `first`. Only for extremes. */
    void (*find_in_rows)(void *best, int64_t *positions, const cpu_patch *patch, int64_t first);
    void (*find_in_columns)(void *best, int64_t *positions, const cpu_patch *patch, int64_t first);
} cpu_fold_loops;

/* ---- Softmax ---- */

#define CPU_SOFTMAX_WIDTH 256
/* Rows of fewer vectors than this are transposed, a tile at a time, so that each has a lane. */
#define CPU_SOFTMAX_SHORT_VECTORS 2

/* Softmaxes over `size` elements each. Arrays are of the compute type, and `out` overlaps neither input. */
typedef struct cpu_softmax {
    void *out;
    const void *x;    /* the input, or in the backward pass the output */
    const void *grad; /* NULL in the forward pass */
    int64_t size;
    int64_t count;  /* how many softmaxes */
    int64_t stride; /* from row to row, in elements, if the softmaxes are columns */
    bool logarithm;
    bool streams; /* see rows_should_stream */
} cpu_softmax;

/* Rows of logits with no gaps. `stats` holds m = max(x) and s = log(sum(exp(x - m))) for each. */
typedef struct cpu_logits {
    const void *x;
    void *stats;
    int64_t rows, size;
} cpu_logits;

typedef struct cpu_softmax_loops {
    /* One softmax in each row; or in each column, of which there are at most CPU_SOFTMAX_WIDTH. */
    void (*rows)(const cpu_softmax *job);
    void (*columns)(const cpu_softmax *job);
    void (*statistics)(const cpu_logits *logits);
    /* A row of `out` is scale * (exp(x - m - s) - onehot(target)). A target out of range has no one. */
    void (*loss_gradient)(void *out, const cpu_logits *logits, const int64_t *targets, const double *scales);
} cpu_softmax_loops;

/* ---- The loops of one compute type. A member is NULL where the type has no such op. ---- */

typedef struct cpu_loops {
    tn_dtype dtype;
    int64_t size;  /* of an element */
    int64_t lanes; /* elements in a vector; a power of two */
    int64_t tile;  /* elements in a cpu_tile */

    /* Convert between a patch of any dtype and its elements in row-major order. */
    void (*load)(void *values, const cpu_patch *from);
    void (*store)(const cpu_patch *to, const void *values);
    /* Repeats one element of any dtype `count` times, and on to the end of the last vector. */
    void (*fill)(void *values, const void *element, tn_dtype dtype, int64_t count);
    /* Runs a span over any count, and touches nothing past it. `inputs` has CPU_MAX_INPUTS entries. */
    void (*apply)(cpu_span span, void *out, const void *const *inputs, int input_count, int64_t count,
                  cpu_traffic traffic);
    /* Adds a matrix-vector product to `row`, the plain way: row[j] += sum over k of a[k] * b[k][j]. */
    void (*plain_product)(void *row, const cpu_patch *a, const cpu_patch *b);

    const cpu_span *spans;       /* by cpu_formula, in formulas.h */
    const cpu_fold_loops *folds; /* by cpu_fold */
    const cpu_softmax_loops *softmax;

    /* Make `count` numbers from Philox's words. For `normal`, the count is a multiple of twice `lanes`. */
    void (*uniform)(void *out, const uint32_t *words, int64_t count, double from, double to);
    void (*normal)(void *out, const uint32_t *words, int64_t count, double mean, double std);
} cpu_loops;

/* ---- Float32 products ---- */

#define CPU_PANEL_ROWS 6      /* of the register tile */
#define CPU_PANEL_DEPTH 384   /* the most rows that a packed panel has */
#define CPU_PANEL_FLOATS 8192 /* and the most elements */

/* c[c_rows[i] + j] = start + the sum over k of a[a_rows[i] + a_depth[k]] * (the panel's element k, j) */
typedef struct cpu_panel_product {
    const float *a;
    const int64_t *a_rows, *a_depth;
    const float *panel; /* its rows can be read to the end of their last vector */
    int64_t panel_stride;
    float *c;
    const int64_t *c_rows;
    int64_t rows, columns, depth;
    const float *bias; /* start is bias[j], or 0 for NULL */
    bool accumulate;   /* start is what c holds */
    bool diagonal;     /* column j reads a + j instead of a, and may read up to a vector further */
} cpu_panel_product;

#define CPU_BLOCK_TILE_ROWS 8
#define CPU_BLOCK_TILE_COLUMNS 48
#define CPU_BLOCK_DEPTH 512

/* Memory that will be read soon: `rows` stretches, which are fetched a line at a time while a loop computes. */
typedef struct cpu_forecast {
    uintptr_t next, row_end;
    int64_t row_bytes, stride, rows;
} cpu_forecast;

/* The same with `b` packed as panels of a tile's columns. One of the strides of `a` is 1. If it is not the one along
   the depth, `a` is packed into `band`, which has room for whole tiles of rows. */
typedef struct cpu_block_product {
    const float *a, *b, *bias;
    float *c, *band;
    int64_t rows, columns, depth;
    int64_t a_row_stride, a_depth_stride, c_stride;
    bool accumulate;
    cpu_forecast *next_a, *next_b; /* advanced as far as there is time for */
} cpu_block_product;

#define CPU_DOT_ROWS 4

/* c[i][j] = the sum over k of a[i][k] * b[j][k], where `a` has at most CPU_DOT_ROWS rows. Strides count elements. */
typedef struct cpu_dot_product {
    const float *a, *b;
    float *c;
    int64_t rows, columns, depth;
    int64_t a_stride, b_stride, c_row_stride, c_column_stride;
} cpu_dot_product;

typedef struct cpu_product_loops {
    int64_t panel_columns, panel_depth; /* the largest panel for the L1 cache */
    /* Packs b[offsets[k] + j * column_stride] into rows of whole vectors. `consecutive` says that offsets[k] is
     * offsets[0] + k. */
    void (*pack_panel)(float *panel, const float *b, const int64_t *offsets, int64_t depth, int64_t columns,
                       int64_t column_stride, bool consecutive);
    void (*multiply_panel)(const cpu_panel_product *product);
    /* NULL where OpenBLAS multiplies large matrices faster. */
    void (*multiply_block)(const cpu_block_product *block);
    void (*multiply_dots)(const cpu_dot_product *product);
} cpu_product_loops;

/* ---- Winograd's transforms, between a square of pixels and its 16 points ---- */

typedef enum cpu_transform {
    CPU_FROM_PATCHES, /* 4 x 4 */
    CPU_FROM_TAPS,    /* 3 x 3 */
    CPU_FROM_OUTPUTS, /* 2 x 2 */
    CPU_TO_TAPS,
    CPU_TO_OUTPUTS
} cpu_transform;

/* Channels are adjacent on both sides. Those of a point are read and written to the end of their last vector. */
typedef struct cpu_squares {
    float *pixels;
    const int64_t *corners; /* the offset of each square's first pixel */
    int64_t row_stride, column_stride;
    float *points;
    int64_t point_stride, square_stride;
    int64_t count, channels;
    const float *bias; /* added to outputs; may be NULL */
} cpu_squares;

/* ---- An instruction set ---- */

typedef struct cpu_isa {
    const char *name;
    const cpu_loops *integers, *floats, *doubles, *complexes;
    const cpu_product_loops *product;
    void (*transform_squares)(cpu_transform kind, const cpu_squares *job);

    /* Copies between patches of one shape and dtype. */
    void (*move)(const cpu_patch *to, const cpu_patch *from);
    /* Copies bytes past the cache, where the chip can. Other threads may read them only after this one has called
       `fence`. */
    void (*stream)(char *to, const char *from, int64_t bytes);
    void (*fence)(void);

    /* The four words of each of `counters` counters, a multiple of 16, from counter `first`. */
    void (*philox)(uint32_t *words, uint64_t seed, uint64_t first, int64_t counters);
} cpu_isa;

extern const cpu_isa cpu_isa_baseline, cpu_isa_avx2, cpu_isa_avx512;

/* The instruction set in use. It is chosen when the library loads. */
extern const cpu_isa *cpu_active;

/* Products of bfloat16 pairs: the same tiles, where each "float" of A and B is two neighbours along the depth. */
extern const cpu_product_loops cpu_product_loops_pairs;
/* Those, if they are faster on this chip than float32; or NULL. */
extern const cpu_product_loops *cpu_pair_loops;

/* For a family with a table of its own, which its file in loops/ defines as ISA(name): this declares the table of each
   instruction set, and a function `name()` that gives the one in use. */
#ifdef __x86_64__
#define CPU_ISA_TABLE(type, name)                                                                                      \
    extern const type name##_baseline, name##_avx2, name##_avx512;                                                     \
    static inline const type *name(void) {                                                                             \
        return cpu_active == &cpu_isa_avx512 ? &name##_avx512                                                          \
               : cpu_active == &cpu_isa_avx2 ? &name##_avx2                                                            \
                                             : &name##_baseline;                                                       \
    }
#else
#define CPU_ISA_TABLE(type, name)                                                                                      \
    extern const type name##_baseline;                                                                                 \
    static inline const type *name(void) {                                                                             \
        return &name##_baseline;                                                                                       \
    }
#endif

/* The loops of the type that `dtype` is computed in. */
static inline const cpu_loops *loops_for(tn_dtype dtype) {
    switch (dtype) {
    case TN_FLOAT16:
    case TN_BFLOAT16:
    case TN_FLOAT32:
        return cpu_active->floats;
    case TN_FLOAT64:
        return cpu_active->doubles;
    case TN_COMPLEX64:
    case TN_COMPLEX128:
        return cpu_active->complexes;
    default:
        return cpu_active->integers;
    }
}

/* A table of offsets for a plain stride. */
static inline void fill_steps(int64_t *offsets, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        offsets[i] = i * stride;
}

/* The stride of a packed panel. */
static inline int64_t panel_width(int64_t columns) {
    int64_t lanes = cpu_active->floats->lanes;
    return (columns + lanes - 1) & -lanes;
}

/* How many rows of a panel fit the L1 cache. */
static inline int64_t panel_depth_for(int64_t columns) {
    return cpu_active->product->panel_depth * cpu_active->product->panel_columns / panel_width(columns);
}

/* A patch as one C array of the compute type: its own memory if it is that already, or else `buffer`, filled. */
static inline void *patch_values(const cpu_loops *loops, const cpu_patch *patch, void *buffer) {
    if (patch_is_run_of(patch, loops->dtype))
        return patch->data;
    loops->load(buffer, patch);
    return buffer;
}

/* Where to compute a patch's new values. Pass the same pointer to patch_commit afterwards. */
static inline void *patch_target(const cpu_loops *loops, const cpu_patch *patch, void *buffer) {
    return patch_is_run_of(patch, loops->dtype) ? patch->data : buffer;
}

static inline void patch_commit(const cpu_loops *loops, const cpu_patch *patch, const void *values) {
    if (values != patch->data)
        loops->store(patch, values);
}

/* One element of a contiguous real array. */
static inline double read_real(const tn_array *array, int64_t index) {
    if (array->dtype == TN_FLOAT32)
        return ((const float *)array->data)[index];
    double value;
    cpu_patch element = patch_run(array->data, array->dtype, index, 1);
    cpu_active->doubles->load(&value, &element);
    return value;
}

static inline void write_real(const tn_array *array, int64_t index, double value) {
    if (array->dtype == TN_FLOAT32) {
        ((float *)array->data)[index] = (float)value;
        return;
    }
    cpu_patch element = patch_run(array->data, array->dtype, index, 1);
    cpu_active->doubles->store(&element, &value);
}

#endif
