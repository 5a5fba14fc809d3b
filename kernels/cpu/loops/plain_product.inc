/* The plain matrix product for SCALAR, one row of the result at a time. */

static void plain_product(void *row, const cpu_patch *a, const cpu_patch *b) {
    SCALAR *sums = row;
    for (int64_t k = 0; k < b->rows; k++) {
        SCALAR factor = *(const SCALAR *)(a->data + k * a->column_stride);
        const char *terms = b->data + k * b->row_stride;
        for (int64_t j = 0, columns = b->columns, stride = b->column_stride; j < columns; j++)
            sums[j] = NAME(add)(sums[j], *(const SCALAR *)(terms + j * stride), factor);
    }
}
