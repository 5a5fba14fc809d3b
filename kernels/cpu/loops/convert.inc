/* Loads and stores between SCALAR and every dtype. The includer defines SCALAR_OF(real, imaginary), REAL_PART(x) and
   IMAGINARY_PART(x), as casts that keep the type of their argument as long as they can. */

static ALWAYS_INLINE bool computes_in_float(void) {
    return element_size(DTYPE) == sizeof(float);
}

/* Where `dtype` is a constant, each of the next two switches folds to one line. */
static ALWAYS_INLINE SCALAR read_element(const void *at, tn_dtype dtype) {
    switch (dtype) {
    case TN_BOOL:
    case TN_UINT8:
        return SCALAR_OF(*(const uint8_t *)at, 0);
    case TN_INT8:
        return SCALAR_OF((int32_t)(*(const int8_t *)at), 0);
    case TN_INT16:
        return SCALAR_OF(*(const int16_t *)at, 0);
    case TN_INT32:
        return SCALAR_OF(*(const int32_t *)at, 0);
    case TN_INT64:
        return SCALAR_OF(*(const int64_t *)at, 0);
    case TN_FLOAT16:
        return SCALAR_OF(tn_float16_to_float(*(const uint16_t *)at), 0);
    case TN_BFLOAT16:
        return SCALAR_OF(tn_bfloat16_to_float(*(const uint16_t *)at), 0);
    case TN_FLOAT32:
        return SCALAR_OF(*(const float *)at, 0);
    case TN_FLOAT64:
        return SCALAR_OF(*(const double *)at, 0);
    case TN_COMPLEX64:
        return SCALAR_OF(((const float *)at)[0], ((const float *)at)[1]);
    default:
        return SCALAR_OF(((const double *)at)[0], ((const double *)at)[1]);
    }
}

/* As in PyTorch, a real number that no integer holds becomes whatever the chip's conversion gives. */
__attribute__((no_sanitize("float-cast-overflow"))) static ALWAYS_INLINE void write_element(void *at, tn_dtype dtype,
                                                                                            SCALAR x) {
    switch (dtype) {
    case TN_BOOL:
        *(uint8_t *)at = (REAL_PART(x) != 0) | (IMAGINARY_PART(x) != 0);
        break;
    case TN_UINT8:
    case TN_INT8:
        *(uint8_t *)at = (uint8_t)(int64_t)REAL_PART(x);
        break;
    case TN_INT16:
        *(int16_t *)at = (int16_t)(int64_t)REAL_PART(x);
        break;
    case TN_INT32:
        *(int32_t *)at = (int32_t)(int64_t)REAL_PART(x);
        break;
    case TN_INT64:
        *(int64_t *)at = (int64_t)REAL_PART(x);
        break;
    case TN_FLOAT16:
        *(uint16_t *)at = tn_float16_from_float((float)REAL_PART(x));
        break;
    case TN_BFLOAT16:
        *(uint16_t *)at = tn_bfloat16_from_float((float)REAL_PART(x));
        break;
    case TN_FLOAT32:
        *(float *)at = (float)REAL_PART(x);
        break;
    case TN_FLOAT64:
        *(double *)at = (double)REAL_PART(x);
        break;
    case TN_COMPLEX64:
        *(tn_complex64 *)at = (tn_complex64){(float)REAL_PART(x), (float)IMAGINARY_PART(x)};
        break;
    default:
        *(tn_complex128 *)at = (tn_complex128){(double)REAL_PART(x), (double)IMAGINARY_PART(x)};
    }
}

static ALWAYS_INLINE void load_row(SCALAR *restrict values, const char *restrict row, int64_t count, int64_t stride,
                                   tn_dtype dtype) {
    if (stride == 0) {
        SCALAR value = read_element(row, dtype);
        for (int64_t i = 0; i < count; i++)
            values[i] = value;
    } else if (stride == element_size(dtype)) {
        bool halves = dtype == TN_FLOAT16 && computes_in_float();
        for (int64_t i = halves ? widen_halves((float *)values, row, count) : 0; i < count; i++)
            values[i] = read_element(row + i * element_size(dtype), dtype);
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] = read_element(row + i * stride, dtype);
    }
}

static ALWAYS_INLINE void store_row(char *restrict row, const SCALAR *restrict values, int64_t count, int64_t stride,
                                    tn_dtype dtype) {
    if (stride == element_size(dtype)) {
        bool halves = dtype == TN_FLOAT16 && computes_in_float();
        for (int64_t i = halves ? narrow_to_halves(row, (const float *)values, count) : 0; i < count; i++)
            write_element(row + i * element_size(dtype), dtype, values[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            write_element(row + i * stride, dtype, values[i]);
    }
}

static ALWAYS_INLINE void convert_as(SCALAR *values, const cpu_patch *patch, bool storing, tn_dtype dtype) {
    int64_t columns = patch->columns, rows = patch->rows, stride = patch->column_stride;
    if (patch->row_stride == columns * stride) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t r = 0; r < rows; r++) {
        char *row = patch->data + r * patch->row_stride;
        if (storing)
            store_row(row, values + r * columns, columns, stride, dtype);
        else
            load_row(values + r * columns, row, columns, stride, dtype);
    }
}

static ALWAYS_INLINE void convert(SCALAR *values, const cpu_patch *patch, bool storing) {
#define CONVERT_AS(dtype)                                                                                              \
    case dtype:                                                                                                        \
        convert_as(values, patch, storing, dtype);                                                                     \
        break;
    switch (patch->dtype) {
    case TN_DTYPE_AUTO:
        break;
        CONVERT_AS(TN_BOOL)
        CONVERT_AS(TN_UINT8)
        CONVERT_AS(TN_INT8)
        CONVERT_AS(TN_INT16)
        CONVERT_AS(TN_INT32)
        CONVERT_AS(TN_INT64)
        CONVERT_AS(TN_FLOAT16)
        CONVERT_AS(TN_BFLOAT16)
        CONVERT_AS(TN_FLOAT32)
        CONVERT_AS(TN_FLOAT64)
        CONVERT_AS(TN_COMPLEX64)
        CONVERT_AS(TN_COMPLEX128)
    }
#undef CONVERT_AS
}

/* Whether moving a patch as it is would be faster than converting it a row at a time. */
static ALWAYS_INLINE bool is_awkward(const cpu_patch *patch) {
    bool is_transposed = computes_in_float() && patch->row_stride == sizeof(float);
    return patch->dtype == DTYPE && patch->rows > 1 &&
           (is_transposed || patch->columns < 16 || patch->column_stride == sizeof(SCALAR));
}

static ALWAYS_INLINE cpu_patch values_like(const void *values, const cpu_patch *patch) {
    int64_t size = sizeof(SCALAR);
    return (cpu_patch){(char *)values, patch->columns, patch->rows, size, patch->columns * size, DTYPE};
}

static void load(void *values, const cpu_patch *from) {
    cpu_patch to = values_like(values, from);
    if (is_awkward(from))
        cpu_active->move(&to, from);
    else
        convert(values, from, false);
}

static void store(const cpu_patch *to, const void *values) {
    cpu_patch from = values_like(values, to);
    if (is_awkward(to))
        cpu_active->move(to, &from);
    else
        convert((SCALAR *)values, to, true);
}

static void fill(void *values, const void *element, tn_dtype dtype, int64_t count) {
    SCALAR value = read_element(element, dtype);
    for (SCALAR *at = values, *end = at + count; at < end; at += LANES) {
        UNROLLED for (int64_t lane = 0; lane < LANES; lane++) at[lane] = value;
    }
}
