/* The epilogue of packed products, and the table of cpu/packed.h. */
#include "cpu/packed.h"
#include "cpu/loops/float_functions.h"
#include "cpu/loops/tile.h"
#include "math/formula.h"

#define SCALAR float
#define NAME(formula) formula_##formula

#include "math/ordered.inc"
#include "math/real.inc"

#include "math/pointwise/reals.inc"

/* The residual was written a few layers ago, and has left the nearer caches. */
#define ROWS_AHEAD 4

static ALWAYS_INLINE float activated(float x, cpu_activation activation) {
    switch (activation) {
    case CPU_RELU6:
        return NAME(clamp)(x, 0, 6);
    case CPU_RELU:
        return NAME(relu)(x);
    case CPU_GELU:
        return NAME(gelu_erf)(x);
    case CPU_GELU_TANH:
        return NAME(gelu_tanh)(x);
    case CPU_SILU:
        return NAME(silu)(x);
    case CPU_SIGMOID:
        return NAME(sigmoid)(x);
    case CPU_TANH:
        return NAME(tanh)(x);
    case CPU_HARDSIGMOID:
        return NAME(hardsigmoid)(x);
    case CPU_HARDSWISH:
        return NAME(hardswish)(x);
    default:
        return x;
    }
}

typedef struct finishing {
    float *part;
    const float *residual;
    int64_t rows, columns, row_stride;
    int64_t ahead; /* in bytes */
} finishing;

static ALWAYS_INLINE void finish_vector(float *part, const float *residual, int64_t at, int64_t count, int64_t ahead,
                                        cpu_activation activation) {
    float_vector sums = load_some_floats(part + at, count);
    if (residual) {
        prefetch_ahead(residual + at, 1, ahead);
        sums += load_some_floats(residual + at, count);
    }
    float values[FLOAT_LANES];
    store_floats(values, sums);
    KEPT_ROLLED for (int64_t i = 0; i < FLOAT_LANES; i++) values[i] = activated(values[i], activation);
    store_some_floats(part + at, load_floats(values), count);
}

/* `activation` is a constant. */
static ALWAYS_INLINE void finish_rows(finishing job, cpu_activation activation) {
    int64_t whole = job.columns & -FLOAT_LANES, rest = job.columns & (FLOAT_LANES - 1);
    for (int64_t row = 0, first = 0; row < job.rows; row++, first += job.row_stride) {
        for (int64_t at = first; at < first + whole; at += FLOAT_LANES)
            finish_vector(job.part, job.residual, at, FLOAT_LANES, job.ahead, activation);
        if (rest > 0)
            finish_vector(job.part, job.residual, first + whole, rest, job.ahead, activation);
    }
}

static void finish(const cpu_epilogue *epilogue, float *part, int64_t rows, int64_t columns, int64_t row_stride) {
    const float *residual = epilogue->residual ? epilogue->residual + (part - epilogue->result) : NULL;
    finishing job = {part, residual, rows, columns, row_stride, ROWS_AHEAD * row_stride * (int64_t)sizeof(float)};
    if (columns == row_stride) {
        job.columns *= rows;
        job.rows = 1;
    }
    switch (epilogue->activation) {
    case CPU_RELU:
        finish_rows(job, CPU_RELU);
        break;
    case CPU_RELU6:
        finish_rows(job, CPU_RELU6);
        break;
    case CPU_GELU:
        finish_rows(job, CPU_GELU);
        break;
    case CPU_GELU_TANH:
        finish_rows(job, CPU_GELU_TANH);
        break;
    case CPU_SILU:
        finish_rows(job, CPU_SILU);
        break;
    case CPU_SIGMOID:
        finish_rows(job, CPU_SIGMOID);
        break;
    case CPU_TANH:
        finish_rows(job, CPU_TANH);
        break;
    case CPU_HARDSIGMOID:
        finish_rows(job, CPU_HARDSIGMOID);
        break;
    case CPU_HARDSWISH:
        finish_rows(job, CPU_HARDSWISH);
        break;
    default:
        if (residual)
            finish_rows(job, CPU_NO_ACTIVATION);
    }
}

const cpu_packed_loops ISA(packed_loops) = {ISA(cpu_stream_panel), ISA(cpu_transform_wide_squares), finish};
