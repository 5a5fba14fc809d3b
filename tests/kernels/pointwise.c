/* Pointwise kernels and copies: accuracy, ragged ends, layouts, and results too large for the cache. */
#include <float.h>

#include "kernels/kernels.h"

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* Newton's method, which climbs to the root from 0 and needs about one step for each factor of e in 1 - |y|. */
static double inverse_erf(double y) {
    double x = 0, size = fabs(y), step = 1;
    while (size < 1 && step > 1e-12 * x) {
        step = (size < 0.5 ? size - erf(x) : erfc(x) - (1 - size)) * exp(x * x) / M_2_SQRTPI;
        x += step;
    }
    return size < 1 ? copysign(x, y) : size == 1 ? y * INFINITY : NAN;
}

static const struct {
    const char *name;
    tn_tensor *(*ours)(tn_tensor *);
    double (*exact)(double);
    double reach, ulps; /* inputs lie within the reach of 0 */
} functions[] = {
    {"exp", tn_exp, exp, 110, 2},        {"tanh", tn_tanh, tanh, 12, 3},      {"erf", tn_erf, erf, 5, 6},
    {"log", tn_log, log, 1e30, 1},       {"sin", tn_sin, sin, 1e6, 1},        {"sigmoid", tn_sigmoid, sigmoid, 80, 3},
    {"log1p", tn_log1p, log1p, 2, 2},    {"sinh", tn_sinh, sinh, 100, 2},     {"cosh", tn_cosh, cosh, 100, 2},
    {"asinh", tn_asinh, asinh, 1e30, 2}, {"acosh", tn_acosh, acosh, 1e30, 2}, {"erfinv", tn_erfinv, inverse_erf, 1, 4},
    {"expm1", tn_expm1, expm1, 100, 3},
};

TEST_LOOP(float32_functions_are_within_a_few_ulps, COUNT_OF(functions)) {
    double reach = functions[_i].reach;
    tn_tensor *wide = test_uniform(TN_FLOAT32, TN_DIMS(100003), -reach, reach);
    tn_tensor *small = tn_mul(wide, tn_exp(test_uniform(TN_FLOAT32, TN_DIMS(100003), -80, 0)));
    tn_tensor *special = VECTOR(0, -0.0, NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_MIN, 1e-42);
    tn_tensor *x = tn_cat(tn_list_from((tn_tensor *[]){wide, small, special}, 3), 0);
    const double *inputs = values_of(x), *results = values_of(functions[_i].ours(x));
    for (int64_t i = 0, count = tn_numel(x); i < count; i++) {
        double exact = functions[_i].exact(inputs[i]);
        float rounded = (float)exact, ulp = nextafterf(fabsf(rounded), INFINITY) - fabsf(rounded);
        bool same = results[i] == rounded || (isnan(results[i]) && isnan(exact));
        if (!same && !(fabs(results[i] - exact) <= functions[_i].ulps * ulp))
            ck_abort_msg("%s(%.9g) is %.9g, not %.9g", functions[_i].name, inputs[i], results[i], exact);
    }
}

TEST_LOOP(erfinv_is_accurate_up_to_the_last_number_below_1, 2) {
    tn_dtype dtype = _i ? TN_FLOAT64 : TN_FLOAT32;
    double epsilon = _i ? DBL_EPSILON : FLT_EPSILON;
    tn_tensor *y = tn_rsub(tn_exp(test_uniform(dtype, TN_DIMS(2000), log(epsilon / 2), 0)), tn_int(1));
    const double *inputs = values_of(y), *results = values_of(tn_erfinv(y));
    for (int64_t i = 0; i < tn_numel(y); i++)
        EXPECT(fabs(results[i] - inverse_erf(inputs[i])) <= 4 * epsilon * results[i]);
}

/* Flat operands go through the kernel for bytes, and those with gaps through the formula. */
TEST(bytewise_ops_agree_with_their_formulas) {
    const tn_dtype whole[] = {TN_BOOL, TN_UINT8, TN_INT16, TN_INT64};
    tn_tensor *(*const ops[])(tn_tensor *, tn_tensor *) = {tn_bitwise_and, tn_bitwise_or, tn_bitwise_xor,
                                                           tn_logical_and, tn_logical_or, tn_logical_xor};
    tn_set_num_threads(3);
    for (int i = 0; i < COUNT_OF(whole) * COUNT_OF(ops); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *(*op)(tn_tensor *, tn_tensor *) = ops[i % COUNT_OF(ops)];
        tn_tensor *pairs = small_integers(TN_DIMS(140001, 2), whole[i / COUNT_OF(ops)]);
        tn_tensor *a = tn_select(pairs, 1, 0), *b = tn_select(pairs, 1, 1), *flat = tn_contiguous(a);
        EXPECT_EQUAL(op(flat, tn_contiguous(b)), op(a, b));
        EXPECT_EQUAL(op(flat, tn_int(-3)), op(a, tn_int(-3)));
        EXPECT_EQUAL(op(flat, tn_bool(true)), op(a, tn_bool(true)));
        tn_scope_end(scope);
    }
}

static const tn_dtype dtypes[] = {TN_INT8, TN_INT64, TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64, TN_COMPLEX64};

