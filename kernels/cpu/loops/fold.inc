/* Sums, products and extremes of SCALAR, along the rows or down the columns of a patch. `fold` is always constant. */

static ALWAYS_INLINE SCALAR fold_identity(cpu_fold fold) {
    if (fold == CPU_FOLD_SUM)
        return 0;
    if (fold == CPU_FOLD_PRODUCT)
        return 1;
    return fold == CPU_FOLD_MAX ? LOWEST : HIGHEST;
}

static ALWAYS_INLINE SCALAR fold_two(cpu_fold fold, SCALAR a, SCALAR b) {
    if (fold == CPU_FOLD_SUM)
        return a + b;
    if (fold == CPU_FOLD_PRODUCT)
        return a * b;
    return fold == CPU_FOLD_MAX ? NAME(maximum)(a, b) : NAME(minimum)(a, b);
}

static ALWAYS_INLINE vector fold_vectors(cpu_fold fold, vector a, vector b) {
    if (fold == CPU_FOLD_SUM)
        return a + b;
    if (fold == CPU_FOLD_PRODUCT)
        return a * b;
    return choose_values((mask_vector)(fold == CPU_FOLD_MAX ? a > b : a < b) | unordered(a), a, b);
}

/* Four vectors of partial totals hide the latency of an addition. */
static ALWAYS_INLINE SCALAR fold_run(cpu_fold fold, const SCALAR *x, int64_t count) {
    SCALAR total = fold_identity(fold);
    int64_t i = 0;
    if (count >= LANES) {
        vector a = (vector){0} + total, b = a, c = a, d = a;
        for (; i + 4 * LANES <= count; i += 4 * LANES) {
            prefetch_ahead(x + i, 4 * VECTOR_BYTES, CPU_TILE_BYTES);
            a = fold_vectors(fold, a, load_vector(x + i));
            b = fold_vectors(fold, b, load_vector(x + i + LANES));
            c = fold_vectors(fold, c, load_vector(x + i + 2 * LANES));
            d = fold_vectors(fold, d, load_vector(x + i + 3 * LANES));
        }
        if (i > 0)
            a = fold_vectors(fold, fold_vectors(fold, a, b), fold_vectors(fold, c, d));
        for (; i + LANES <= count; i += LANES)
            a = fold_vectors(fold, a, load_vector(x + i));
        UNROLLED for (int64_t step = LANES / 2; step > 0; step /= 2) {
            UNROLLED for (int64_t lane = 0; lane < LANES; lane++) b[lane] = a[lane ^ step];
            a = fold_vectors(fold, a, b);
        }
        total = a[0];
    }
    for (; i < count; i++)
        total = fold_two(fold, total, x[i]);
    return total;
}

static ALWAYS_INLINE const SCALAR *patch_row(const cpu_patch *patch, int64_t row) {
    return (const SCALAR *)(patch->data + row * patch->row_stride);
}

static ALWAYS_INLINE void fold_start(cpu_fold fold, SCALAR *totals, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        totals[i] = fold_identity(fold);
}

static ALWAYS_INLINE void fold_rows(cpu_fold fold, SCALAR *totals, const cpu_patch *patch) {
    for (int64_t r = 0; r < patch->rows; r++)
        totals[r] = fold_two(fold, totals[r], fold_run(fold, patch_row(patch, r), patch->columns));
}

/* Eight rows at a time, as a tree: fewer passes over the totals, and a shorter chain of roundings. */
static ALWAYS_INLINE void fold_columns(cpu_fold fold, SCALAR *restrict totals, const cpu_patch *patch) {
    int64_t columns = patch->columns, step = patch->row_stride / (int64_t)sizeof(SCALAR);
    int64_t whole_rows = patch->rows & -8, whole_columns = columns & -LANES;
    int64_t ahead = larger(8 * patch->row_stride, CPU_TILE_BYTES);
    for (int64_t r = 0; r < whole_rows; r += 8) {
        for (int64_t j = 0; j < whole_columns; j += LANES) {
            vector pairs[4];
            UNROLLED for (int64_t i = 0; i < 4; i++) {
                const SCALAR *x = patch_row(patch, r + 2 * i) + j;
                prefetch_ahead(x, 1, ahead);
                prefetch_ahead(x + step, 1, ahead);
                pairs[i] = fold_vectors(fold, load_vector(x), load_vector(x + step));
            }
            vector all =
                fold_vectors(fold, fold_vectors(fold, pairs[0], pairs[1]), fold_vectors(fold, pairs[2], pairs[3]));
            store_vector(totals + j, fold_vectors(fold, load_vector(totals + j), all));
        }
    }
    for (int64_t j = whole_columns; j < columns; j++) {
        SCALAR even = fold_identity(fold), odd = fold_identity(fold);
        for (int64_t r = 0; r < whole_rows; r += 2) {
            even = fold_two(fold, even, patch_row(patch, r)[j]);
            odd = fold_two(fold, odd, patch_row(patch, r + 1)[j]);
        }
        totals[j] = fold_two(fold, totals[j], fold_two(fold, even, odd));
    }
    for (int64_t r = whole_rows; r < patch->rows; r++) {
        const SCALAR *x = patch_row(patch, r);
        VECTOR_LOOP for (int64_t j = 0; j < columns; j++) totals[j] = fold_two(fold, totals[j], x[j]);
    }
}

