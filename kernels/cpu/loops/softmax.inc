/* Softmax, its gradient and the rows of cross-entropy, for SCALAR. The includer defines math_decay, e^x for x <= 0.
   Sums run in SCALAR over a short block, and blocks add up in double, so that long rows do not drift. */

#define SUM_BLOCK ((int64_t)(CPU_TILE_BYTES / sizeof(SCALAR)))

static __attribute__((noinline)) void decay_vectors(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak,
                                                    SCALAR offset) {
    VECTOR_LOOP for (int64_t i = 0; i < (count & -LANES); i++) out[i] = math_decay(x[i] - peak - offset);
}

/* out = exp(x - peak - offset). A ragged end goes through the same vector code, so equal inputs stay equal. */
static void decay_run(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak, SCALAR offset) {
    decay_vectors(out, x, count, peak, offset);
    if (count % LANES == 0)
        return;
    if (count > LANES) {
        decay_vectors(out + count - LANES, x + count - LANES, LANES, peak, offset);
        return;
    }
    SCALAR padded[LANES];
    UNROLLED for (int64_t i = 0; i < LANES; i++) padded[i] = x[smaller(i, count - 1)];
    decay_vectors(padded, padded, LANES, peak, offset);
    for (int64_t i = 0; i < count; i++)
        out[i] = padded[i];
}

/* Returns sum(exp(x - peak)), and leaves the terms in `out` unless it is NULL. */
static double sum_decays(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak) {
    _Alignas(VECTOR_BYTES) SCALAR tile[SUM_BLOCK];
    double total = 0;
    for (int64_t i = 0; i < count; i += SUM_BLOCK) {
        int64_t length = smaller(SUM_BLOCK, count - i);
        SCALAR *terms = out ? out + i : tile;
        decay_run(terms, x + i, length, peak, 0);
        total += fold_run(CPU_FOLD_SUM, terms, length);
    }
    return total;
}

static SCALAR sum_run(const SCALAR *x, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i += SUM_BLOCK)
        total += fold_run(CPU_FOLD_SUM, x + i, smaller(SUM_BLOCK, count - i));
    return (SCALAR)total;
}

static SCALAR peak_of(const SCALAR *x, int64_t count) {
    return fold_run(CPU_FOLD_MAX, x, count);
}

static void softmax_statistics(double stats[2], const void *x, int64_t count) {
    SCALAR peak = peak_of(x, count);
    stats[0] = peak;
    stats[1] = log(sum_decays(NULL, x, count, peak));
}

static void softmax_row(SCALAR *restrict out, const SCALAR *x, int64_t count) {
    SCALAR scale = (SCALAR)(1 / sum_decays(out, x, count, peak_of(x, count)));
    for (int64_t i = 0; i < count; i++)
        out[i] *= scale;
}

/* The peak is subtracted on its own: added to the logarithm first, a large one would swallow it. */
static void log_softmax_row(SCALAR *restrict out, const SCALAR *x, int64_t count) {
    double stats[2];
    softmax_statistics(stats, x, count);
    SCALAR peak = (SCALAR)stats[0], offset = (SCALAR)stats[1];
    for (int64_t i = 0; i < count; i++)
        out[i] = x[i] - peak - offset;
}

static void softmax_gradient_row(SCALAR *restrict out, const SCALAR *y, const SCALAR *grad, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out[i] = grad[i] * y[i];
    SCALAR total = sum_run(out, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = y[i] * (grad[i] - total);
}

static void log_softmax_gradient_row(SCALAR *restrict out, const SCALAR *y, const SCALAR *grad, int64_t count) {
    SCALAR total = sum_run(grad, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = grad[i] - math_exp(y[i]) * total;
}

static void softmax_rows(const cpu_softmax *job) {
    for (int64_t r = 0; r < job->count; r++) {
        SCALAR *out = (SCALAR *)job->out + r * job->stride;
        const SCALAR *x = (const SCALAR *)job->x + r * job->stride;
        if (!job->grad) {
            (job->logarithm ? log_softmax_row : softmax_row)(out, x, job->size);
            continue;
        }
        const SCALAR *grad = (const SCALAR *)job->grad + r * job->stride;
        (job->logarithm ? log_softmax_gradient_row : softmax_gradient_row)(out, x, grad, job->size);
    }
}

static void forward_columns(const cpu_softmax *job) {
    SCALAR peaks[CPU_SOFTMAX_WIDTH], factors[CPU_SOFTMAX_WIDTH], *out = job->out;
    double totals[CPU_SOFTMAX_WIDTH];
    const SCALAR *x = job->x;
    int64_t width = job->count, stride = job->stride, end = job->size * stride;
    max_start(peaks, width);
    max_columns(peaks, &(cpu_patch){(char *)x, width, job->size, sizeof *x, stride * (int64_t)sizeof *x, DTYPE});
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) out[at + j] = math_decay(x[at + j] - peaks[j]);
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) totals[j] += out[at + j];
    }
    bool logarithm = job->logarithm;
    for (int64_t j = 0; j < width; j++)
        factors[j] = (SCALAR)(logarithm ? log(totals[j]) : 1 / totals[j]);
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) {
            out[at + j] = logarithm ? x[at + j] - peaks[j] - factors[j] : out[at + j] * factors[j];
        }
    }
}

static void backward_columns(const cpu_softmax *job) {
    double totals[CPU_SOFTMAX_WIDTH];
    SCALAR *out = job->out;
    const SCALAR *y = job->x, *grad = job->grad;
    int64_t width = job->count, stride = job->stride, end = job->size * stride;
    bool logarithm = job->logarithm;
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) totals[j] +=
            logarithm ? grad[at + j] : grad[at + j] * y[at + j];
    }
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) {
            SCALAR total = (SCALAR)totals[j];
            out[at + j] = logarithm ? grad[at + j] - math_exp(y[at + j]) * total : y[at + j] * (grad[at + j] - total);
        }
    }
}

static void softmax_columns(const cpu_softmax *job) {
    (job->grad ? backward_columns : forward_columns)(job);
}

static void loss_gradient(void *out, const void *x, int64_t count, const double stats[2], int64_t target,
                          double scale) {
    SCALAR *gradient = out, factor = (SCALAR)scale;
    decay_run(gradient, x, count, (SCALAR)stats[0], (SCALAR)stats[1]);
    SCALAR at_target = gradient[target];
    for (int64_t i = 0; i < count; i++)
        gradient[i] *= factor;
    gradient[target] = (at_target - 1) * factor;
}

static const cpu_softmax_loops softmax = {softmax_rows, softmax_columns, softmax_statistics, loss_gradient};
