/* Attention for SCALAR, by tiles, with a running softmax (Dao, "FlashAttention-2"). The includer defines DTYPE, TABLE,
   math_log, and math_decay, which is e^x for x <= 0.

   A tile has a row for each key of a step and a lane for each query of a block. So the softmax needs no sum across
   lanes, and only the queries are transposed, once for all their steps. The lanes past the last query hold values that
   reach no result. A block too narrow to fill its lanes gives them to the keys instead. */
#include "cpu/attention.h"
#include "cpu/loops/library_math.h"
#include "cpu/loops/vector.h"

#include "cpu/loops/attention_product.inc"

#include "cpu/loops/attention_block.inc"

/* ---- Forward ---- */

/* What to subtract from a row's scores. While they are all -inf, their own peak would give NaN. */
static ALWAYS_INLINE SCALAR shift_for(SCALAR peak) {
    return peak == HIDDEN ? 0 : peak;
}

/* Turns the scores into weights against the peak so far, and brings the earlier sums and results down to that peak.
   A NaN misses the peak, but reaches the sum. */
static void weigh_scores(const block *b, const step *s) {
    _Alignas(VECTOR_BYTES) SCALAR shifts[BLOCK], fades[BLOCK], added[BLOCK];
    SCALAR *scores = b->scores + s->from, *peaks = b->peaks + s->from, *sums = b->sums + s->from;
    FOR_LANES (c, s->lanes)
        shifts[c] = peaks[c];
    for (int64_t j = 0; j < s->count; j++)
        FOR_LANES (c, s->lanes)
            shifts[c] = scores[j * BLOCK + c] > shifts[c] ? scores[j * BLOCK + c] : shifts[c];
    FOR_LANES (c, s->lanes) {
        fades[c] = math_decay(peaks[c] - shift_for(shifts[c]));
        peaks[c] = shifts[c];
        shifts[c] = shift_for(shifts[c]);
        added[c] = 0;
    }
    for (int64_t j = 0; j < s->count; j++)
        FOR_LANES (c, s->lanes)
            added[c] += scores[j * BLOCK + c] = math_decay(scores[j * BLOCK + c] - shifts[c]);
    FOR_LANES (c, s->lanes)
        sums[c] = sums[c] * fades[c] + added[c];
    if (s->first > 0)
        scale_lanes(b->results + s->from, b->problem->value_size, fades, s->lanes);
}

/* Leaves the statistics in `peaks` and `logs`, and in `sums` what to multiply the results by. */
static void finish_softmax(const block *b) {
    SCALAR *peaks = b->peaks, *sums = b->sums, *logs = b->logs;
    FOR_LANES (c, b->width) {
        SCALAR sum = sums[c] == 0 ? 1 : sums[c];
        peaks[c] = shift_for(peaks[c]);
        logs[c] = math_log(sum);
        sums[c] = 1 / sum;
    }
}

/* The first step sets the results, if there is one. */
static void start_results(const block *b, int64_t size) {
    if (b->problem->keys == 0)
        memset(b->results, 0, (size_t)(size * BLOCK * BYTES));
}

static void start_forward(const block *b) {
    load_queries(b);
    fill_lanes(b->peaks, HIDDEN);
    fill_lanes(b->sums, 0);
}

/* Leaves the output in `results`. */
static void forward_by_lanes(const block *b) {
    const attention_problem *problem = b->problem;
    rows_to_lanes(b, b->queries, b->query_rows, problem->key_size);
    start_results(b, problem->value_size);
    for (int64_t key = 0; key < key_end(b);) {
        step s = step_at(b, key);
        compute_scores(b, &s);
        weigh_scores(b, &s);
        if (problem->dropout.seed) {
            draw_factors(b, &s);
            apply_factors(b, &s, b->scores);
        }
        add_to_results(b, &s, s.values, b->scores, problem->value_size);
        key += s.count;
    }
    finish_softmax(b);
    scale_lanes(b->results, problem->value_size, b->sums, b->width);
}

/* ---- Forward, for a few queries. Each has a row of scores and a row of results. ---- */

