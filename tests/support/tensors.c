/* Making tensors for tests, and comparing them. */
#include "support/test.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

TN_PRINTF(1, 2) static const char *problem(const char *format, ...) {
    static _Thread_local char text[2 * TN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

/* Room for `count` elements of any dtype. */
static void *allocate_elements(int64_t count) {
    void *elements = calloc((size_t)count + 1, sizeof(tn_complex128));
    if (!elements)
        abort();
    return elements;
}

static int64_t element_count(tn_dims shape) {
    int64_t count = 1;
    for (int64_t dim = 0; dim < shape.count; dim++)
        count *= shape.at[dim];
    return count;
}

/* Takes over `elements`. */
static tn_tensor *convert_elements(void *elements, tn_dtype from, tn_dtype to, tn_dims shape) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *wide = tn_from_data(elements, shape, from, tn_cpu());
    free(elements);
    return tn_scope_end_with(scope, tn_to_device(tn_to_dtype(wide, to), test_device()));
}

tn_tensor *test_tensor(tn_dtype dtype, tn_dims shape, const double *values, int64_t count) {
    int64_t numel = element_count(shape);
    EXPECT(count <= numel || numel == 0);
    double *elements = allocate_elements(numel);
    for (int64_t i = 0; i < numel; i++)
        elements[i] = values[i % count];
    return convert_elements(elements, TN_FLOAT64, dtype, shape);
}

tn_tensor *test_uniform(tn_dtype dtype, tn_dims shape, double low, double high) {
    bool is_complex = tn_dtype_is_complex(dtype);
    int64_t count = element_count(shape) * (is_complex ? 2 : 1);
    double *parts = allocate_elements(count);
    tn_scope scope = tn_scope_begin();
    tn_uniform_(tn_from_buffer(parts, TN_DIMS(count), TN_FLOAT64, tn_cpu(), NULL, NULL), low, high, NULL);
    tn_scope_end(scope);
    return convert_elements(parts, is_complex ? TN_COMPLEX128 : TN_FLOAT64, dtype, shape);
}

tn_tensor *test_leaf(tn_tensor *tensor) {
    tn_requires_grad_(tensor, true);
    return tensor;
}

double test_tolerance(tn_dtype dtype) {
    static const double tolerances[] = {[TN_FLOAT16] = 2e-3,  [TN_BFLOAT16] = 1.6e-2, [TN_FLOAT32] = 1e-5,
                                        [TN_FLOAT64] = 1e-12, [TN_COMPLEX64] = 1e-5,  [TN_COMPLEX128] = 1e-12};
    return tolerances[dtype];
}

static bool part_matches(double actual, double expected, double bound) {
    return actual == expected || (isnan(actual) && isnan(expected)) || fabs(actual - expected) <= bound;
}

static const char *compare_inexact(const tn_complex128 *actual, const tn_complex128 *expected, int64_t count,
                                   double tolerance) {
    for (int64_t i = 0; i < count; i++) {
        tn_complex128 a = actual[i], e = expected[i];
        double size = hypot(e.real, e.imag);
        double bound = tolerance * (isfinite(size) ? 1 + size : 1);
        if (part_matches(a.real, e.real, bound) && part_matches(a.imag, e.imag, bound))
            continue;
        if (a.imag == 0 && e.imag == 0)
            return problem("element %lld is %.17g, not %.17g within %g", (long long)i, a.real, e.real, bound);
        return problem("element %lld is %.17g%+.17gi, not %.17g%+.17gi within %g", (long long)i, a.real, a.imag, e.real,
                       e.imag, bound);
    }
    return NULL;
}

static const char *compare_exact(const int64_t *actual, const int64_t *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (actual[i] != expected[i])
            return problem("element %lld is %lld, not %lld", (long long)i, (long long)actual[i],
                           (long long)expected[i]);
    return NULL;
}

const char *test_compare_values(tn_tensor *actual, tn_tensor *expected, double tolerance) {
    if (tn_error())
        return tn_error();
    if (!actual || !expected)
        return actual ? "the expected tensor is NULL" : "the tensor is NULL";
    if (!tn_dims_equal(tn_shape(actual), tn_shape(expected)))
        return problem("the shape is %s, not %s", tn_dims_text(tn_shape(actual)).text,
                       tn_dims_text(tn_shape(expected)).text);
    bool exact = test_tolerance(tn_tensor_dtype(actual)) == 0 && test_tolerance(tn_tensor_dtype(expected)) == 0;
    int64_t count = tn_numel(actual);
    void *left = allocate_elements(count), *right = allocate_elements(count);
    tn_read(actual, exact ? TN_INT64 : TN_COMPLEX128, left, count);
    tn_read(expected, exact ? TN_INT64 : TN_COMPLEX128, right, count);
    const char *found = tn_error();
    if (!found)
        found = exact ? compare_exact(left, right, count) : compare_inexact(left, right, count, tolerance);
    free(left);
    free(right);
    return found;
}

const char *test_compare(tn_tensor *actual, tn_tensor *expected, double tolerance) {
    if (tn_error() || !actual || !expected)
        return test_compare_values(actual, expected, 0);
    tn_dtype dtype = tn_tensor_dtype(expected);
    if (tn_tensor_dtype(actual) != dtype)
        return problem("the dtype is %s, not %s", tn_dtype_name(tn_tensor_dtype(actual)), tn_dtype_name(dtype));
    return test_compare_values(actual, expected, tolerance < 0 ? test_tolerance(dtype) : tolerance);
}

const char *test_compare_dims(tn_dims actual, tn_dims expected) {
    if (tn_error())
        return tn_error();
    if (!tn_dims_equal(actual, expected))
        return problem("got %s, not %s", tn_dims_text(actual).text, tn_dims_text(expected).text);
    return NULL;
}

const char *test_take_error(tn_status code, const char *fragment) {
    tn_saved_error error;
    tn_error_take(&error);
    if (error.code == TN_OK)
        return problem("expected error %d with \"%s\", but the call succeeded", code, fragment);
    if (error.code != code || !strstr(error.message, fragment))
        return problem("expected error %d with \"%s\", but got error %d: %s", code, fragment, error.code,
                       error.message);
    return NULL;
}
