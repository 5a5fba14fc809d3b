/* The loops of scans over one type. The includer defines SCALAR, NAME(loop), and JOIN(kind, a, b) for the kinds of
   scan that only join values. ORDERED adds extremes, and DAMPED(a, b) adds logarithms and recurrences. */

/* Four steps are first joined among themselves, so that only one join in four waits for the one before. */
static ALWAYS_INLINE SCALAR NAME(join_along)(scan_kind kind, SCALAR *x, int64_t steps, int64_t stride, SCALAR carry) {
    int64_t k = 0;
    for (; kind != SCAN_LOG_SUM && k + 4 <= steps; k += 4) {
        SCALAR *first = x + k * stride, run = *first, last = JOIN(kind, carry, run);
        *first = last;
        UNROLLED for (int64_t i = 1; i < 4; i++) {
            run = JOIN(kind, run, first[i * stride]);
            first[i * stride] = last = JOIN(kind, carry, run);
        }
        carry = last;
    }
    for (; k < steps; k++)
        x[k * stride] = carry = JOIN(kind, carry, x[k * stride]);
    return carry;
}

static ALWAYS_INLINE void NAME(join_as)(scan_kind kind, const scan_tile *tile) {
    SCALAR *restrict x = tile->values, *restrict carries = tile->carries;
    int64_t lines = tile->lines, steps = tile->steps;
    if (tile->along || lines < FEWEST_LINES) {
        for (int64_t line = 0; line < lines; line++) {
            scan_line at = line_of(tile, line);
            carries[line] = NAME(join_along)(kind, x + at.start, steps, at.stride, carries[line]);
        }
        return;
    }
    scan_line at = line_of(tile, 0);
    for (int64_t k = 0, i = at.start; k < steps; k++, i += at.stride)
        for (int64_t line = 0; line < lines; line++)
            x[i + line] = carries[line] = JOIN(kind, carries[line], x[i + line]);
}

#ifdef ORDERED
/* The last NaN wins, or else the last extreme. */
static ALWAYS_INLINE void NAME(find_extremes)(bool largest, const scan_tile *tile) {
    SCALAR *x = tile->values, *carries = tile->carries;
    for (int64_t line = 0; line < tile->lines; line++) {
        SCALAR best = carries[line];
        int64_t position = tile->carried_positions[line];
        scan_line at = line_of(tile, line);
        for (int64_t k = 0, i = at.start; k < tile->steps; k++, i += at.stride) {
            bool wins = (largest ? x[i] >= best : x[i] <= best) | (isnan((double)x[i]) != 0);
            x[i] = best = wins ? x[i] : best;
            tile->positions[i] = position = wins ? tile->first + k : position;
        }
        carries[line] = best;
        tile->carried_positions[line] = position;
    }
}
#endif

#ifdef DAMPED
static void NAME(recur)(const scan_tile *tile) {
    SCALAR *x = tile->values, *carries = tile->carries;
    const SCALAR *factors = tile->factors;
    for (int64_t line = 0; line < tile->lines; line++) {
        SCALAR carry = carries[line];
        scan_line at = line_of(tile, line);
        for (int64_t k = 0, i = at.start; k < tile->steps; k++, i += at.stride)
            x[i] = carry = JOIN(SCAN_SUM, x[i], DAMPED(factors[i], carry));
        carries[line] = carry;
    }
}
#endif

static void NAME(scan)(scan_kind kind, const scan_tile *tile) {
    if (kind == SCAN_SUM)
        NAME(join_as)(SCAN_SUM, tile);
    if (kind == SCAN_PRODUCT)
        NAME(join_as)(SCAN_PRODUCT, tile);
#ifdef ORDERED
    if (kind == SCAN_MAX || kind == SCAN_MIN)
        NAME(find_extremes)(kind == SCAN_MAX, tile);
#endif
#ifdef DAMPED
    if (kind == SCAN_LOG_SUM)
        NAME(join_as)(SCAN_LOG_SUM, tile);
    if (kind == SCAN_LINEAR)
        NAME(recur)(tile);
#endif
}

#undef SCALAR
#undef NAME
#undef JOIN
#undef ORDERED
#undef DAMPED