/* Whether `x` replaces an earlier `best`: the first NaN wins, or else the first extreme. */
static ALWAYS_INLINE bool beats(cpu_fold fold, SCALAR x, SCALAR best) {
    return !(is_nan(best) | (fold == CPU_FOLD_MAX ? x <= best : x >= best));
}

/* The extreme comes from vector code, and only a row that improves on `best` is searched for it. */
static ALWAYS_INLINE void find_in_rows(cpu_fold fold, SCALAR *best, int64_t *positions, const cpu_patch *patch,
                                       int64_t first) {
    for (int64_t r = 0; r < patch->rows; r++) {
        const SCALAR *x = patch_row(patch, r);
        SCALAR extreme = fold_run(fold, x, patch->columns);
        if (!beats(fold, extreme, best[r]))
            continue;
        int64_t j = 0;
        while (j + 1 < patch->columns && x[j] != extreme && !is_nan(x[j]))
            j++;
        best[r] = x[j];
        positions[r] = first + j;
    }
}

static ALWAYS_INLINE void find_in_columns(cpu_fold fold, SCALAR *restrict best, int64_t *restrict positions,
                                          const cpu_patch *patch, int64_t first) {
    for (int64_t r = 0, columns = patch->columns; r < patch->rows; r++) {
        const SCALAR *x = patch_row(patch, r);
        VECTOR_LOOP for (int64_t j = 0; j < columns; j++) {
            bool better = beats(fold, x[j], best[j]);
            best[j] = better ? x[j] : best[j];
            positions[j] = better ? first + r : positions[j];
        }
    }
}

/* Each of these binds `fold` in one of the functions above. */
#define BIND_START(name, fold)                                                                                         \
    static void name(void *totals, int64_t count) {                                                                    \
        fold_start(fold, totals, count);                                                                               \
    }
#define BIND_FOLD(name, function, fold)                                                                                \
    static void name(void *totals, const cpu_patch *patch) {                                                           \
        function(fold, totals, patch);                                                                                 \
    }
#define BIND_FIND(name, function, fold)                                                                                \
    static void name(void *best, int64_t *positions, const cpu_patch *patch, int64_t first) {                          \
        function(fold, best, positions, patch, first);                                                                 \
    }

BIND_START(sum_start, CPU_FOLD_SUM)
BIND_START(product_start, CPU_FOLD_PRODUCT)
BIND_START(max_start, CPU_FOLD_MAX)
BIND_START(min_start, CPU_FOLD_MIN)
BIND_FOLD(sum_rows, fold_rows, CPU_FOLD_SUM)
BIND_FOLD(product_rows, fold_rows, CPU_FOLD_PRODUCT)
BIND_FOLD(max_rows, fold_rows, CPU_FOLD_MAX)
BIND_FOLD(min_rows, fold_rows, CPU_FOLD_MIN)
BIND_FOLD(sum_columns, fold_columns, CPU_FOLD_SUM)
BIND_FOLD(product_columns, fold_columns, CPU_FOLD_PRODUCT)
BIND_FOLD(max_columns, fold_columns, CPU_FOLD_MAX)
BIND_FOLD(min_columns, fold_columns, CPU_FOLD_MIN)
BIND_FIND(find_max_in_rows, find_in_rows, CPU_FOLD_MAX)
BIND_FIND(find_min_in_rows, find_in_rows, CPU_FOLD_MIN)
BIND_FIND(find_max_in_columns, find_in_columns, CPU_FOLD_MAX)
BIND_FIND(find_min_in_columns, find_in_columns, CPU_FOLD_MIN)

static const cpu_fold_loops folds[CPU_FOLD_COUNT] = {
    [CPU_FOLD_SUM] = {sum_start, sum_rows, sum_columns, NULL, NULL},
    [CPU_FOLD_PRODUCT] = {product_start, product_rows, product_columns, NULL, NULL},
    [CPU_FOLD_MAX] = {max_start, max_rows, max_columns, find_max_in_rows, find_max_in_columns},
    [CPU_FOLD_MIN] = {min_start, min_rows, min_columns, find_min_in_rows, find_min_in_columns},
};
