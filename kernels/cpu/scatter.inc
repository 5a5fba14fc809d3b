/* Reduces a row of elements of type SOURCE, read by LOAD, into the elements of type SCALAR that its indices name. */

static ALWAYS_INLINE void NAME(reduce_by)(scatter_rule rule, scatter_row row) {
    for (int64_t i = 0; i < row.indices.columns; i++) {
        SCALAR *place = (SCALAR *)place_in_row(&row, i), a = *place;
        SCALAR b = LOAD(*(const SOURCE *)(row.source.data + i * row.source.column_stride));
        if (rule == SCATTER_SUM || rule == SCATTER_PROD)
            *place = (SCALAR)(rule == SCATTER_SUM ? a + b : a * b);
        else
            *place = (rule == SCATTER_AMAX ? a > b : a < b) || isnan((double)a) ? a : b;
    }
}

static void NAME(reduce)(scatter_rule rule, const scatter_row *row) {
    if (rule == SCATTER_SUM)
        NAME(reduce_by)(SCATTER_SUM, *row);
    else
        NAME(reduce_by)(rule, *row);
}

#undef NAME
#undef SCALAR
#undef SOURCE
#undef LOAD
