/* Observers and fake quantizers. */
#include "quant/models.h"

static tn_module *on_device(tn_module *module) {
    tn_module_to_device(module, test_device());
    return module;
}

static tn_module *observer_of_kind(tn_observer_kind kind) {
    tn_observer_options options = tn_observer_defaults();
    options.kind = kind;
    options.averaging_constant = 0.25;
    return on_device(tn_nn_observer(&options));
}

static tn_quantized qparams(tn_module *observer) {
    tn_quantized found = {0};
    tn_observer_qparams(observer, &found.scale, &found.zero_point);
    return found;
}

TEST(min_max_covers_all_calls_and_zero) {
    tn_module *observer = observer_of_kind(TN_OBSERVER_MIN_MAX);
    tn_tensor *input = test_leaf(VECTOR(2, 5.1));
    EXPECT(tn_tensor_id(tn_forward(observer, input)) == tn_tensor_id(input));
    EXPECT_CLOSE(qparams(observer).scale, SCALAR(0.02));
    EXPECT_EQUAL(qparams(observer).zero_point, TENSOR(TN_INT32, TN_NO_DIMS, 0));
    tn_forward(observer, VECTOR_OF(TN_FLOAT64, -2.55, 1));
    tn_forward(observer, tn_zeros(TN_DIMS(0), TN_FLOAT32, test_device()));
    EXPECT_CLOSE(qparams(observer).scale, SCALAR(0.03));
    EXPECT(tn_item_int(qparams(observer).zero_point) == 85);
    EXPECT(!tn_requires_grad(tn_module_get_buffer(observer, "max_val")));
}

TEST(a_moving_average_starts_at_the_first_call) {
    tn_module *observer = observer_of_kind(TN_OBSERVER_MOVING_AVERAGE);
    tn_forward(observer, VECTOR(-4, 8));
    tn_forward(observer, VECTOR(0, 16));
    EXPECT_CLOSE(tn_module_get_buffer(observer, "min_val"), SCALAR(-3));
    EXPECT_CLOSE(tn_module_get_buffer(observer, "max_val"), SCALAR(10));
}

TEST(channels_have_ranges_of_their_own) {
    tn_observer_options options = tn_observer_defaults();
    options.dtype = TN_INT8;
    options.quant_min = -127;
    options.symmetric = true;
    options.channels = 2;
    options.axis = -1;
    tn_module *observer = on_device(tn_nn_observer(&options));
    tn_forward(observer, MATRIX(3, 2, 127, 1, 3, -254, -5, 2));
    EXPECT_CLOSE(qparams(observer).scale, VECTOR(1, 2));
    EXPECT_EQUAL(qparams(observer).zero_point, VECTOR_OF(TN_INT32, 0, 0));
    EXPECT_ERROR(tn_forward(observer, MATRIX(2, 3, 1)), TN_ERROR_SHAPE, "needs 2 channels");
}

static double rounding_error(tn_module *observer, tn_tensor *values) {
    tn_quantized grid = qparams(observer);
    return relative_error(tn_fake_quantize_per_tensor_affine(values, grid.scale, grid.zero_point, 0, 15), values);
}

/* The best 16 evenly spaced levels for a normal distribution leave an error of 0.107, and a step of 0.335. */
TEST_LOOP(a_histogram_finds_the_best_range_as_its_own_grows, 2) {
    tn_observer_options options = tn_observer_defaults();
    options.quant_max = 15;
    options.symmetric = _i;
    tn_module *plain = on_device(tn_nn_observer(&options));
    options.kind = TN_OBSERVER_HISTOGRAM;
    tn_module *histogram = on_device(tn_nn_observer(&options));
    tn_tensor *values = noise(TN_DIMS(20000)), *order;
    tn_sort(tn_abs(values), 0, false, NULL, &order);
    tn_list *parts = tn_chunk(tn_index_select(values, 0, order), 8, 0);
    for (int64_t i = 0; i < tn_list_size(parts); i++)
        tn_forward(plain, tn_forward(histogram, tn_list_get(parts, i)));
    EXPECT_WITHIN(tn_sum(tn_module_get_buffer(histogram, "histogram")), SCALAR(20000), 1e-5);
    EXPECT(fabs(tn_item(qparams(histogram).scale) - 0.335) < 0.025);
    EXPECT(rounding_error(histogram, values) < 0.115 && rounding_error(plain, values) > 0.14);
}

