/* Products, moments, norms and logsumexp, in packs or not and split among blocks or not; and distances, by one lane or
   many. */
#include "cuda/gpu.h"

/* Outer, reduced and inner sizes. */
static const int64_t shapes[][3] = {{301, 3, 1}, {35, 64, 1}, {3, 1001, 1}, {1, 40000, 1}, {2, 70, 36}, {1, 20011, 2}};
static const double orders[] = {2, 0, 1, 3.5, INFINITY, -INFINITY};

TEST_LOOP(statistics, COUNT_OF(shapes)) {
    tn_dims dims = TN_DIMS(1);
    for (int i = 0; i < REAL_COUNT; i++) {
        tn_tensor *x = test_uniform(dtypes[i], tn_dims_from(shapes[_i], 3), -1, 2), *cpu_x = on_cpu(x);
        tn_tensor *deviation = NULL, *mean = NULL;
        tn_std_mean(x, dims, 1, false, &deviation, &mean);
        EXPECT_LIKE_CPU(deviation, tn_std_dim(cpu_x, dims, false));
        EXPECT_LIKE_CPU(mean, tn_mean_dim(cpu_x, dims, false));
        EXPECT_LIKE_CPU(tn_logsumexp(x, dims, false), tn_logsumexp(cpu_x, dims, false));
        EXPECT_LIKE_CPU(tn_norm(x), tn_norm(cpu_x));
        double p = orders[(i + _i) % COUNT_OF(orders)];
        EXPECT_LIKE_CPU(tn_linalg_vector_norm(x, p, dims, false), tn_linalg_vector_norm(cpu_x, p, dims, false));
    }
    tn_tensor *signs = tn_sgn(test_uniform(TN_FLOAT32, tn_dims_from(shapes[_i], 3), -1, 1));
    EXPECT_SAME_AS_CPU(tn_prod_dim(signs, 1, false), tn_prod_dim(on_cpu(signs), 1, false));
}

/* The rows of each matrix, and their length. */
static const int64_t pairings[][3] = {{19, 21, 3}, {5, 7, 37}, {2, 3, 700}, {3, 150, 2}, {9, 4, 9}};

TEST_LOOP(distances_and_their_gradients, COUNT_OF(pairings)) {
    const int64_t *sizes = pairings[_i];
    double p = orders[(_i + 2) % COUNT_OF(pairings)];
    tn_tensor *a = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(2, sizes[0], sizes[2]), 1, 2));
    tn_tensor *b = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(sizes[1], sizes[2]), 1, 2));
    tn_tensor *cpu_a = test_leaf(on_cpu(a)), *cpu_b = test_leaf(on_cpu(b));
    tn_tensor *found = tn_cdist_with(a, b, p, TN_CDIST_DIRECT),
              *expected = tn_cdist_with(cpu_a, cpu_b, p, TN_CDIST_DIRECT);
    EXPECT_LIKE_CPU(found, expected);
    EXPECT_LIKE_CPU(tn_pdist(b, p), tn_pdist(cpu_b, p));
    tn_tensor *upstream = test_uniform(TN_FLOAT32, tn_shape(found), -1, 1);
    tn_list *grads = gradients(found, TN_LIST(a, b), upstream),
            *cpu_grads = gradients(expected, TN_LIST(cpu_a, cpu_b), upstream);
    for (int i = 0; i < 2; i++)
        EXPECT_LIKE_CPU(tn_list_get(grads, i), tn_list_get(cpu_grads, i));
}