/* The keys whose products with a query are summed side by side. */
#define DOT_KEYS 4
#define KEY_BYTES_AHEAD 2048

/* Writes up to DOT_KEYS - 1 scores past `count`. This is where the time goes to memory, so it also fetches later keys,
   and as much of the step's values as there is of its keys. */
static __attribute__((noinline)) void dot_keys(SCALAR *scores, const SCALAR *query, const step *s, int64_t count,
                                               int64_t size) {
    int64_t whole = size & -LANES;
    uintptr_t to_values = (uintptr_t)s->values - (uintptr_t)s->keys;
    for (int64_t first = 0; first < count; first += DOT_KEYS) {
        const SCALAR *keys[DOT_KEYS];
        vector sums[DOT_KEYS];
        UNROLLED for (int64_t j = 0; j < DOT_KEYS; j++) {
            keys[j] = s->keys + smaller(first + j, count - 1) * size;
            sums[j] = whole < size ? load_some(query + whole, size - whole) * load_some(keys[j] + whole, size - whole)
                                   : (vector){0};
        }
        for (int64_t k = 0; k < whole; k += LANES) {
            UNROLLED for (int64_t j = 0; j < DOT_KEYS; j++) {
                __builtin_prefetch((const void *)((uintptr_t)(keys[j] + k) + KEY_BYTES_AHEAD));
                __builtin_prefetch((const void *)((uintptr_t)(keys[j] + k) + to_values));
                sums[j] += load_some(query + k, LANES) * load_some(keys[j] + k, LANES);
            }
        }
        UNROLLED for (int64_t j = 0; j < DOT_KEYS; j++) scores[first + j] = sum_lanes(sums[j]);
    }
}

/* Fills a whole row of scores, and returns the peak of them and of all before. */
static SCALAR score_row(const block *b, const step *s, int64_t i) {
    int64_t size = b->problem->key_size;
    int64_t seen = smaller(s->count, attention_key_end(b->problem, b->first + i + 1) - s->first);
    SCALAR *scores = b->scores + i * BLOCK, peaks[LANES], peak = b->peaks[i];
    const SCALAR *added = b->spare + i * s->count;
    dot_keys(scores, b->query_rows + i * size, s, seen, size);
    if (b->problem->masked)
        FOR_LANES (j, round_up(seen, LANES))
            scores[j] += added[j];
    for (int64_t j = seen; j < BLOCK; j++)
        scores[j] = HIDDEN;
    memcpy(peaks, scores, sizeof peaks);
    for (int64_t j = LANES; j < BLOCK; j += LANES) {
        KEPT_ROLLED for (int64_t c = 0; c < LANES; c++) peaks[c] = scores[j + c] > peaks[c] ? scores[j + c] : peaks[c];
    }
    for (int64_t c = 0; c < LANES; c++)
        peak = peaks[c] > peak ? peaks[c] : peak;
    return peak;
}

static void weigh_row(const block *b, const step *s, int64_t i) {
    SCALAR *scores = b->scores + i * BLOCK, peak = score_row(b, s, i), shift = shift_for(peak);
    SCALAR fade = math_decay(b->peaks[i] - shift);
    FOR_LANES (j, BLOCK)
        scores[j] = math_decay(scores[j] - shift);
    b->peaks[i] = peak;
    b->sums[i] = b->sums[i] * fade + sum_of_row(scores);
    scale_run(b->results + i * b->problem->value_size, b->problem->value_size, fade);
}

static void forward_by_rows(const block *b) {
    int64_t size = b->problem->value_size;
    memset(b->results, 0, (size_t)(b->count * size * BYTES));
    for (int64_t key = 0; key < key_end(b);) {
        step s = step_at(b, key);
        if (b->problem->masked)
            load_mask(b, &s, b->spare);
        for (int64_t i = 0; i < b->count; i++)
            weigh_row(b, &s, i);
        multiply((product){b->results, b->scores, s.values, b->count, size, s.count, size, BLOCK, 1, size, true});
        key += s.count;
    }
    finish_softmax(b);
    for (int64_t i = 0; i < b->count; i++)
        scale_run(b->results + i * size, size, b->sums[i]);
}

