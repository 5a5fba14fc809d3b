/* Max and average pooling. The includer defines SCALAR, its LOWEST value, the integer MASK of the same size, and NAME.
   They are undefined again at the end. */

#define LANES ((int64_t)(VECTOR_BYTES / sizeof(SCALAR)))
/* This many vectors of adjacent channels share one walk over a window. Their maxima and places take 8 registers. */
#define MOST_VECTORS 4
#define VALUES NAME(values)
#define MASKS NAME(masks)

typedef SCALAR VALUES __attribute__((vector_size(VECTOR_BYTES)));
typedef MASK MASKS __attribute__((vector_size(VECTOR_BYTES)));

/* ---- Maxima. A later element replaces the best so far if it is larger, or NaN. ---- */

/* Finds the maximum first and then its place, since doing both at once compiles to a branch that cannot be predicted.
 */
static ALWAYS_INLINE void NAME(find_in_channel)(const pool_maxima *job, pool_window window, const SCALAR *image,
                                                int64_t pixel_stride, int64_t at) {
    const int64_t *steps = job->steps;
    SCALAR best = LOWEST;
    int64_t where = window.first, last_nan = -1;
    for (int64_t z = 0; z < job->slices; z++) {
        for (int64_t y = 0; y < job->rows; y++) {
            int64_t row = window.first + z * steps[WINDOW_Z] + y * steps[WINDOW_Y];
            for (int64_t x = 0; x < window.columns; x++) {
                SCALAR value = image[(row + x * steps[WINDOW_X]) * pixel_stride];
                best = value > best ? value : best;
            }
        }
    }
    for (int64_t z = job->slices - 1; z >= 0; z--) {
        for (int64_t y = job->rows - 1; y >= 0; y--) {
            int64_t row = window.first + z * steps[WINDOW_Z] + y * steps[WINDOW_Y];
            for (int64_t x = window.columns - 1; x >= 0; x--) {
                int64_t position = row + x * steps[WINDOW_X];
                SCALAR value = image[position * pixel_stride], copy = value;
                where ^= (where ^ position) & -(int64_t)(value >= best);
                last_nan = value != copy ? larger(last_nan, position) : last_nan;
            }
        }
    }
    where = last_nan < 0 ? where : last_nan;
    job->indices[at] = where;
    ((SCALAR *)job->out)[at] = image[where * pixel_stride];
}

/* Writes a vector of channels' maxima, and their offsets from position `first`. */
static ALWAYS_INLINE void NAME(store_maxima)(const pool_maxima *job, int64_t at, int64_t stride, VALUES best,
                                             MASKS where, int64_t first) {
    SCALAR maxima[LANES], *out = (SCALAR *)job->out + at;
    MASK offsets[LANES];
    int64_t *indices = job->indices + at;
    memcpy(maxima, &best, sizeof maxima);
    memcpy(offsets, &where, sizeof offsets);
    KEPT_ROLLED for (int64_t lane = 0; lane < LANES; lane++) {
        out[lane * stride] = maxima[lane];
        indices[lane * stride] = first + offsets[lane];
    }
}

/* find_in_channel for up to MOST_VECTORS vectors of channels, which are adjacent or else a plane apart. Offsets count
   from the window's first position, and must fit a MASK. */
static ALWAYS_INLINE void NAME(find_in_vectors)(const pool_maxima *job, int64_t pixel, int64_t channel, int64_t vectors,
                                                bool adjacent) {
    pool_window window = job->windows[pixel];
    int64_t pixel_stride = adjacent ? job->channels : 1, in_stride = adjacent ? 1 : job->input_plane;
    const SCALAR *first = (const SCALAR *)job->image + window.first * pixel_stride + channel * in_stride;
    VALUES best[MOST_VECTORS], values = {0};
    MASKS where[MOST_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        best[v] = (VALUES){0} + LOWEST;
        where[v] = (MASKS){0};
    }
    for (int64_t z = 0; z < job->slices; z++) {
        for (int64_t y = 0; y < job->rows; y++) {
            for (int64_t x = 0; x < window.columns; x++) {
                int64_t offset = z * job->steps[WINDOW_Z] + y * job->steps[WINDOW_Y] + x * job->steps[WINDOW_X];
                if (adjacent)
                    prefetch_ahead(first + offset * pixel_stride, vectors * VECTOR_BYTES, 2 * CPU_TILE_BYTES);
                UNROLLED for (int64_t v = 0; v < vectors; v++) {
                    if (adjacent) {
                        memcpy(&values, first + offset * pixel_stride + v * LANES, sizeof values);
                    } else {
                        UNROLLED for (int64_t i = 0; i < LANES; i++) values[i] =
                            first[offset + (v * LANES + i) * in_stride];
                    }
                    VALUES copy = values;
                    MASKS better = (MASKS)(values > best[v]) | (MASKS)(values != copy);
                    best[v] = (VALUES)((better & (MASKS)values) | (~better & (MASKS)best[v]));
                    where[v] = (better & (MASK)offset) | (~better & where[v]);
                }
            }
        }
    }
    int64_t out_stride = adjacent ? 1 : job->output_plane, at = pixel * pixel_stride + channel * out_stride;
    if (adjacent) {
        prefetch_ahead((SCALAR *)job->out + at, vectors * VECTOR_BYTES, CPU_TILE_BYTES / 2);
        prefetch_ahead(job->indices + at, vectors * LANES * (int64_t)sizeof *job->indices, CPU_TILE_BYTES);
    }
    UNROLLED for (int64_t v = 0; v < vectors; v++)
        NAME(store_maxima)(job, at + v * LANES * out_stride, out_stride, best[v], where[v], window.first);
}

