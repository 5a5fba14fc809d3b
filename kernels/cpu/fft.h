/* What the Fourier kernels share with their plans and loops.

   All the arithmetic is in one routine, which transforms as many sequences at once as a vector has lanes. It works on
   an array of *points*, each a vector of real parts and one of imaginary parts, so its butterflies need no shuffles.
   There are two ways to fill the lanes:

     - A *bundle* is neighbouring lines of the array, one in each lane.
     - A *split* line is one line, seen as a matrix. Its columns are transformed, a vector of them at a time; they are
       multiplied by roots of unity and transposed; and then its rows are transformed. This is the four-step method.

   A length with a large prime factor becomes a convolution of a longer, smooth one (Bluestein's method). A real line of
   even length is transformed as half as many complex numbers, which are then untangled.

   Tables hold complex numbers as pairs of floats or doubles, as the plan's dtype says. w(n) is exp(-2 pi i / n). */
#ifndef KERNELS_CPU_FFT_H
#define KERNELS_CPU_FFT_H

#include "cpu/loops.h"
#include "math/fft.h"

/* A butterfly's cost for each point grows with its radix, and past this a convolution is cheaper. */
#define FFT_LARGEST_RADIX 37
#define FFT_MOST_STAGES 32

/* One step of decimation in frequency, on blocks of radix * span points. */
typedef struct fft_stage {
    int64_t radix, span;
    const void *twiddles; /* [span, radix - 1]: w(radix * span)^(j * (q + 1)) */
    const void *roots;    /* [radix]: the powers of w(radix) */
} fft_stage;

/* A forward transform of points, in place. It leaves term k at places[k]. */
typedef struct fft_stages {
    int64_t length, count;
    fft_stage at[FFT_MOST_STAGES];
    const int32_t *places;
} fft_stages;

/* What a plan is for. */
typedef struct fft_problem {
    int64_t length; /* of the complex transform */
    tn_dtype dtype; /* float32 or float64 */
    bool halved;    /* the line is twice as many reals */
    bool bundled;
} fft_problem;

typedef struct fft_plan {
    fft_problem problem;
    int64_t padded; /* the length that is really transformed: the problem's, or that of its convolution */
    /* A bundle has only the first. A split line is a matrix of columns.length x rows.length. */
    fft_stages columns, rows;
    /* Term k of column (block * lanes + lane) is multiplied by coarse[block, k], and by that lane of fine[k]. */
    const void *coarse, *fine;
    const void *chirp;    /* [length]: w(2 * length)^(j^2); NULL without a convolution */
    const void *spectrum; /* [padded]: the conjugate transform of the conjugate chirp, over `padded` */
    const void *tangles;  /* [length / 2 + 1]: -i w(2 * length)^k, if halved */
} fft_plan;

/* The transforms along one dimension of contiguous arrays of [outer, length, inner]. The complex side of a real
   transform has length / 2 + 1 in the middle. A complex transform may be in place. */
typedef struct fft_job {
    fft_kind kind;
    const fft_plan *plan;
    const void *input;
    void *output;
    int64_t outer, length, inner;
    double scale;
} fft_job;

/* One end of a split line's transform. */
typedef struct fft_end {
    void *data;
    int64_t count;       /* past this, the input is zeros and the output is dropped */
    const void *factors; /* NULL, or what multiplies each input, or the conjugate of each output */
    bool conjugated;     /* first of all for the input, and last of all for the output */
    bool streamed;       /* an output that should bypass the cache */
} fft_end;

typedef struct fft_split {
    const fft_plan *plan;
    fft_end input, output;
    double scale;
    void *middle;  /* fft_middle_points */
    void *columns; /* columns.length points for each part */
} fft_split;

typedef struct fft_loops {
    int64_t lanes;
    /* `work` holds twice fft_bundle_points. */
    void (*bundle)(const fft_job *job, int64_t index, void *work);
    /* The two halves of an fft_split. An item is a vector of columns, or of rows. */
    cpu_part_function columns, rows;
    /* For a halved line: from the complex transform to twice the real one's terms, or from those terms to what the
       backward transform takes. It may be in place. */
    void (*untangle)(const fft_plan *plan, void *to, const void *from, bool backward);
    /* For a real line of odd length: to the whole complex input, and from the whole complex output. */
    void (*widen)(const fft_job *job, void *to, const void *from);
    void (*narrow)(const fft_job *job, void *to, const void *from);
} fft_loops;

CPU_ISA_TABLE(fft_loops, float_fft_loops)
CPU_ISA_TABLE(fft_loops, double_fft_loops)

static inline const fft_loops *fft_loops_for(tn_dtype dtype) {
    return dtype == TN_FLOAT32 ? float_fft_loops() : double_fft_loops();
}

static inline int64_t fft_point_bytes(tn_dtype dtype) {
    return 2 * fft_loops_for(dtype)->lanes * element_size(dtype);
}

static inline int64_t fft_middle_points(const fft_plan *plan, int64_t lanes) {
    return divide_up(plan->columns.length, lanes) * round_up(plan->rows.length, lanes);
}

/* With room for a real transform's last term, and for the rest of a transposed tile. */
static inline int64_t fft_bundle_points(const fft_plan *plan, int64_t lanes) {
    return plan->padded + lanes;
}

/* Bundles do not cross from one outer item to the next, unless each of those is a single line. */
static inline int64_t fft_bundle_count(const fft_job *job, int64_t lanes) {
    return job->inner == 1 ? divide_up(job->outer, lanes) : job->outer * divide_up(job->inner, lanes);
}

/* The reals in one line of the input, and of the output. */
static inline int64_t fft_input_reals(const fft_job *job) {
    return job->kind == FFT_FROM_REAL ? job->length
                                      : 2 * (job->kind == FFT_TO_REAL ? job->length / 2 + 1 : job->length);
}

static inline int64_t fft_output_reals(const fft_job *job) {
    return job->kind == FFT_TO_REAL ? job->length
                                    : 2 * (job->kind == FFT_FROM_REAL ? job->length / 2 + 1 : job->length);
}

static inline bool fft_is_backward(const fft_job *job) {
    return job->kind == FFT_BACKWARD || job->kind == FFT_TO_REAL;
}

/* ---- fft_plan.c ---- */

/* Whether this many contiguous lines are better bundled than split. */
bool fft_prefers_bundles(int64_t length, int64_t lines, int64_t lanes);
/* A plan from the cache, or a new one; NULL if memory is short. It lasts until it is released. */
const fft_plan *fft_acquire_plan(fft_problem problem);
void fft_release_plan(const fft_plan *plan);

#endif
