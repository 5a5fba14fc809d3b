/* Attention's small products, for SCALAR. The register tile has the shape of panel.c's, but takes plain strides and
   either type, and prefetches nothing, since its operands are already in the cache. */

#define BYTES ((int64_t)sizeof(SCALAR))
#define WORDS (BYTES / 4)
#define LANES (VECTOR_BYTES / BYTES)
#define TILE_ROWS 6
#define TILE_VECTORS (VECTOR_REGISTERS / 8)

typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));

/* These two touch at most a vector, and nothing past `count` elements. */
static ALWAYS_INLINE vector load_some(const SCALAR *from, int64_t count) {
    return (vector)load_some_floats((const float *)from, count * WORDS);
}

static ALWAYS_INLINE void store_some(SCALAR *to, vector values, int64_t count) {
    store_some_floats((float *)to, (float_vector)values, count * WORDS);
}

/* c[i * c_pitch + j] is set to, or gains, the sum over k of a[i * a_pitch + k * a_step] * b[k * b_pitch + j].
   The rows of `b` are read to the end of their last vector. */
typedef struct product {
    SCALAR *c;
    const SCALAR *a, *b;
    int64_t rows, columns, depth;
    int64_t c_pitch, a_pitch, a_step, b_pitch;
    bool accumulate;
} product;

/* `rows` and `vectors` are constants. */
static ALWAYS_INLINE void multiply_tile(const product *panel, int64_t first, int64_t rows, int64_t vectors) {
    vector sums[TILE_ROWS][TILE_VECTORS];
    const SCALAR *a = panel->a + first * panel->a_pitch, *b = panel->b;
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) sums[i][v] = (vector){0};
    }
    for (int64_t k = 0; k < panel->depth; k++, a += panel->a_step, b += panel->b_pitch) {
        vector terms[TILE_VECTORS];
        UNROLLED for (int64_t v = 0; v < vectors; v++) terms[v] = load_some(b + v * LANES, LANES);
        UNROLLED for (int64_t i = 0; i < rows; i++) {
            UNROLLED for (int64_t v = 0; v < vectors; v++) sums[i][v] += a[i * panel->a_pitch] * terms[v];
        }
    }
    UNROLLED for (int64_t i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            SCALAR *c = panel->c + (first + i) * panel->c_pitch + v * LANES;
            int64_t count = v == vectors - 1 ? panel->columns - v * LANES : LANES;
            store_some(c, panel->accumulate ? sums[i][v] + load_some(c, count) : sums[i][v], count);
        }
    }
}

static ALWAYS_INLINE void multiply_panel(const product *panel, int64_t vectors) {
    int64_t row = 0;
    /* Eight rows are better taken as two fours than as a six and a two. */
    for (; row + TILE_ROWS <= panel->rows && row + 8 != panel->rows; row += TILE_ROWS)
        multiply_tile(panel, row, TILE_ROWS, vectors);
    for (; row + 4 <= panel->rows; row += 4)
        multiply_tile(panel, row, 4, vectors);
    for (; row < panel->rows; row++)
        multiply_tile(panel, row, 1, vectors);
}

static void multiply(product panel) {
    while (panel.columns > 0) {
        int64_t needed = divide_up(panel.columns, LANES);
        int64_t vectors = needed >= TILE_VECTORS ? TILE_VECTORS : needed >= 2 ? 2 : 1;
        if (vectors == TILE_VECTORS)
            multiply_panel(&panel, TILE_VECTORS);
        else if (vectors == 1)
            multiply_panel(&panel, 1);
        else
            multiply_panel(&panel, 2);
        panel.b += vectors * LANES;
        panel.c += vectors * LANES;
        panel.columns -= vectors * LANES;
    }
}

static ALWAYS_INLINE SCALAR sum_lanes(vector sums) {
    UNROLLED for (int64_t distance = LANES / 2; distance > 0; distance /= 2) {
        vector other;
        UNROLLED for (int64_t lane = 0; lane < LANES; lane++) other[lane] = sums[lane ^ distance];
        sums += other;
    }
    return sums[0];
}

static ALWAYS_INLINE SCALAR dot(const SCALAR *a, const SCALAR *b, int64_t count) {
    vector sums = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums += load_some(a + i, LANES) * load_some(b + i, LANES);
    if (i < count)
        sums += load_some(a + i, count - i) * load_some(b + i, count - i);
    return sum_lanes(sums);
}
