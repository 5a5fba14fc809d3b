/* Reductions, softmax, cross-entropy and pooling, against loops written out here. */
#include "kernels/kernels.h"

/* Outer, reduced and inner sizes: short and long rows and columns, and few or many results for the threads. */
static const int64_t shapes[][3] = {
    {1, 1, 1},    {301, 3, 1}, {37, 17, 1},   {5, 67, 1},    {3, 4101, 1}, {1, 150001, 1}, {2100, 31, 1}, {1, 9001, 2},
    {3, 700, 33}, {50, 9, 5},  {1, 70, 2100}, {2, 3, 30011}, {4, 67, 259}, {700, 2, 4},    {90, 70, 3},
};

typedef struct slices {
    int64_t outer, size, inner;
    tn_dims shape;
} slices;

static slices slices_of(int index) {
    const int64_t *shape = shapes[index];
    tn_set_num_threads(3);
    return (slices){shape[0], shape[1], shape[2], tn_dims_from(shape, 3)};
}

/* Where element `k` of result `i` lies. */
static int64_t at(const slices *s, int64_t i, int64_t k) {
    return (i / s->inner * s->size + k) * s->inner + i % s->inner;
}

static void expect_sums_and_maxima(const slices *s, tn_tensor *x) {
    tn_tensor *maxima, *positions;
    EXPECT_OK(tn_max_dim(x, 1, false, &maxima, &positions));
    EXPECT_EQUAL(tn_amax(x, TN_DIMS(1), false), maxima);
    EXPECT_EQUAL(tn_neg(tn_amin(tn_neg(x), TN_DIMS(1), false)), maxima);
    const double *values = values_of(x), *sums = values_of(tn_sum_dim(x, TN_DIMS(1), false));
    const double *found = values_of(positions);
    for (int64_t i = 0; i < s->outer * s->inner; i++) {
        double sum = 0;
        int64_t best = 0;
        for (int64_t k = 0; k < s->size; k++) {
            sum += values[at(s, i, k)];
            best = values[at(s, i, k)] > values[at(s, i, best)] ? k : best;
        }
        EXPECT(sums[i] == sum && found[i] == (double)best);
    }
}

TEST_LOOP(sums_and_extremes_are_right_in_any_layout, COUNT_OF(shapes)) {
    slices s = slices_of(_i);
    tn_tensor *x = tn_randint(-100, 100, s.shape, TN_FLOAT32, tn_cpu());
    expect_sums_and_maxima(&s, x);
    expect_sums_and_maxima(&s, tn_transpose(tn_contiguous(tn_transpose(x, 0, 1)), 0, 1));
    expect_sums_and_maxima(&s, tn_transpose(tn_contiguous(tn_transpose(tn_to_dtype(x, TN_FLOAT64), 1, 2)), 1, 2));
    expect_sums_and_maxima(&s, tn_to_dtype(x, TN_INT8));
    EXPECT_EQUAL(tn_sum_dim(x, TN_DIMS(0, 2), false), tn_sum_dim(tn_sum_dim(x, TN_DIMS(2), false), TN_DIMS(0), false));
}

TEST(a_nan_wins_from_every_lane) {
    for (int64_t position = 0; position < 150; position++) {
        tn_tensor *x = small_integers(TN_DIMS(150), TN_FLOAT32);
        tn_fill_(tn_select(x, 0, position), tn_float(NAN));
        EXPECT(isnan(tn_item(tn_max(x))) && tn_item_int(tn_argmin(x, 0, false)) == position);
        EXPECT(isnan(tn_item(tn_select(tn_softmax(x, 0), 0, 7))));
    }
}

TEST_LOOP(softmax_and_its_gradient_are_right, COUNT_OF(shapes)) {
    slices s = slices_of(_i);
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT32, s.shape, 95, 105)),
              *grad = test_uniform(TN_FLOAT32, s.shape, 0, 1);
    tn_tensor *exact_x = test_leaf(tn_to_dtype(tn_detach(x), TN_FLOAT64)), *powers = tn_exp(exact_x);
    tn_tensor *exact = tn_div(powers, tn_sum_dim(powers, TN_DIMS(1), true));
    tn_tensor *y = tn_softmax(x, 1), *log_y = tn_log_softmax(x, 1);
    EXPECT_NO_PROBLEM(test_compare_values(tn_log(y), tn_log(exact), 1e-6));
    EXPECT_NO_PROBLEM(test_compare_values(log_y, tn_log(exact), 1e-6));
    tn_backward(tn_sum(tn_mul(tn_add(y, log_y), grad)));
    tn_backward(tn_sum(tn_mul(tn_add(exact, tn_log(exact)), grad)));
    EXPECT_NO_PROBLEM(test_compare_values(tn_grad(x), tn_grad(exact_x), 1e-5));
}

