/* What attention's passes share: a block of queries, its workspace, and its scores against a step of keys. */

#define BLOCK ATTENTION_BLOCK
#define HIDDEN (-(SCALAR)INFINITY)

/* Where a causal mask crosses a block, each half of its keys skips the queries that cannot see it. */
#define DIAGONAL_STEP (BLOCK / 2)

/* A loop over whole vectors. */
#define FOR_LANES(c, count) VECTOR_LOOP for (int64_t c = 0, c##_end = (count) & -LANES; (c) < c##_end; (c)++)

/* Buffers named for rows are contiguous matrices. The others have a pitch of BLOCK, and a lane for each query. */
typedef struct block {
    const attention_problem *problem;
    int64_t matrix, first, count;
    int64_t width; /* the count, in whole vectors */
    SCALAR *query_rows, *grad_rows, *key_rows, *value_rows;
    SCALAR *queries, *grads;
    SCALAR *results; /* the output, or the gradient of the queries */
    SCALAR *scores, *slopes, *spare;
    SCALAR *totals; /* of the mask's gradient */
    SCALAR *peaks, *sums, *logs, *deltas;
} block;

/* Some keys, and the lanes from `from` on, whose queries can see them. */
typedef struct step {
    int64_t first, count;
    int64_t from, lanes;
    const SCALAR *keys, *values;
} step;

/* ---- Moving data ---- */

static block block_at(const attention_problem *problem, int64_t matrix, int64_t first, SCALAR *workspace) {
    block b = {.problem = problem, .matrix = matrix, .first = first, .count = smaller(BLOCK, problem->queries - first)};
    b.width = round_up(b.count, LANES);
    int64_t keys = problem->key_size, values = problem->value_size;
    SCALAR **buffers[] = {&b.query_rows, &b.grad_rows, &b.key_rows, &b.value_rows, &b.queries,
                          &b.grads,      &b.results,   &b.scores,   &b.slopes,     &b.spare,
                          &b.totals,     &b.peaks,     &b.sums,     &b.logs,       &b.deltas};
    /* The extra rows keep buffers of one size out of the same sets of the cache. */
    int64_t rows[] = {keys + 1,  values + 1, keys + 1, values + 1, keys, values, keys + values, BLOCK + 1, BLOCK + 1,
                      BLOCK + 1, BLOCK + 1,  1,        1,          1,    1};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; workspace += rows[i++] * BLOCK)
        *buffers[i] = workspace;
    return b;
}

static cpu_patch rows_of(const attention_problem *problem, int role, int64_t matrix, int64_t first, int64_t count) {
    const attention_array *array = &problem->arrays[role];
    int64_t size = element_size(array->dtype), offset = attention_offset(problem, role, matrix);
    return (cpu_patch){(char *)array->data + (offset + first * array->row_stride) * size,
                       array->columns,
                       count,
                       array->column_stride * size,
                       array->row_stride * size,
                       array->dtype};
}

static cpu_patch block_rows(const block *b, int role) {
    return rows_of(b->problem, role, b->matrix, b->first, b->count);
}

static void load_patch(SCALAR *rows, cpu_patch patch) {
    if (patch.rows > 0 && patch.columns > 0)
        loops_for(DTYPE)->load(rows, &patch);
}

static void store_patch(cpu_patch patch, const SCALAR *rows) {
    if (patch.rows > 0 && patch.columns > 0)
        loops_for(DTYPE)->store(&patch, rows);
}

static const SCALAR *rows_in_place_or(SCALAR *buffer, cpu_patch patch) {
    if (patch_is_run_of(&patch, DTYPE))
        return (const SCALAR *)patch.data;
    load_patch(buffer, patch);
    return buffer;
}

static cpu_patch patch_of_rows(const block *b, const SCALAR *rows, int64_t size) {
    return (cpu_patch){(char *)rows, size, b->count, BYTES, size * BYTES, DTYPE};
}

static cpu_patch patch_of_lanes(const block *b, const SCALAR *lanes, int64_t size) {
    return (cpu_patch){(char *)lanes, size, b->count, BLOCK * BYTES, BYTES, DTYPE};
}

/* Spare lanes get zeros, since whatever the workspace held could be subnormal and slow. */
static void rows_to_lanes(const block *b, SCALAR *lanes, const SCALAR *rows, int64_t size) {
    for (int64_t i = 0; i < size && b->count < b->width; i++)
        store_some(lanes + i * BLOCK + b->width - LANES, (vector){0}, LANES);
    cpu_patch to = patch_of_lanes(b, lanes, size), from = patch_of_rows(b, rows, size);
    cpu_active->move(&to, &from);
}

/* `rows` is a buffer to convert through. */
static void store_lanes(const block *b, cpu_patch patch, const SCALAR *lanes, SCALAR *rows) {
    cpu_patch from = patch_of_lanes(b, lanes, patch.columns), staged = patch_of_rows(b, rows, patch.columns);
    cpu_active->move(patch.dtype == DTYPE ? &patch : &staged, &from);
    if (patch.dtype != DTYPE)
        store_patch(patch, rows);
}

static void scale_run(SCALAR *values, int64_t count, SCALAR factor) {
    FOR_LANES (i, round_up(count, LANES))
        values[i] *= factor;
}

