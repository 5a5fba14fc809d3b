/* The init functions: their values, the moments of their draws, and what they refuse. */
#include "support/test.h"

/* A fan in of 200, a fan out of 400, and 20000 elements. */
static tn_tensor *weight(void) {
    return test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(100, 50, 2, 2), NAN));
}

/* Each within five standard errors. That of the deviation is an exponential's, the widest here. */
static void expect_moments(tn_tensor *draws, double mean, double std) {
    tn_tensor *values = tn_to_dtype(tn_detach(draws), TN_FLOAT64);
    double found_mean = tn_item(tn_mean(values)), error = std / sqrt((double)tn_numel(draws));
    double found_std = sqrt(tn_item(tn_mean(tn_square(tn_sub(values, tn_float(found_mean))))));
    ck_assert_double_eq_tol(found_mean, mean, 5 * error);
    ck_assert_double_eq_tol(found_std, std, 5 * sqrt(2) * error);
}

static bool lies_within(tn_tensor *draws, double low, double high) {
    return tn_item(tn_min(draws)) >= low && tn_item(tn_max(draws)) <= high;
}

TEST(fixed_values_reach_a_parameter_and_a_view_of_one) {
    tn_tensor *matrix = test_leaf(MATRIX(2, 3, 9));
    EXPECT_OK(tn_init_eye_(matrix));
    EXPECT_EQUAL(matrix, MATRIX(2, 3, 1, 0, 0, 0, 1, 0));
    tn_init_constant_(tn_select(matrix, 1, 2), 0.5);
    tn_init_ones_(tn_select(matrix, 1, 0));
    tn_init_zeros_(tn_select(matrix, 1, 1));
    EXPECT_EQUAL(matrix, MATRIX(2, 3, 1, 0, 0.5));
    EXPECT(tn_is_leaf(matrix) && tn_is_grad_enabled());
}

TEST(a_dirac_weight_passes_on_each_groups_channels) {
    tn_tensor *kernel = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(4, 1, 3), 9));
    EXPECT_OK(tn_init_dirac_(kernel, 2));
    EXPECT_EQUAL(kernel, TENSOR(TN_FLOAT32, TN_DIMS(4, 1, 3), 0, 1, 0, 0, 0, 0));
}

TEST(gains_and_fans) {
    int64_t fan_in, fan_out;
    EXPECT_OK(tn_init_calculate_fans(weight(), &fan_in, &fan_out));
    EXPECT(fan_in == 200 && fan_out == 400);
    EXPECT(tn_init_calculate_gain(TN_NONLINEARITY_TANH, 7) == 5.0 / 3);
    EXPECT(tn_init_calculate_gain(TN_NONLINEARITY_LEAKY_RELU, 1) == 1);
}

TEST(scaled_draws_have_their_deviations) {
    tn_tensor *draws = weight();
    tn_init_xavier_uniform_(draws, 3, NULL);
    expect_moments(draws, 0, 3 / sqrt(300));
    EXPECT(lies_within(draws, -0.3001, 0.3001));
    tn_init_xavier_normal_(draws, 3, NULL);
    expect_moments(draws, 0, 3 / sqrt(300));
    EXPECT(!lies_within(draws, -0.4, 0.4));
    tn_init_kaiming_uniform_(draws, 0, TN_FAN_IN, TN_NONLINEARITY_RELU, NULL);
    expect_moments(draws, 0, 0.1);
    EXPECT(lies_within(draws, -0.1733, 0.1733));
    tn_init_kaiming_normal_(draws, 1, TN_FAN_OUT, TN_NONLINEARITY_LEAKY_RELU, NULL);
    expect_moments(draws, 0, 0.05);
}

/* Bounds and moments in units of the deviation. */
static const struct {
    double low, high, mean, std;
} truncations[] = {
    {-2, 2, 0, 0.879626},
    {0, INFINITY, 0.797885, 0.602810},
    {-INFINITY, INFINITY, 0, 1},
    {10, INFINITY, 10.098093, 0.097187},
    {-INFINITY, -10, -10.098093, 0.097187},
};

TEST_LOOP(a_truncated_normal_has_its_moments_even_far_out, COUNT_OF(truncations)) {
    double a = 1 + 2 * truncations[_i].low, b = 1 + 2 * truncations[_i].high;
    tn_tensor *draws = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(2000), NAN));
    EXPECT_OK(tn_init_trunc_normal_(draws, 1, 2, a, b, NULL));
    expect_moments(draws, 1 + 2 * truncations[_i].mean, 2 * truncations[_i].std);
    EXPECT(lies_within(draws, a, b));
}

