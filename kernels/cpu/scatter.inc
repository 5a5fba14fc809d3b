/* Reduces rows of elements of type SOURCE, read by LOAD, into the elements of type SCALAR that their indices name. */

static ALWAYS_INLINE void NAME(reduce_by)(scatter_rule rule, scatter_rows rows) {
    for (int64_t r = 0; r < rows.indices.rows; r++) {
        scatter_rows row = row_at(&rows, r);
        prefetch_lanes(&row.lanes, &row.indices, row.step, row.size);
        for (int64_t i = 0; i < row.indices.columns; i++) {
            SCALAR *place = (SCALAR *)place_in_row(&row, i), a = *place;
            SCALAR b = LOAD(*(const SOURCE *)(row.source.data + i * row.source.column_stride));
            if (rule == SCATTER_SUM || rule == SCATTER_PROD)
                *place = (SCALAR)(rule == SCATTER_SUM ? a + b : a * b);
            else
                *place = (rule == SCATTER_AMAX ? a > b : a < b) || isnan((double)a) ? a : b;
        }
    }
}

/* Sums along the last dimension get a loop whose strides are constants. */
static void NAME(reduce)(scatter_rule rule, const scatter_rows *given) {
    scatter_rows rows = *given;
    bool is_along = rows.lanes.column_stride == 0 && rows.step == sizeof(SCALAR) &&
                    rows.indices.column_stride == sizeof(int64_t) && rows.source.column_stride == sizeof(SOURCE);
    if (rule == SCATTER_SUM && is_along) {
        rows.lanes.column_stride = 0;
        rows.step = sizeof(SCALAR);
        rows.indices.column_stride = sizeof(int64_t);
        rows.source.column_stride = sizeof(SOURCE);
        NAME(reduce_by)(SCATTER_SUM, rows);
    } else if (rule == SCATTER_SUM) {
        NAME(reduce_by)(SCATTER_SUM, rows);
    } else {
        NAME(reduce_by)(rule, rows);
    }
}

#undef NAME
#undef SCALAR
#undef SOURCE
#undef LOAD