static void scale_lanes(SCALAR *lanes, int64_t rows, const SCALAR *factors, int64_t count) {
    for (int64_t i = 0; i < rows; i++)
        FOR_LANES (c, count)
            lanes[i * BLOCK + c] *= factors[c];
}

static void fill_lanes(SCALAR *lanes, SCALAR value) {
    FOR_LANES (c, BLOCK)
        lanes[c] = value;
}

static SCALAR sum_of_row(const SCALAR *row) {
    vector sums = {0};
    for (int64_t c = 0; c < BLOCK; c += LANES)
        sums += load_some(row + c, LANES);
    return sum_lanes(sums);
}

static SCALAR *statistics_of(const block *b, bool logs) {
    const attention_problem *problem = b->problem;
    return (SCALAR *)problem->statistics + (logs * problem->matrices + b->matrix) * problem->queries + b->first;
}

static SCALAR *deltas_of(const block *b) {
    return (SCALAR *)b->problem->deltas + b->matrix * b->problem->queries + b->first;
}

/* ---- Scores ---- */

static void load_queries(const block *b) {
    load_patch(b->query_rows, block_rows(b, ATTENTION_QUERY));
    scale_run(b->query_rows, b->count * b->problem->key_size, (SCALAR)b->problem->scale);
}

static int64_t key_end(const block *b) {
    return attention_key_end(b->problem, b->first + b->count);
}

static step step_at(const block *b, int64_t first) {
    const attention_problem *problem = b->problem;
    bool diagonal = problem->causal && first >= b->first;
    step s = {.first = first, .count = smaller(diagonal ? DIAGONAL_STEP : BLOCK, key_end(b) - first)};
    s.from = diagonal ? first - b->first : 0;
    s.lanes = b->width - s.from;
    s.keys = rows_in_place_or(b->key_rows, rows_of(problem, ATTENTION_KEY, b->matrix, first, s.count));
    s.values = rows_in_place_or(b->value_rows, rows_of(problem, ATTENTION_VALUE, b->matrix, first, s.count));
    return s;
}

/* The numbers to add to a step's scores, with a row for each query. */
static void load_mask(const block *b, const step *s, SCALAR *rows) {
    cpu_patch patch = block_rows(b, ATTENTION_MASK);
    patch.data += s->first * patch.column_stride;
    patch.columns = s->count;
    load_patch(rows, patch);
    if (patch.dtype == TN_BOOL)
        FOR_LANES (i, round_up(b->count * s->count, LANES))
            rows[i] = rows[i] != 0 ? 0 : HIDDEN;
}

/* tile = rows @ lanes, where the rows are a step's keys or values. */
static void multiply_into_tile(const step *s, SCALAR *tile, const SCALAR *rows, const SCALAR *lanes, int64_t size) {
    multiply((product){tile + s->from, rows, lanes + s->from, s->count, s->lanes, size, BLOCK, size, 1, BLOCK, false});
}

/* results += rows^T @ tile */
static void add_to_results(const block *b, const step *s, const SCALAR *rows, const SCALAR *tile, int64_t size) {
    multiply((product){b->results + s->from, rows, tile + s->from, size, s->lanes, s->count, BLOCK, 1, size, BLOCK,
                       s->first > 0});
}

static void compute_scores(const block *b, const step *s) {
    SCALAR *scores = b->scores + s->from;
    multiply_into_tile(s, b->scores, s->keys, b->queries, b->problem->key_size);
    if (b->problem->masked) {
        const SCALAR *added = b->spare + s->from;
        load_mask(b, s, b->slopes);
        rows_to_lanes(b, b->spare, b->slopes, s->count);
        for (int64_t j = 0; j < s->count; j++)
            FOR_LANES (c, s->lanes)
                scores[j * BLOCK + c] += added[j * BLOCK + c];
    }
    if (b->problem->causal && s->first >= b->first)
        for (int64_t j = 1; j < s->count; j++)
            FOR_LANES (c, DIAGONAL_STEP)
                scores[j * BLOCK + c] = (int32_t)c < (int32_t)j ? HIDDEN : scores[j * BLOCK + c];
}

/* Fills the spare tile with what dropout multiplies each weight by. */
static void draw_factors(const block *b, const step *s) {
    attention_dropout dropout = b->problem->dropout;
    uint64_t seed = (uint64_t)*dropout.seed;
    int64_t first_row = b->matrix * b->problem->queries + b->first + s->from, keys = b->problem->keys;
    SCALAR boost = (SCALAR)dropout.boost;
    for (int64_t j = 0; j < s->count; j += 4) {
        SCALAR *factors = b->spare + j * BLOCK + s->from;
        int64_t key = s->first + j;
        FOR_LANES (c, s->lanes) {
            philox_words words = attention_draw(seed, first_row + c, key, keys);
            UNROLLED for (int64_t i = 0; i < 4; i++) {
                factors[i * BLOCK + c] = philox_chance(words.at[i], dropout.threshold) ? boost : 0;
            }
        }
    }
}

static void apply_factors(const block *b, const step *s, SCALAR *tile) {
    for (int64_t at = s->from; at < s->count * BLOCK; at += BLOCK)
        scale_lanes(tile + at, 1, b->spare + at, s->lanes);
}