TEST(a_sparse_matrix_has_as_many_zeros_in_each_column_at_different_rows) {
    tn_tensor *matrix = test_leaf(MATRIX(10, 40, NAN));
    EXPECT_OK(tn_init_sparse_(matrix, 0.25, 0.1, NULL));
    tn_tensor *zeros = tn_eq(matrix, tn_int(0));
    EXPECT_EQUAL(tn_sum_dim(zeros, TN_DIMS(0), false), TENSOR(TN_INT64, TN_DIMS(40), 3));
    EXPECT(lies_within(tn_sum_dim(zeros, TN_DIMS(1), false), 1, 39));
    expect_moments(tn_masked_select(matrix, tn_logical_not(zeros)), 0, 0.1);
}

TEST(a_generator_of_ones_own_repeats_its_draws) {
    tn_tensor *draws[] = {MATRIX(4, 5, 0), MATRIX(4, 5, 0)};
    for (int i = 0; i < 2; i++) {
        tn_generator *generator = tn_generator_new(5);
        tn_init_trunc_normal_(tn_select(draws[i], 0, 0), 0, 1, -1, 1, generator);
        tn_init_kaiming_uniform_(tn_narrow(draws[i], 0, 1, 1), 0, TN_FAN_IN, TN_NONLINEARITY_RELU, generator);
        tn_init_sparse_(tn_narrow(draws[i], 0, 2, 2), 0.5, 1, generator);
    }
    EXPECT_EQUAL(draws[0], draws[1]);
}

TEST_LOOP(orthogonal_rows_or_columns, 2) {
    tn_tensor *weight = test_leaf(tn_empty(TN_DIMS(_i ? 3 : 7, 2, 3), TN_FLOAT32, test_device()));
    tn_init_orthogonal_(weight, 2, NULL);
    tn_tensor *matrix = _i ? tn_flatten(weight, 1, 2) : tn_t(tn_flatten(weight, 1, 2));
    EXPECT_CLOSE(tn_matmul(matrix, tn_t(matrix)),
                 tn_diag(tn_full(TN_DIMS(_i ? 3 : 6), tn_int(4), TN_FLOAT32, test_device()), 0));
}

TEST(a_weight_without_elements_is_fine) {
    tn_tensor *empty = tn_empty(TN_DIMS(3, 0), TN_FLOAT32, test_device());
    EXPECT_OK(tn_init_kaiming_uniform_(empty, 0, TN_FAN_IN, TN_NONLINEARITY_RELU, NULL));
    EXPECT_OK(tn_init_trunc_normal_(empty, 0, 1, -2, 2, NULL));
    EXPECT_OK(tn_init_sparse_(empty, 0.5, 1, NULL));
    EXPECT_OK(tn_init_eye_(empty));
    EXPECT_OK(tn_init_dirac_(tn_unsqueeze(empty, 0), 1));
}

TEST(bad_arguments_write_nothing) {
    tn_tensor *vector = VECTOR(7, 7), *matrix = tn_unsqueeze(vector, 0), *kernel = tn_unsqueeze(matrix, 0);
    EXPECT_ERROR(tn_init_eye_(vector), TN_ERROR_SHAPE, "expected 2 dimensions, but the shape is [2]");
    EXPECT_ERROR(tn_init_xavier_normal_(vector, 1, NULL), TN_ERROR_SHAPE, "at least 2 dimensions");
    EXPECT_ERROR(tn_init_xavier_uniform_(matrix, -1, NULL), TN_ERROR_ARGUMENT, "the gain -1");
    EXPECT_ERROR(tn_init_kaiming_normal_(matrix, 0, 2, TN_NONLINEARITY_RELU, NULL), TN_ERROR_ARGUMENT, "tn_fan_mode");
    EXPECT_ERROR(tn_init_kaiming_normal_(matrix, 0, TN_FAN_IN, 6, NULL), TN_ERROR_ARGUMENT, "tn_nonlinearity");
    EXPECT_ERROR(tn_init_dirac_(kernel, 2), TN_ERROR_ARGUMENT, "1 output channels into 2 groups");
    EXPECT_ERROR(tn_init_sparse_(matrix, 1.5, 1, NULL), TN_ERROR_ARGUMENT, "the sparsity 1.5");
    EXPECT_ERROR(tn_init_sparse_(matrix, 0.5, -1, NULL), TN_ERROR_ARGUMENT, "-1");
    EXPECT_ERROR(tn_init_trunc_normal_(vector, 0, 0, -2, 2, NULL), TN_ERROR_ARGUMENT, "the std positive");
    EXPECT_ERROR(tn_init_trunc_normal_(vector, 0, 1, 2, -2, NULL), TN_ERROR_ARGUMENT, "no number lies between");
    EXPECT_ERROR(tn_init_trunc_normal_(VECTOR_OF(TN_INT64, 1), 0, 1, -2, 2, NULL), TN_ERROR_DTYPE, "int64");
    EXPECT_ERROR(tn_init_normal_(NULL, 0, 1, NULL), TN_ERROR_HANDLE, "init_normal_");
    EXPECT_EQUAL(vector, VECTOR(7, 7));
}
