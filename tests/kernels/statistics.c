/* Products, moments, norms, logsumexp and distances, against their formulas in double precision. */
#include "kernels/kernels.h"

/* Outer, reduced and inner sizes: short and long rows and columns, and few or many results for the threads. */
static const int64_t shapes[][3] = {{1301, 3, 1},  {5, 67, 1},  {3, 2101, 1}, {1, 50001, 1},
                                    {1, 20001, 2}, {3, 70, 33}, {2, 19, 1100}};
static const double orders[] = {0, 1, 2, 3.5, INFINITY};

static tn_tensor *exact_norm(tn_tensor *x, double p, int64_t dim) {
    if (p == 0)
        return tn_sum_dim(tn_abs(tn_sgn(x)), TN_DIMS(dim), false);
    if (isinf(p))
        return tn_amax(tn_abs(x), TN_DIMS(dim), false);
    return tn_pow(tn_sum_dim(tn_pow(tn_abs(x), tn_float(p)), TN_DIMS(dim), false), tn_float(1 / p));
}

static void expect_statistics(tn_tensor *x, double tolerance) {
    tn_dims dims = TN_DIMS(1);
    tn_tensor *exact = tn_to_dtype(x, TN_FLOAT64), *offsets = tn_sub(exact, tn_mean_dim(exact, dims, true)), *var,
              *mean;
    EXPECT_OK(tn_var_mean(x, dims, 0, false, &var, &mean));
    EXPECT_NO_PROBLEM(test_compare_values(mean, tn_mean_dim(exact, dims, false), tolerance));
    EXPECT_NO_PROBLEM(test_compare_values(var, tn_mean_dim(tn_mul(offsets, offsets), dims, false), tolerance));
    tn_tensor *logarithms = tn_log(tn_sum_dim(tn_exp(exact), dims, false));
    EXPECT_NO_PROBLEM(test_compare_values(tn_logsumexp(x, dims, false), logarithms, tolerance));
    tn_tensor *holed = tn_where(tn_lt(x, tn_int(0)), tn_float(NAN), x);
    EXPECT_NO_PROBLEM(
        test_compare_values(tn_nansum_dim(holed, dims, false), tn_sum_dim(tn_relu(exact), dims, false), tolerance));
    for (int i = 0; i < COUNT_OF(orders); i++)
        EXPECT_NO_PROBLEM(test_compare_values(tn_linalg_vector_norm(x, orders[i], dims, false),
                                              exact_norm(exact, orders[i], 1), tolerance));
}

TEST_LOOP(statistics_are_right_in_any_layout, COUNT_OF(shapes)) {
    tn_set_num_threads(3);
    tn_tensor *x = test_uniform(TN_FLOAT32, tn_dims_from(shapes[_i], 3), -3, 9);
    expect_statistics(x, 4e-7);
    expect_statistics(tn_slice(x, 1, 0, TN_NONE, 2), 4e-7);
    expect_statistics(tn_transpose(tn_contiguous(tn_transpose(tn_to_dtype(x, TN_FLOAT64), 0, 2)), 0, 2), 1e-13);
}

/* A product of powers of the imaginary unit, or of -1, is exact. */
TEST_LOOP(products_count_every_factor, COUNT_OF(shapes)) {
    tn_set_num_threads(3);
    tn_tensor *turns = tn_randint(0, 4, tn_dims_from(shapes[_i], 3), TN_INT64, tn_cpu());
    tn_tensor *total = tn_remainder(tn_sum_dim(turns, TN_DIMS(1), false), tn_int(4));
    tn_tensor *circle = tn_complex(VECTOR(1, 0, -1, 0), VECTOR(0, 1, 0, -1));
    tn_tensor *tables[] = {circle, VECTOR(1, -1, 1, -1), VECTOR_OF(TN_INT64, 1, -1, 1, -1)};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        tn_tensor *factors = tn_view_as(tn_index_select(tables[i], 0, tn_ravel(turns)), turns);
        EXPECT_EQUAL(tn_ravel(tn_prod_dim(factors, 1, false)), tn_index_select(tables[i], 0, tn_ravel(total)));
    }
}

/* Whole and partial blocks in each direction. */
TEST_LOOP(distances_and_their_gradients_are_right, COUNT_OF(orders)) {
    tn_set_num_threads(3);
    double p = orders[_i];
    tn_tensor *a = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(2, 35, 37), 1, 2));
    tn_tensor *b = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(67, 37), 1, 2));
    tn_tensor *differences = tn_sub(tn_unsqueeze(tn_to_dtype(a, TN_FLOAT64), 2), tn_to_dtype(b, TN_FLOAT64));
    tn_tensor *found = tn_cdist_with(a, b, p, TN_CDIST_DIRECT), *exact = exact_norm(differences, p, -1);
    EXPECT_NO_PROBLEM(test_compare_values(found, exact, 2e-7));
    tn_tensor *grad = test_uniform(TN_FLOAT32, tn_shape(found), -1, 1);
    tn_list *gradients = tn_autograd_grad(TN_LIST(tn_sum(tn_mul(found, grad))), TN_LIST(a, b), NULL, NULL);
    tn_backward(tn_sum(tn_mul(tn_add(exact, tn_mul(tn_sum(differences), tn_int(0))), grad)));
    EXPECT_WITHIN(tn_list_get(gradients, 0), tn_grad(a), 1e-6);
    EXPECT_WITHIN(tn_list_get(gradients, 1), tn_grad(b), 1e-6);

    const double *square = values_of(tn_cdist_with(b, b, p, TN_CDIST_DIRECT)), *pairs = values_of(tn_pdist(b, p));
    for (int64_t i = 0; i < 67; i++)
        for (int64_t j = i + 1; j < 67; j++)
            EXPECT(*pairs++ == square[i * 67 + j]);
}

TEST(distances_never_hold_all_differences) {
    enum { ROWS = 128, COLUMNS = 512 };
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(ROWS, COLUMNS), -1, 1));
    EXPECT_OK(tn_memory_reset_peaks(tn_cpu()));
    EXPECT_OK(tn_backward(tn_add(tn_sum(tn_cdist(x, x, 1)), tn_sum(tn_pdist(x, 2)))));
    tn_memory_stats stats = {.size = sizeof stats};
    EXPECT_OK(tn_memory_get_stats(tn_cpu(), &stats));
    EXPECT(stats.peak_allocated < (int64_t)sizeof(float) * ROWS * ROWS * COLUMNS / 2);
}