TEST_LOOP(cross_entropy_picks_from_log_softmax, COUNT_OF(shapes)) {
    slices s = slices_of(_i);
    int64_t rows = s.outer * s.inner;
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(rows, s.size), -9, 9));
    tn_tensor *exact_x = test_leaf(tn_to_dtype(tn_detach(x), TN_FLOAT64));
    tn_tensor *target = tn_randint(-1, s.size, TN_DIMS(rows), TN_INT64, tn_cpu());
    tn_tensor *onehot = tn_eq(tn_unsqueeze(target, 1), tn_arange(0, s.size, 1, TN_INT64, tn_cpu()));
    tn_cross_entropy_options options = tn_cross_entropy_defaults();
    options.ignore_index = -1;
    tn_tensor *loss = tn_cross_entropy_with(x, target, TN_REDUCE_NONE, &options);
    tn_tensor *exact = tn_neg(tn_sum_dim(tn_mul(tn_log_softmax(exact_x, 1), onehot), TN_DIMS(1), false));
    EXPECT_NO_PROBLEM(test_compare_values(loss, exact, 1e-6));
    tn_tensor *grad = test_uniform(TN_FLOAT32, TN_DIMS(rows), -1, 1);
    tn_backward(tn_sum(tn_mul(tn_add(loss, exact), grad)));
    EXPECT_NO_PROBLEM(test_compare_values(tn_grad(x), tn_grad(exact_x), 1e-6));
}

enum { HEIGHT = 9, WIDTH = 140, OUT_HEIGHT = 5, OUT_WIDTH = 70 };

/* The position that a 3 x 3 window with stride 2 and padding 1 picks. */
static int64_t pick(const double *plane, int64_t y, int64_t x) {
    int64_t best = -1;
    for (int64_t row = 2 * y - 1; row <= 2 * y + 1; row++) {
        for (int64_t column = 2 * x - 1; column <= 2 * x + 1; column++) {
            int64_t position = row * WIDTH + column;
            if (row >= 0 && row < HEIGHT && column >= 0 && column < WIDTH &&
                (best < 0 || plane[position] > plane[best] || isnan(plane[position])))
                best = position;
        }
    }
    return best;
}

TEST_LOOP(pooling_picks_the_first_maximum_or_the_last_nan, 8) {
    int64_t channels = (const int64_t[]){1, 5, 16, 37}[_i / 2];
    tn_tensor *input = tn_log(small_integers(TN_DIMS(2, channels, HEIGHT, WIDTH), TN_FLOAT32));
    input = tn_where(tn_lt(tn_rand_like(input), tn_float(0.9)),
                     tn_log(tn_abs(small_integers(tn_shape(input), TN_FLOAT32))), input);
    input = test_leaf(tn_contiguous_with(input, _i % 2 ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT));
    tn_max_pool_options options = tn_max_pool_defaults();
    options.stride = TN_DIMS(2, 2);
    options.padding = TN_DIMS(1, 1);
    tn_tensor *output, *indices;
    tn_set_num_threads(3);
    EXPECT_OK(tn_max_pool2d_with_indices(input, TN_DIMS(3, 3), &options, &output, &indices));
    EXPECT_OK(tn_backward(tn_sum(output)));
    const double *values = values_of(input), *maxima = values_of(output), *positions = values_of(indices);
    double *grad = values_of(tn_grad(input));
    for (int64_t i = 0; i < 2 * channels * OUT_HEIGHT * OUT_WIDTH; i++) {
        int64_t plane = i / OUT_WIDTH / OUT_HEIGHT * HEIGHT * WIDTH;
        int64_t best = pick(values + plane, i / OUT_WIDTH % OUT_HEIGHT, i % OUT_WIDTH);
        EXPECT(positions[i] == (double)best);
        EXPECT(isnan(maxima[i]) ? isnan(values[plane + best]) : maxima[i] == values[plane + best]);
        grad[plane + best] -= 1;
    }
    for (int64_t i = 0; i < 2 * channels * HEIGHT * WIDTH; i++)
        EXPECT(grad[i] == 0);
}