TEST_LOOP(a_ragged_end_touches_nothing_beyond_it, COUNT_OF(dtypes)) {
    for (int64_t count = 1; count < 5000; count += count < 70 ? 1 : 977) {
        tn_tensor *whole = tn_ones(TN_DIMS(count + 40), dtypes[_i], tn_cpu());
        tn_tensor *middle = tn_narrow(whole, 0, 3, count), *other = small_integers(TN_DIMS(count), dtypes[_i]);
        tn_add_(middle, other);
        EXPECT_EQUAL(tn_sub(middle, tn_int(1)), other);
        EXPECT_EQUAL(tn_narrow(whole, 0, 0, 3), TENSOR(dtypes[_i], TN_DIMS(3), 1));
        EXPECT_EQUAL(tn_narrow(whole, 0, count + 3, 37), TENSOR(dtypes[_i], TN_DIMS(37), 1));
    }
}

TEST(an_element_has_one_result_wherever_it_lies) {
    tn_tensor *results = tn_gelu(TENSOR(TN_FLOAT32, TN_DIMS(4099), 0.7312));
    EXPECT_EQUAL(results, tn_expand(tn_gelu(SCALAR(0.7312)), TN_DIMS(4099)));
}

/* A view of fresh numbers, in any order of the dimensions, with gaps or with repeats. */
static tn_tensor *random_view(tn_dims shape, tn_dtype dtype) {
    tn_dims strides = shape;
    int64_t span = 1, first = draw(0, 2), direction = draw(1, 2);
    for (int64_t i = 0; i < 3; i++) {
        int64_t d = (first + i * direction) % 3, kind = draw(0, 5);
        strides.at[d] = kind == 0 ? 0 : span * (kind == 1 ? 2 : 1);
        span += strides.at[d] * (shape.at[d] - 1);
    }
    return tn_as_strided(small_integers(TN_DIMS(span), dtype), shape, strides, 0);
}

/* Reads one element of a 3-d array of float32 or float64, without any kernel. */
static double element(const void *data, tn_dtype dtype, const tn_dims *strides, const tn_dims *shape, int64_t flat) {
    int64_t offset = 0;
    for (int d = 2; d >= 0; flat /= shape->at[d--])
        offset += flat % shape->at[d] * strides->at[d];
    return dtype == TN_FLOAT32 ? ((const float *)data)[offset] : ((const double *)data)[offset];
}

TEST(any_mix_of_layouts_is_right) {
    tn_set_num_threads(3);
    for (int round = 0; round < 60; round++) {
        tn_scope scope = tn_scope_begin();
        tn_dims shape = TN_DIMS(draw(1, 40), draw(1, 70), draw(1, 50));
        if (round % 4 == 3) /* two dimensions too short to make a tile */
            shape = TN_DIMS(draw(300, 9000), draw(2, 5), draw(2, 11));
        tn_dtype dtype = round % 3 ? TN_FLOAT32 : TN_FLOAT64;
        tn_tensor *a = random_view(shape, TN_FLOAT32), *b = random_view(shape, dtype), *copy = tn_contiguous(a);
        tn_dims a_strides = tn_strides(a), b_strides = tn_strides(b);
        const void *a_data = tn_data_ptr(a), *b_data = tn_data_ptr(b);
        const double *difference = values_of(tn_sub(a, b));
        const float *copied = tn_data_ptr(copy);
        for (int64_t i = 0, count = tn_numel(a); i < count; i++) {
            double from_a = element(a_data, TN_FLOAT32, &a_strides, &shape, i);
            EXPECT(copied[i] == from_a && difference[i] == from_a - element(b_data, dtype, &b_strides, &shape, i));
        }
        tn_scope_end(scope);
    }
}

TEST(results_larger_than_the_cache_are_right) {
    const int64_t rows = 2051, columns = 4099, count = rows * columns;
    tn_tensor *x = tn_view(tn_arange(0, count, 1, TN_FLOAT32, tn_cpu()), TN_DIMS(rows, columns));
    const float *negated = tn_data_ptr(tn_neg(x)), *transposed = tn_data_ptr(tn_contiguous(tn_t(x)));
    const float *shifted = tn_data_ptr(tn_sub(x, tn_select(x, 0, 0)));
    EXPECT(negated && transposed && shifted);
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0, at = i * columns; j < columns; j++, at++)
            EXPECT(negated[at] == (float)-at && transposed[j * rows + i] == (float)at &&
                   shifted[at] == (float)(at - j));
    }
}

TEST_LOOP(every_16_bit_number_survives_a_round_trip, 2) {
    tn_dtype dtype = _i ? TN_FLOAT16 : TN_BFLOAT16;
    tn_tensor *all = tn_empty(TN_DIMS(65536), dtype, tn_cpu());
    uint16_t *bits = tn_data_ptr(all);
    for (int i = 0; i < 65536; i++)
        bits[i] = (uint16_t)i;
    tn_tensor *wide = tn_to_dtype(all, TN_FLOAT32);
    const float *values = tn_data_ptr(wide);
    const uint16_t *back = tn_data_ptr(tn_to_dtype(wide, dtype));
    for (int i = 0; i < 65536; i++) {
        float expected = _i ? tn_float16_to_float(bits[i]) : tn_bfloat16_to_float(bits[i]);
        EXPECT(isnan(expected) ? isnan(values[i]) : values[i] == expected && back[i] == bits[i]);
    }
}

/* A fused multiply-add would leave the rounding error of one of the two products that cancel. */
TEST(a_product_with_its_own_conjugate_is_real) {
    tn_tensor *z = tn_view_as_complex(tn_randn(TN_DIMS(100, 2), TN_FLOAT64, tn_cpu()));
    EXPECT(tn_item(tn_max(tn_abs(tn_imag(tn_mul(z, tn_conj(z)))))) == 0);
}