TEST(a_histogram_takes_constant_inputs) {
    tn_module *observer = observer_of_kind(TN_OBSERVER_HISTOGRAM);
    tn_forward(observer, VECTOR(0, 0));
    EXPECT(tn_item(qparams(observer).scale) > 0);
    tn_forward(observer, VECTOR(255, 255, 255));
    EXPECT_CLOSE(qparams(observer).scale, SCALAR(1));
    EXPECT_CLOSE(tn_sum(tn_module_get_buffer(observer, "histogram")), SCALAR(5));
}

TEST_LOOP(an_observer_needs_finite_values, 3) {
    const double faults[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        tn_module *observer = observer_of_kind(_i);
        EXPECT_ERROR(qparams(observer), TN_ERROR_STATE, "has seen no values");
        tn_forward(observer, VECTOR(1, faults[i]));
        EXPECT_OK(tn_forward(observer, VECTOR(1, 2)));
        EXPECT_ERROR(qparams(observer), TN_ERROR_STATE, "not finite");
    }
}

TEST(an_observer_is_saved_in_a_state_dict) {
    tn_module *observer = observer_of_kind(TN_OBSERVER_HISTOGRAM), *other = observer_of_kind(TN_OBSERVER_HISTOGRAM);
    tn_forward(observer, noise(TN_DIMS(100)));
    tn_module_load_state_dict(other, tn_module_state_dict(observer));
    EXPECT_EQUAL(qparams(other).scale, qparams(observer).scale);
}

TEST(a_fake_quantizer_observes_only_in_training) {
    tn_module *rounder = on_device(tn_nn_fake_quantize(NULL));
    tn_module_eval(rounder);
    EXPECT_CLOSE(tn_forward(rounder, VECTOR(2.9, 510)), VECTOR(2, 510));
    EXPECT_ERROR(qparams(rounder), TN_ERROR_STATE, "in training mode");
    tn_module_train(rounder, true);
    EXPECT_CLOSE(tn_forward(rounder, VECTOR(2.9, 255)), VECTOR(3, 255));
    tn_module_eval(rounder);
    tn_tensor *input = test_leaf(VECTOR(-3, 7.2, 300)), *output = tn_forward(rounder, input);
    EXPECT_CLOSE(output, VECTOR(0, 7, 255));
    tn_backward(tn_sum(output));
    EXPECT_EQUAL(tn_grad(input), VECTOR(0, 1, 0));
}

#define EXPECT_REFUSED(member, value, fragment)                                                                        \
    do {                                                                                                               \
        tn_observer_options options = tn_observer_defaults();                                                          \
        options.kind = TN_OBSERVER_HISTOGRAM;                                                                          \
        options.member = (value);                                                                                      \
        EXPECT_FAILURE(tn_nn_observer(&options), NULL, TN_ERROR_ARGUMENT, fragment);                                   \
    } while (0)

TEST(bad_options_and_inputs_are_errors) {
    EXPECT_REFUSED(kind, 7, "`kind`");
    EXPECT_REFUSED(dtype, TN_INT32, "`dtype`");
    EXPECT_REFUSED(quant_max, 256, "`quant_max`");
    EXPECT_REFUSED(quant_min, 1, "`quant_min`");
    EXPECT_REFUSED(channels, 3, "`channels`");
    EXPECT_REFUSED(averaging_constant, NAN, "`averaging_constant`");
    EXPECT_REFUSED(bins, 0, "`bins`");
    EXPECT_ERROR(tn_forward(tn_nn_observer(NULL), VECTOR_OF(TN_INT64, 1)), TN_ERROR_DTYPE, "int64");
    EXPECT_ERROR(qparams(tn_nn_relu()), TN_ERROR_ARGUMENT, "ReLU is not an observer");
}