/* A ragged last vector overlaps the one before it. */
static ALWAYS_INLINE void NAME(find_maxima)(const pool_maxima *shared, bool adjacent, bool flat) {
    pool_maxima job = *shared; /* a copy that the indices cannot alias */
    job.slices = flat ? 1 : job.slices;
    int64_t last_row = (job.slices - 1) * job.steps[WINDOW_Z] + (job.rows - 1) * job.steps[WINDOW_Y];
    for (int64_t w = 0; w < job.count; w++) {
        if (job.channels >= LANES && last_row + (job.windows[w].columns - 1) * job.steps[WINDOW_X] <= INT32_MAX) {
            int64_t c = 0;
            for (; adjacent && c + MOST_VECTORS * LANES <= job.channels; c += MOST_VECTORS * LANES)
                NAME(find_in_vectors)(&job, w, c, MOST_VECTORS, true);
            for (; c < job.channels; c += LANES)
                NAME(find_in_vectors)(&job, w, smaller(c, job.channels - LANES), 1, adjacent);
            continue;
        }
        for (int64_t c = 0; c < job.channels; c++) {
            int64_t at = adjacent ? w * job.channels + c : w + c * job.output_plane;
            const SCALAR *image = (const SCALAR *)job.image + (adjacent ? c : c * job.input_plane);
            NAME(find_in_channel)(&job, job.windows[w], image, adjacent ? job.channels : 1, at);
        }
    }
}

/* Volumes are never channels-last. */
static void NAME(maxima)(const pool_maxima *job) {
    if (job->input_plane == 0)
        NAME(find_maxima)(job, true, true);
    else if (job->slices == 1)
        NAME(find_maxima)(job, false, true);
    else
        NAME(find_maxima)(job, false, false);
}

/* ---- Sums ---- */

/* out[i] = the sum of in[i + j * outer_stride + k * stride], for j below `outer` and k below `taps`, over a divisor. */
static ALWAYS_INLINE void NAME(add_taps)(SCALAR *out, const SCALAR *in, int64_t length, int64_t outer,
                                         int64_t outer_stride, int64_t taps, int64_t stride, int64_t divisor) {
    for (int64_t i = 0; length < LANES && i < length; i++) {
        SCALAR sum = 0;
        for (int64_t j = 0; j < outer; j++)
            for (int64_t k = 0; k < taps; k++)
                sum += in[i + j * outer_stride + k * stride];
        out[i] = divisor == 1 ? sum : sum / (SCALAR)divisor;
    }
    for (int64_t i = 0; length >= LANES && i < length; i += LANES) {
        int64_t at = smaller(i, length - LANES);
        VALUES sums = {0}, values;
        for (int64_t j = 0; j < outer; j++) {
            for (int64_t k = 0; k < taps; k++) {
                memcpy(&values, in + at + j * outer_stride + k * stride, sizeof values);
                sums += values;
            }
        }
        sums = divisor == 1 ? sums : sums / (SCALAR)divisor;
        memcpy(out + at, &sums, sizeof sums);
    }
}

static void NAME(add_rows)(void *out, const pool_rows *rows) {
    NAME(add_taps)(out, rows->first, rows->length, rows->slices, rows->slice_stride, rows->rows, rows->length, 1);
}

static void NAME(add_runs)(void *results, const void *row, const pool_runs *runs, int64_t divisor) {
    SCALAR *out = results;
    int64_t channels = runs->channels;
    for (const pool_run *run = runs->at, *end = run + runs->count; run < end; out += run++->length) {
        const SCALAR *first = (const SCALAR *)row + run->first;
        NAME(add_taps)(out, first, run->length, 1, 0, run->taps, channels, divisor * run->divisor);
    }
}

#undef LANES
#undef MOST_VECTORS
#undef VALUES
#undef MASKS
#undef SCALAR
#undef MASK
#undef LOWEST
#undef NAME
