/* Max pooling for SCALAR. A later element replaces the best so far if it is larger, or NaN. */

/* Finds the maximum first and then its place, since doing both at once compiles to a branch that cannot be predicted.
 */
static ALWAYS_INLINE void pool_channel(SCALAR *out, int64_t *index, const SCALAR *image, int64_t pixel_stride,
                                       const cpu_window *window) {
    SCALAR best = LOWEST;
    int64_t where = window->first, last_nan = -1;
    for (int64_t r = 0; r < window->rows; r++) {
        for (int64_t c = 0; c < window->columns; c++) {
            SCALAR x = image[(window->first + r * window->row_step + c * window->column_step) * pixel_stride];
            best = x > best ? x : best;
        }
    }
    for (int64_t r = window->rows - 1; r >= 0; r--) {
        for (int64_t c = window->columns - 1; c >= 0; c--) {
            int64_t position = window->first + r * window->row_step + c * window->column_step;
            SCALAR x = image[position * pixel_stride];
            where ^= (where ^ position) & -(int64_t)(x >= best);
            last_nan = is_nan(x) ? larger(last_nan, position) : last_nan;
        }
    }
    *index = last_nan < 0 ? where : last_nan;
    *out = image[*index * pixel_stride];
}

/* The same for a vector of channels, which are adjacent or else a plane apart. Positions count from the window's first,
   and must fit a MASK. */
static ALWAYS_INLINE void pool_vector(const cpu_pooling *job, int64_t pixel, int64_t channel, const cpu_window *window,
                                      bool adjacent) {
    int64_t pixel_stride = adjacent ? job->channels : 1, in_stride = adjacent ? 1 : job->input_plane;
    const SCALAR *first = (const SCALAR *)job->image + window->first * pixel_stride + channel * in_stride;
    vector best = (vector){0} + LOWEST, x = {0};
    mask_vector where = {0};
    for (int64_t r = 0; r < window->rows; r++) {
        for (int64_t c = 0; c < window->columns; c++) {
            int64_t offset = r * window->row_step + c * window->column_step;
            if (adjacent) {
                x = load_vector(first + offset * pixel_stride);
            } else {
                UNROLLED for (int64_t lane = 0; lane < LANES; lane++) x[lane] = first[offset + lane * in_stride];
            }
            mask_vector better = (mask_vector)(x > best) | unordered(x);
            best = choose_values(better, x, best);
            where = choose(better, (mask_vector){0} + (MASK)offset, where);
        }
    }
    int64_t out_stride = adjacent ? 1 : job->output_plane, at = pixel * pixel_stride + channel * out_stride;
    SCALAR maxima[LANES], *out = (SCALAR *)job->out + at;
    MASK offsets[LANES];
    int64_t *indices = job->indices + at, start = window->first;
    store_vector(maxima, best);
    memcpy(offsets, &where, sizeof offsets);
    KEPT_ROLLED for (int64_t lane = 0; lane < LANES; lane++) {
        out[lane * out_stride] = maxima[lane];
        indices[lane * out_stride] = start + offsets[lane];
    }
}

/* A ragged last vector overlaps the one before it. */
static ALWAYS_INLINE void pool_windows(const cpu_pooling *shared, bool adjacent) {
    cpu_pooling job = *shared; /* a copy that the indices cannot alias */
    for (int64_t w = 0; w < job.count; w++) {
        cpu_window window = job.windows[w];
        int64_t reach = (window.rows - 1) * window.row_step + (window.columns - 1) * window.column_step;
        if (job.channels >= LANES && reach <= INT32_MAX) {
            for (int64_t c = 0; c < job.channels; c += LANES)
                pool_vector(&job, w, smaller(c, job.channels - LANES), &window, adjacent);
            continue;
        }
        for (int64_t c = 0; c < job.channels; c++) {
            int64_t at = adjacent ? w * job.channels + c : w + c * job.output_plane;
            const SCALAR *image = (const SCALAR *)job.image + (adjacent ? c : c * job.input_plane);
            pool_channel((SCALAR *)job.out + at, job.indices + at, image, adjacent ? job.channels : 1, &window);
        }
    }
}

static void max_pool(const cpu_pooling *job) {
    if (job->input_plane == 0)
        pool_windows(job, true);
    else
        pool_windows(job, false);
}
