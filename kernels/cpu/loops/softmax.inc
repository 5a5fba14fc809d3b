/* Softmax, its gradient and the rows of cross-entropy, for SCALAR. The includer defines math_decay, e^x for x <= 0.
   Sums run in SCALAR over a short block, and blocks add up in double, so that long rows do not drift. */

#define SUM_BLOCK ((int64_t)(CPU_TILE_BYTES / sizeof(SCALAR)))

#define SHORT_ROW (CPU_SOFTMAX_SHORT_VECTORS * LANES)
/* A longer row would not fit the L1 cache. */
#define STREAMED_ROW (8 * SUM_BLOCK)

/* This is where a row's time goes, so it also fetches the next row, which lies `ahead` elements on. */
static __attribute__((noinline)) void decay_vectors(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak,
                                                    SCALAR offset, int64_t ahead) {
    for (int64_t i = 0; i + LANES <= count; i += LANES) {
        prefetch_ahead(x + i, 1, ahead * (int64_t)sizeof *x);
        prefetch_ahead(out + i, 1, CPU_TILE_BYTES);
        KEPT_ROLLED for (int64_t j = 0; j < LANES; j++) out[i + j] = math_decay(x[i + j] - peak - offset);
    }
}

/* out = exp(x - peak - offset), for a vector at least. A ragged end goes through the same code, so equal inputs stay
   equal. */
static void decay_run(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak, SCALAR offset, int64_t ahead) {
    decay_vectors(out, x, count, peak, offset, ahead);
    if (count % LANES != 0)
        decay_vectors(out + count - LANES, x + count - LANES, LANES, peak, offset, ahead);
}

/* Returns sum(exp(x - peak)), and leaves the terms in `out` unless it is NULL. */
static double sum_decays(SCALAR *out, const SCALAR *x, int64_t count, SCALAR peak) {
    _Alignas(VECTOR_BYTES) SCALAR tile[SUM_BLOCK + LANES];
    double total = 0;
    for (int64_t i = 0, length; i < count; i += length) {
        length = count - i < SUM_BLOCK + LANES ? count - i : SUM_BLOCK;
        SCALAR *terms = out ? out + i : tile;
        decay_run(terms, x + i, length, peak, 0, count);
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

/* For a row that is not short. It may miss a NaN, which reaches the sum anyway, and so needs one instruction a vector.
 */
static SCALAR peak_of(const SCALAR *x, int64_t count) {
    SCALAR peaks[SHORT_ROW];
    UNROLLED for (int64_t at = 0; at < SHORT_ROW; at += LANES) {
        store_vector(peaks + at, load_vector(x + count - SHORT_ROW + at));
    }
    for (const SCALAR *end = x + count - SHORT_ROW; x < end; x += SHORT_ROW) {
        UNROLLED for (int64_t at = 0; at < SHORT_ROW; at += LANES) {
            KEPT_ROLLED for (int64_t i = 0; i < LANES; i++) {
                peaks[at + i] = peaks[at + i] > x[at + i] ? peaks[at + i] : x[at + i];
            }
        }
    }
    return fold_run(CPU_FOLD_MAX, peaks, SHORT_ROW);
}

static void row_statistics(SCALAR stats[2], const SCALAR *x, int64_t count) {
    stats[0] = peak_of(x, count);
    stats[1] = (SCALAR)log(sum_decays(NULL, x, count, stats[0]));
}

static void softmax_row(SCALAR *restrict out, const SCALAR *x, int64_t count) {
    SCALAR scale = (SCALAR)(1 / sum_decays(out, x, count, peak_of(x, count)));
    for (int64_t i = 0; i < count; i++)
        out[i] *= scale;
}

/* The peak is subtracted on its own: added to the logarithm first, a large one would swallow it. */
static void log_softmax_row(SCALAR *restrict out, const SCALAR *x, int64_t count) {
    SCALAR stats[2];
    row_statistics(stats, x, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = x[i] - stats[0] - stats[1];
}

static void softmax_gradient_row(SCALAR *restrict out, const SCALAR *y, const SCALAR *grad, int64_t count) {
    double sum = 0;
    for (int64_t at = 0; at < count; at += SUM_BLOCK) {
        int64_t length = smaller(SUM_BLOCK, count - at);
        for (int64_t i = 0; i < length; i++)
            out[i] = grad[at + i] * y[at + i];
        sum += fold_run(CPU_FOLD_SUM, out, length);
    }
    SCALAR total = (SCALAR)sum;
    for (int64_t i = 0; i < count; i++)
        out[i] = y[i] * (grad[i] - total);
}

static void log_softmax_gradient_row(SCALAR *restrict out, const SCALAR *y, const SCALAR *grad, int64_t count) {
    SCALAR total = sum_run(grad, count);
    for (int64_t i = 0; i < count; i++)
        out[i] = grad[i] - math_exp(y[i]) * total;
}

/* Leaves exp(x - peak) in `out`, and sets each column's factor to the logarithm or the reciprocal of their sum. */
static void column_statistics(const cpu_softmax *job, SCALAR *restrict peaks, SCALAR *restrict factors) {
    double totals[CPU_SOFTMAX_WIDTH];
    SCALAR *out = job->out;
    const SCALAR *x = job->x;
    int64_t width = job->count, stride = job->stride, end = job->size * stride;
    max_start(peaks, width);
    max_columns(peaks, &(cpu_patch){(char *)x, width, job->size, sizeof *x, stride * (int64_t)sizeof *x, DTYPE});
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) out[at + j] = math_decay(x[at + j] - peaks[j]);
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) totals[j] += out[at + j];
    }
    if (job->logarithm) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) factors[j] = math_log((SCALAR)totals[j]);
    } else {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) factors[j] = 1 / (SCALAR)totals[j];
    }
}

