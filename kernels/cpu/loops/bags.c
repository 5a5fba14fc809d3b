/* Sums of a table's rows. Up to eight vectors of totals stay in registers while the rows go by. */
#include "cpu/bag_loops.h"
#include "cpu/loops/vector.h"

#define MOST_VECTORS 8
/* Rows lie anywhere, so the chip cannot guess the next. This many hide the latency of memory. */
#define ROWS_AHEAD 16

/* Only a single vector may reach past the width. */
static ALWAYS_INLINE void add_columns(const cpu_row_sum *sum, int64_t first, int64_t vectors) {
    int64_t lanes = vectors > 1 ? FLOAT_LANES : sum->width - first;
    float_vector totals[MOST_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) totals[v] =
        load_some_floats(sum->totals + first + v * FLOAT_LANES, lanes);
    for (int64_t i = 0; i < sum->count; i++) {
        if (i + ROWS_AHEAD < sum->readable)
            prefetch_ahead(sum->table + first, vectors * VECTOR_BYTES,
                           sum->indices[i + ROWS_AHEAD] * sum->stride * (int64_t)sizeof(float));
        if (sum->indices[i] == sum->padding)
            continue;
        const float *row = sum->table + sum->indices[i] * sum->stride + first;
        float scale = sum->scales ? sum->scales[i] : 1;
        UNROLLED for (int64_t v = 0; v < vectors; v++) totals[v] +=
            scale * load_some_floats(row + v * FLOAT_LANES, lanes);
    }
    UNROLLED for (int64_t v = 0; v < vectors; v++)
        store_some_floats(sum->totals + first + v * FLOAT_LANES, totals[v], lanes);
}

static void add_rows(const cpu_row_sum *sum) {
    int64_t first = 0;
    for (; first + MOST_VECTORS * FLOAT_LANES <= sum->width; first += MOST_VECTORS * FLOAT_LANES)
        add_columns(sum, first, MOST_VECTORS);
    for (; first + 4 * FLOAT_LANES <= sum->width; first += 4 * FLOAT_LANES)
        add_columns(sum, first, 4);
    for (; first + 2 * FLOAT_LANES <= sum->width; first += 2 * FLOAT_LANES)
        add_columns(sum, first, 2);
    for (; first < sum->width; first += FLOAT_LANES)
        add_columns(sum, first, 1);
}

const cpu_bag_loops ISA(bag_loops) = {add_rows};
