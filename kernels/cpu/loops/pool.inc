/* Max pooling for SCALAR. A later element replaces the best so far if it is larger, or NaN. */

static ALWAYS_INLINE void pool_channel(SCALAR *out, int64_t *index, const SCALAR *image, int64_t channels,
                                       const cpu_window *window) {
    SCALAR best = LOWEST;
    int64_t where = window->first;
    for (int64_t r = 0; r < window->rows; r++) {
        for (int64_t c = 0; c < window->columns; c++) {
            int64_t position = window->first + r * window->row_step + c * window->column_step;
            SCALAR x = image[position * channels];
            /* Masks, because a branch here would be mispredicted half the time. */
            where ^= (where ^ position) & -(int64_t)((x > best) | is_nan(x));
            best = x > best ? x : best;
            if (__builtin_expect(is_nan(x), 0))
                best = x;
        }
    }
    *out = best;
    *index = where;
}

/* The same for a vector of channels. Positions count from the window's first, and must fit a MASK. */
static ALWAYS_INLINE void pool_vector(SCALAR *out, int64_t *indices, const SCALAR *image, int64_t channels,
                                      const cpu_window *window) {
    vector best = (vector){0} + LOWEST;
    mask_vector where = {0};
    for (int64_t r = 0; r < window->rows; r++) {
        for (int64_t c = 0; c < window->columns; c++) {
            int64_t offset = r * window->row_step + c * window->column_step;
            vector x = load_vector(image + (window->first + offset) * channels);
            mask_vector better = (mask_vector)(x > best) | unordered(x);
            best = choose_values(better, x, best);
            where = choose(better, (mask_vector){0} + (MASK)offset, where);
        }
    }
    store_vector(out, best);
    typedef int64_t index_vector __attribute__((vector_size(LANES * sizeof(int64_t))));
    index_vector positions = __builtin_convertvector(where, index_vector) + window->first;
    memcpy(indices, &positions, sizeof positions);
}

static void max_pool(void *out, int64_t *indices, const void *image, int64_t channels, const cpu_window *windows,
                     int64_t count) {
    for (int64_t w = 0; w < count; w++) {
        cpu_window window = windows[w];
        SCALAR *pixel = (SCALAR *)out + w * channels;
        int64_t *pixel_indices = indices + w * channels;
        int64_t reach = (window.rows - 1) * window.row_step + (window.columns - 1) * window.column_step;
        int64_t c = 0;
        for (; c + LANES <= channels && reach <= INT32_MAX; c += LANES)
            pool_vector(pixel + c, pixel_indices + c, (const SCALAR *)image + c, channels, &window);
        for (; c < channels; c++)
            pool_channel(pixel + c, pixel_indices + c, (const SCALAR *)image + c, channels, &window);
    }
}
