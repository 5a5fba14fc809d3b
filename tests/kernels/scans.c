/* Scans, against loops written out here. */
#include "kernels/kernels.h"

#include <tensor/call.h>

/* Outer, scanned and inner sizes: many lines in a tile or many tiles in a line, and lines or steps for the threads. */
static const int64_t shapes[][3] = {{301, 3, 1},   {5, 1031, 1}, {70, 600, 1}, {1, 50001, 1},
                                    {1, 25001, 2}, {3, 40, 33},  {2, 3, 1100}};

typedef struct lines {
    int64_t size, inner, count;
    tn_dims shape;
} lines;

static lines lines_of(int index) {
    const int64_t *shape = shapes[index];
    tn_set_num_threads(3);
    return (lines){shape[1], shape[2], shape[0] * shape[1] * shape[2], tn_dims_from(shape, 3)};
}

static int64_t step_of(const lines *s, int64_t i) {
    return i / s->inner % s->size;
}

TEST_LOOP(sums_products_and_logarithms_run_on, COUNT_OF(shapes)) {
    lines s = lines_of(_i);
    tn_tensor *x = small_integers(s.shape, TN_FLOAT32), *signs = tn_where(tn_lt(x, tn_int(0)), tn_int(-1), tn_int(1));
    double *sums = values_of(x), *products = values_of(signs), *powers = values_of(tn_exp(tn_to_dtype(x, TN_FLOAT64)));
    for (int64_t i = 0; i < s.count; i++) {
        if (step_of(&s, i) > 0) {
            sums[i] += sums[i - s.inner];
            products[i] *= products[i - s.inner];
            powers[i] += powers[i - s.inner];
        }
    }
    const tn_dtype dtypes[] = {TN_INT8, TN_FLOAT32, TN_COMPLEX64};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tn_tensor *found = tn_cumsum(tn_to_dtype(x, dtypes[i]), 1);
        EXPECT_NO_PROBLEM(test_compare_values(found, tn_from_data(sums, s.shape, TN_FLOAT64, tn_cpu()), 0));
        found = tn_cumprod(tn_to_dtype(signs, dtypes[i]), 1);
        EXPECT_NO_PROBLEM(test_compare_values(found, tn_from_data(products, s.shape, TN_FLOAT64, tn_cpu()), 0));
    }
    EXPECT_NO_PROBLEM(
        test_compare_values(tn_logcumsumexp(x, 1), tn_log(tn_from_data(powers, s.shape, TN_FLOAT64, tn_cpu())), 2e-7));
}

TEST_LOOP(the_last_extreme_is_carried, COUNT_OF(shapes)) {
    lines s = lines_of(_i);
    tn_tensor *x = tn_randint(-900, 900, s.shape, _i % 2 ? TN_INT16 : TN_FLOAT32, tn_cpu()), *maxima, *indices;
    EXPECT_OK(tn_cummax(x, 1, &maxima, &indices));
    const double *values = values_of(x), *best = values_of(maxima), *positions = values_of(indices);
    for (int64_t i = 0; i < s.count; i++) {
        if (step_of(&s, i) == 0 || values[i] >= best[i - s.inner])
            EXPECT(best[i] == values[i] && positions[i] == (double)step_of(&s, i));
        else
            EXPECT(best[i] == best[i - s.inner] && positions[i] == positions[i - s.inner]);
    }
}

TEST_LOOP(recurrences_run_backwards, COUNT_OF(shapes)) {
    lines s = lines_of(_i);
    tn_tensor *x = small_integers(s.shape, TN_FLOAT32), *signs = tn_sgn(small_integers(s.shape, TN_FLOAT32));
    for (int weighted = 0; weighted < 2; weighted++) {
        tn_value given = tn_value_tensor(weighted ? signs : NULL);
        tn_tensor *y = tn_call_tensor(tn_op_find("_linear_scan"),
                                      TN_ARGS(tn_value_tensor(x), tn_value_int(1), given, tn_value_bool(true)));
        const double *terms = values_of(x), *factors = values_of(signs), *found = values_of(y);
        for (int64_t i = 0; i < s.count; i++)
            EXPECT(found[i] ==
                   terms[i] + (step_of(&s, i) + 1 < s.size ? (weighted ? factors[i] : 1) * found[i + s.inner] : 0));
    }
}