static void forward(const attention_problem *problem, int64_t matrix, int64_t first_query, void *workspace) {
    block b = block_at(problem, matrix, first_query, workspace);
    cpu_patch output = block_rows(&b, ATTENTION_OUTPUT);
    start_forward(&b);
    if (b.count <= larger(1, LANES / 4) && problem->value_size % LANES == 0 && !problem->dropout.seed) {
        forward_by_rows(&b);
        store_patch(output, b.results);
    } else {
        forward_by_lanes(&b);
        store_lanes(&b, output, b.results, b.grad_rows);
    }
    memcpy(statistics_of(&b, false), b.peaks, (size_t)(b.count * BYTES));
    memcpy(statistics_of(&b, true), b.logs, (size_t)(b.count * BYTES));
}

/* ---- Backward ---- */

static void exact_deltas(const attention_problem *problem, int64_t matrix, int64_t first_query, void *workspace) {
    block b = block_at(problem, matrix, first_query, workspace);
    int64_t size = problem->value_size;
    start_forward(&b);
    forward_by_lanes(&b);
    store_lanes(&b, patch_of_rows(&b, b.value_rows, size), b.results, NULL);
    load_patch(b.grad_rows, block_rows(&b, ATTENTION_GRAD));
    for (int64_t i = 0; i < b.count; i++)
        deltas_of(&b)[i] = dot(b.grad_rows + i * size, b.value_rows + i * size, size);
}

static void start_backward(const block *b) {
    int64_t size = b->problem->value_size;
    load_queries(b);
    rows_to_lanes(b, b->queries, b->query_rows, b->problem->key_size);
    load_patch(b->grad_rows, block_rows(b, ATTENTION_GRAD));
    rows_to_lanes(b, b->grads, b->grad_rows, size);
    const SCALAR *known = b->problem->deltas ? deltas_of(b) : NULL;
    const SCALAR *output = known ? NULL : rows_in_place_or(b->value_rows, block_rows(b, ATTENTION_OUTPUT));
    const SCALAR *peaks = statistics_of(b, false), *logs = statistics_of(b, true);
    for (int64_t i = 0; i < b->width; i++) {
        bool exists = i < b->count;
        b->peaks[i] = exists ? peaks[i] : 0;
        b->logs[i] = exists ? logs[i] : 0;
        b->deltas[i] = !exists ? 0 : known ? known[i] : dot(b->grad_rows + i * size, output + i * size, size);
    }
}

/* Leaves the weights in `scores`, and the scores' gradient in `slopes`. The peak is subtracted on its own, since a
   large one would swallow the logarithm. A score can pass it by rounding, if the forward pass went by rows. */
static void compute_slopes(const block *b, const step *s) {
    SCALAR *scores = b->scores + s->from, *slopes = b->slopes + s->from;
    const SCALAR *peaks = b->peaks + s->from, *logs = b->logs + s->from, *deltas = b->deltas + s->from;
    compute_scores(b, s);
    multiply_into_tile(s, b->slopes, s->values, b->grads, b->problem->value_size);
    if (b->problem->dropout.seed) {
        draw_factors(b, s);
        apply_factors(b, s, b->slopes);
    }
    for (int64_t j = 0; j < s->count; j++) {
        FOR_LANES (c, s->lanes) {
            SCALAR gap = scores[j * BLOCK + c] - peaks[c];
            SCALAR chance = math_decay((gap > 0 ? 0 : gap) - logs[c]);
            scores[j * BLOCK + c] = chance;
            slopes[j * BLOCK + c] = chance * (slopes[j * BLOCK + c] - deltas[c]);
        }
    }
    if (b->problem->dropout.seed)
        apply_factors(b, s, b->scores);
}

/* The step's rows of `sums` gain tile @ rows, where those are the block's queries or gradients. */
static void add_to_sums(const block *b, const step *s, SCALAR *sums, const SCALAR *tile, const SCALAR *rows,
                        int64_t size) {
    multiply((product){sums + s->first * size, tile + s->from, rows + s->from * size, s->count, size,
                       b->count - s->from, size, BLOCK, 1, size, true});
}