static void forward_columns(const cpu_softmax *job) {
    SCALAR peaks[CPU_SOFTMAX_WIDTH], factors[CPU_SOFTMAX_WIDTH], *out = job->out;
    const SCALAR *x = job->x;
    int64_t width = job->count, stride = job->stride, end = job->size * stride;
    bool logarithm = job->logarithm;
    column_statistics(job, peaks, factors);
    for (int64_t at = 0; at < end; at += stride) {
        VECTOR_LOOP for (int64_t j = 0; j < width; j++) {
            out[at + j] = logarithm ? x[at + j] - peaks[j] - factors[j] : out[at + j] * factors[j];
        }
    }
}

/* A row of the next band, if a band is low enough for that to stay in the cache. */
static ALWAYS_INLINE void prefetch_band(const cpu_softmax *job, const SCALAR *row) {
    if (job->count < job->stride && job->size <= 64)
        prefetch_ahead(row, job->count * (int64_t)sizeof *row, job->count * (int64_t)sizeof *row);
}

static void backward_columns(const cpu_softmax *job) {
    double totals[CPU_SOFTMAX_WIDTH];
    SCALAR *out = job->out;
    const SCALAR *y = job->x, *grad = job->grad;
    int64_t width = job->count, stride = job->stride, end = job->size * stride;
    bool logarithm = job->logarithm;
    memset(totals, 0, (size_t)width * sizeof *totals);
    for (int64_t at = 0; at < end; at += stride) {
        prefetch_band(job, y + at);
        prefetch_band(job, grad + at);
        prefetch_band(job, out + at);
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

/* Short rows from row `first`, as many as fit a tile, seen as its columns. */
static cpu_patch short_rows(const void *data, int64_t first, int64_t rows, int64_t size) {
    int64_t count = smaller(rows - first, smaller(CPU_SOFTMAX_WIDTH, SUM_BLOCK / size & -LANES));
    int64_t bytes = sizeof(SCALAR);
    return (cpu_patch){(char *)data + first * size * bytes, count, size, size * bytes, bytes, DTYPE};
}

static void softmax_short_rows(const cpu_softmax *job) {
    cpu_tile out, x, grad;
    cpu_softmax columns = {&out, &x, job->grad ? &grad : NULL, job->size, 0, 0, job->logarithm, false};
    for (int64_t r = 0; r < job->count; r += columns.count) {
        cpu_patch patch = short_rows(job->x, r, job->count, job->size);
        columns.count = columns.stride = patch.columns;
        load(&x, &patch);
        if (job->grad) {
            patch = short_rows(job->grad, r, job->count, job->size);
            load(&grad, &patch);
        }
        softmax_columns(&columns);
        patch = short_rows(job->out, r, job->count, job->size);
        store(&patch, &out);
    }
}

/* Each row's terms wait in a buffer, and go out past the cache while those of the next are computed. */
static __attribute__((noinline)) void softmax_streamed_rows(const cpu_softmax *job) {
    _Alignas(VECTOR_BYTES) SCALAR terms[STREAMED_ROW];
    int64_t size = job->size;
    SCALAR scale = 0;
    for (int64_t r = 0; r <= job->count; r++) {
        const SCALAR *x = (const SCALAR *)job->x + r * size;
        SCALAR peak = r < job->count ? peak_of(x, size) : 0;
        for (int64_t i = 0; i < size; i += LANES) {
            if (r > 0) {
                vector values = load_vector(terms + i) * scale;
                stream_vector((SCALAR *)job->out + (r - 1) * size + i, &values);
            }
            if (r < job->count) {
                prefetch_ahead(x + i, 1, larger(size * (int64_t)sizeof *x, CPU_TILE_BYTES));
                KEPT_ROLLED for (int64_t j = 0; j < LANES; j++) terms[i + j] = math_decay(x[i + j] - peak);
            }
        }
        scale = 1 / sum_run(terms, size);
    }
    stream_fence();
}

static void softmax_rows(const cpu_softmax *job) {
    if (job->size < SHORT_ROW) {
        softmax_short_rows(job);
        return;
    }
    if (job->streams && !job->grad && !job->logarithm && job->size <= STREAMED_ROW) {
        softmax_streamed_rows(job);
        return;
    }
    for (int64_t r = 0; r < job->count; r++) {
        SCALAR *out = (SCALAR *)job->out + r * job->size;
        const SCALAR *x = (const SCALAR *)job->x + r * job->size;
        if (!job->grad) {
            (job->logarithm ? log_softmax_row : softmax_row)(out, x, job->size);
            continue;
        }
        const SCALAR *grad = (const SCALAR *)job->grad + r * job->size;
        (job->logarithm ? log_softmax_gradient_row : softmax_gradient_row)(out, x, grad, job->size);
    }
}

static void statistics(const cpu_logits *logits) {
    SCALAR *stats = logits->stats, peaks[CPU_SOFTMAX_WIDTH], logarithms[CPU_SOFTMAX_WIDTH];
    if (logits->size >= SHORT_ROW) {
        for (int64_t r = 0; r < logits->rows; r++)
            row_statistics(stats + 2 * r, (const SCALAR *)logits->x + r * logits->size, logits->size);
        return;
    }
    cpu_tile x;
    cpu_softmax columns = {.out = &x, .x = &x, .size = logits->size, .logarithm = true};
    for (int64_t r = 0; r < logits->rows; r += columns.count) {
        cpu_patch patch = short_rows(logits->x, r, logits->rows, logits->size);
        columns.count = columns.stride = patch.columns;
        load(&x, &patch);
        column_statistics(&columns, peaks, logarithms);
        for (int64_t j = 0; j < columns.count; j++) {
            stats[2 * (r + j)] = peaks[j];
            stats[2 * (r + j) + 1] = logarithms[j];
        }
    }
}

static void short_loss_gradient(void *out, const cpu_logits *logits, const int64_t *targets, const double *scales) {
    _Alignas(VECTOR_BYTES) SCALAR x[SUM_BLOCK];
    for (int64_t r = 0, width; r < logits->rows; r += width) {
        const SCALAR *stats = (const SCALAR *)logits->stats + 2 * r;
        cpu_patch patch = short_rows(logits->x, r, logits->rows, logits->size);
        width = patch.columns;
        load(x, &patch);
        for (int64_t i = 0; i < logits->size; i++) {
            VECTOR_LOOP for (int64_t j = 0; j < width; j++) {
                SCALAR chance = math_decay(x[i * width + j] - stats[2 * j] - stats[2 * j + 1]);
                x[i * width + j] = (targets[r + j] == i ? chance - 1 : chance) * (SCALAR)scales[r + j];
            }
        }
        patch = short_rows(out, r, logits->rows, logits->size);
        store(&patch, x);
    }
}

static void loss_gradient(void *out, const cpu_logits *logits, const int64_t *targets, const double *scales) {
    int64_t size = logits->size;
    if (size < SHORT_ROW) {
        short_loss_gradient(out, logits, targets, scales);
        return;
    }
    for (int64_t r = 0; r < logits->rows; r++) {
        const SCALAR *stats = (const SCALAR *)logits->stats + 2 * r;
        SCALAR *gradient = (SCALAR *)out + r * size, scale = (SCALAR)scales[r];
        decay_run(gradient, (const SCALAR *)logits->x + r * size, size, stats[0], stats[1], size);
        if (targets[r] >= 0 && targets[r] < size)
            gradient[targets[r]] -= 1;
        for (int64_t i = 0; i < size; i++)
            gradient[i] *= scale;
    }
}

static const cpu_softmax_loops softmax = {softmax_rows, softmax_columns, statistics, loss_gradient};
