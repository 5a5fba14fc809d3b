/* Blends whole rows of SCALAR. NAME keeps the two types apart. */

/* A ragged last vector overlaps the one before it. */
static ALWAYS_INLINE void NAME(blend)(SCALAR *to, const SCALAR *from, const SCALAR *weights, int64_t taps,
                                      int64_t inner) {
    typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));
    int64_t size = sizeof *to, lanes = VECTOR_BYTES / size;
    for (int64_t i = 0; i < inner; i += lanes) {
        int64_t at = smaller(i, inner - lanes);
        vector sums = {0}, terms;
        for (int64_t k = 0; k < taps; k++) {
            prefetch_ahead(from + k * inner + at, 1,
                           inner * size < CPU_TILE_BYTES ? CPU_TILE_BYTES : CPU_TILE_BYTES / 4);
            memcpy(&terms, from + k * inner + at, sizeof terms);
            sums = k == 0 ? weights[k] * terms : sums + weights[k] * terms;
        }
        prefetch_ahead(to + at, 1, CPU_TILE_BYTES / 2);
        memcpy(to + at, &sums, sizeof sums);
    }
}

static void NAME(rows)(int64_t begin, int64_t end, void *data) {
    const resample_job job = *(const resample_job *)data;
    const resample_table *table = &job.table;
    int64_t outer = begin / table->size, place = begin % table->size;
    for (int64_t row = begin; row < end; row++) {
        int64_t first = table->spans[place].begin, taps = table->spans[place].end - first;
        const SCALAR *from = (const SCALAR *)job.input + (outer * table->sources + first - table->origin) * job.inner;
        const SCALAR *weights = (const SCALAR *)table->weights.data + table->starts[place];
        SCALAR *to = (SCALAR *)job.output + row * job.inner;
        if (taps == 1)
            NAME(blend)(to, from, weights, 1, job.inner);
        else if (taps == 2)
            NAME(blend)(to, from, weights, 2, job.inner);
        else
            NAME(blend)(to, from, weights, taps, job.inner);
        place = place + 1 < table->size ? place + 1 : 0;
        outer += place == 0;
    }
}

#undef SCALAR
#undef NAME