static void backward(const attention_problem *problem, int64_t matrix, int64_t first_query, void *sums,
                     void *workspace) {
    block b = block_at(problem, matrix, first_query, workspace);
    SCALAR *key_sums = sums, *value_sums = key_sums + problem->keys * problem->key_size;
    start_backward(&b);
    start_results(&b, problem->key_size);
    for (int64_t key = 0; key < key_end(&b);) {
        step s = step_at(&b, key);
        compute_slopes(&b, &s);
        add_to_sums(&b, &s, value_sums, b.scores, b.grad_rows, problem->value_size);
        add_to_sums(&b, &s, key_sums, b.slopes, b.query_rows, problem->key_size);
        add_to_results(&b, &s, s.keys, b.slopes, problem->key_size);
        key += s.count;
    }
    fill_lanes(b.sums, (SCALAR)problem->scale);
    scale_lanes(b.results, problem->key_size, b.sums, b.width);
    store_lanes(&b, block_rows(&b, ATTENTION_QUERY_GRAD), b.results, b.query_rows);
}

static void store_sums(const attention_problem *problem, int64_t matrix, void *sums, int64_t count) {
    SCALAR *total = sums;
    int64_t size = problem->keys * (problem->key_size + problem->value_size);
    for (int64_t other = size; other < count * size; other += size) {
        VECTOR_LOOP for (int64_t i = 0; i < size; i++) total[i] += total[other + i];
    }
    store_patch(rows_of(problem, ATTENTION_KEY_GRAD, matrix, 0, problem->keys), total);
    store_patch(rows_of(problem, ATTENTION_VALUE_GRAD, matrix, 0, problem->keys),
                total + problem->keys * problem->key_size);
}

/* ---- The mask's gradient ---- */

static void add_slopes_to_totals(const block *b, int64_t first_key) {
    int64_t end = smaller(first_key + BLOCK, key_end(b));
    if (first_key < end)
        start_backward(b);
    for (int64_t key = first_key; key < end;) {
        step s = step_at(b, key);
        compute_slopes(b, &s);
        SCALAR *totals = b->totals + (key - first_key) * BLOCK;
        for (int64_t j = 0; j < s.count; j++) {
            VECTOR_LOOP for (int64_t c = s.from; c < b->count; c++) totals[j * BLOCK + c] += b->slopes[j * BLOCK + c];
        }
        key += s.count;
    }
}

static void mask_backward(const attention_problem *problem, int64_t sum, int64_t first_row, int64_t first_key,
                          void *workspace) {
    attention_mask_sums sums = attention_mask_sums_of(problem);
    block tile = block_at(problem, 0, first_row, workspace);
    int64_t query_end = sums.rows == 1 ? problem->queries : first_row + tile.count;
    memset(tile.totals, 0, BLOCK * BLOCK * BYTES);
    for (int64_t term = 0; term < sums.terms; term++) {
        for (int64_t first = first_row; first < query_end; first += BLOCK) {
            block b = block_at(problem, attention_mask_term(problem, sum, term), first, workspace);
            add_slopes_to_totals(&b, first_key);
        }
    }
    if (sums.rows == 1) {
        tile.count = 1;
        for (int64_t j = 0; j < BLOCK; j++)
            tile.totals[j * BLOCK] = sum_of_row(tile.totals + j * BLOCK);
    }
    const attention_array *result = &problem->arrays[ATTENTION_MASK_GRAD];
    cpu_patch patch = patch_run(result->data, result->dtype, (sum * sums.rows + first_row) * problem->keys + first_key,
                                smaller(BLOCK, problem->keys - first_key));
    patch.rows = tile.count;
    patch.row_stride = problem->keys * patch.column_stride;
    store_lanes(&tile, patch, tile.totals, tile.spare);
}

const cpu_attention_loops TABLE = {forward, exact_deltas, backward, store_sums, mask_backward};
