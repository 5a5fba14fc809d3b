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

typedef enum cpu_formula {
#define FOR_ALL(op, formula, inputs) CPU_FORMULA_##formula,
#define FOR_ORDERED FOR_ALL
#define FOR_INEXACT FOR_ALL
#define FOR_REAL FOR_ALL
#define FOR_COMPLEX FOR_ALL
#include "math/pointwise_list.h"
#undef FOR_ALL
#undef FOR_ORDERED
#undef FOR_INEXACT
#undef FOR_REAL
#undef FOR_COMPLEX
    CPU_FORMULA_COUNT
} cpu_formula;

/* Applies a formula to `count` elements, a multiple of the table's `lanes`. With no scalar tail, every element goes
   through the same instructions. `out` may be one of the inputs. */
typedef void (*cpu_span)(void *out, const void *const *inputs, int64_t count);

/* ---- Reductions ---- */

typedef enum cpu_fold { CPU_FOLD_SUM, CPU_FOLD_MAX, CPU_FOLD_MIN, CPU_FOLD_COUNT } cpu_fold;

/* The patches here have rows of the compute type. */
typedef struct cpu_fold_loops {
    /* Sets `count` totals to the value that changes nothing. */
    void (*start)(void *totals, int64_t count);
    /* Folds each row into its own total; or each column into its own. */
    void (*rows)(void *totals, const cpu_patch *patch);
    void (*columns)(void *totals, const cpu_patch *patch);
    /* The same for an extreme and its position, where the patch starts at position `first`. Not for sums. */
    void (*find_in_rows)(void *best, int64_t *positions, const cpu_patch *patch, int64_t first);
    void (*find_in_columns)(void *best, int64_t *positions, const cpu_patch *patch, int64_t first);
} cpu_fold_loops;

/* ---- Softmax ---- */

#define CPU_SOFTMAX_WIDTH 256

/* Softmaxes over `size` elements each. Arrays are of the compute type, and `out` overlaps neither input. */
typedef struct cpu_softmax {
    void *out;
    const void *x;    /* the input, or in the backward pass the output */
    const void *grad; /* NULL in the forward pass */
    int64_t size;
    int64_t count;  /* how many softmaxes */
    int64_t stride; /* from row to row, in elements */
    bool logarithm;
} cpu_softmax;

typedef struct cpu_softmax_loops {
    /* One softmax in each row; or in each column, of which there are at most CPU_SOFTMAX_WIDTH. */
    void (*rows)(const cpu_softmax *job);
    void (*columns)(const cpu_softmax *job);
    /* Sets stats[0] to m = max(x) and stats[1] to log(sum(exp(x - m))). */
    void (*statistics)(double stats[2], const void *x, int64_t count);
    /* out = scale * (exp(x - stats[0] - stats[1]) - onehot(target)) */
    void (*loss_gradient)(void *out, const void *x, int64_t count, const double stats[2], int64_t target, double scale);
} cpu_softmax_loops;

/* ---- Optimizers ---- */

typedef struct cpu_optimizer {
    double lr, weight_decay;
    double momentum, dampening; /* SGD */
    double beta1, beta2, eps;   /* AdamW */
    bool maximize, nesterov, first_step, amsgrad;
} cpu_optimizer;

/* `arrays` holds the parameter, its gradient and the optimizer's state, in the order of the op's arguments. */
typedef void (*cpu_update)(const cpu_optimizer *optimizer, int64_t step, void *const *arrays, int64_t count);

/* ---- Pooling ---- */

/* The part of a pooling window that lies within a plane. Positions are `row * width + column`. */
typedef struct cpu_window {
    int64_t first;
    int64_t rows, columns;
    int64_t row_step, column_step;
} cpu_window;

/* Finds the maximum of each of `count` windows, in an image whose pixels hold `channels` adjacent elements. */
typedef void (*cpu_pool)(void *out, int64_t *indices, const void *image, int64_t channels, const cpu_window *windows,
                         int64_t count);

/* ---- The loops of one compute type. A member is NULL where the type has no such op. ---- */

typedef struct cpu_loops {
    tn_dtype dtype;
    int64_t size;  /* of an element */
    int64_t lanes; /* elements in a vector; a power of two */

    /* Convert between a patch of any dtype and its elements in row-major order. */
    void (*load)(void *values, const cpu_patch *from);
    void (*store)(const cpu_patch *to, const void *values);
    /* Repeats one element of any dtype `count` times, and on to the end of the last vector. */
    void (*fill)(void *values, const void *element, tn_dtype dtype, int64_t count);
    /* Runs a span over any count, and touches nothing past it. `inputs` has CPU_MAX_INPUTS entries. */
    void (*apply)(cpu_span span, void *out, const void *const *inputs, int input_count, int64_t count);
    /* Adds a matrix-vector product to `row`, the plain way: row[j] += sum over k of a[k] * b[k][j]. */
    void (*plain_product)(void *row, const cpu_patch *a, const cpu_patch *b);

    const cpu_span *spans;       /* by cpu_formula */
    const cpu_fold_loops *folds; /* by cpu_fold */
    const cpu_softmax_loops *softmax;
    cpu_update sgd, adamw;
    cpu_pool max_pool;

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

#define CPU_DOT_ROWS 4

/* c[i][j] = the sum over k of a[i][k] * b[j][k], where `a` has at most CPU_DOT_ROWS rows. Strides count elements. */
typedef struct cpu_dot_product {
    const float *a, *b;
    float *c;
    int64_t rows, columns, depth;
    int64_t a_stride, b_stride, c_row_stride, c_column_stride;
} cpu_dot_product;

typedef struct cpu_product_loops {
    int64_t panel_columns, panel_depth; /* the largest panel */
    /* Packs b[offsets[k] + j * column_stride] into rows of whole vectors. `consecutive` says that offsets[k] is
     * offsets[0] + k. */
    void (*pack_panel)(float *panel, const float *b, const int64_t *offsets, int64_t depth, int64_t columns,
                       int64_t column_stride, bool consecutive);
    void (*multiply_panel)(const cpu_panel_product *product);
    void (*multiply_dots)(const cpu_dot_product *product);
} cpu_product_loops;

/* ---- An instruction set ---- */

typedef struct cpu_isa {
    const char *name;
    const cpu_loops *integers, *floats, *doubles, *complexes;
    const cpu_product_loops *product;

    /* Copies between patches of one shape and dtype. */
    void (*move)(const cpu_patch *to, const cpu_patch *from);
    /* Copies row-major elements to a patch whose rows have no gaps, past the cache where the chip can. Other threads
       may read them only after this one has called `fence`. */
    void (*stream)(const cpu_patch *to, const void *from);
    void (*fence)(void);

    /* The four words of each of `counters` counters, a multiple of 16, from counter `first`. */
    void (*philox)(uint32_t *words, uint64_t seed, uint64_t first, int64_t counters);
} cpu_isa;

extern const cpu_isa cpu_isa_baseline, cpu_isa_avx2, cpu_isa_avx512;

/* The instruction set in use. It is chosen when the library loads. */
extern const cpu_isa *cpu_active;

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

/* The stride of a packed panel. */
static inline int64_t panel_width(int64_t columns) {
    int64_t lanes = cpu_active->floats->lanes;
    return (columns + lanes - 1) & -lanes;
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
