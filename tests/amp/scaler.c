/* The gradient scaler. */
#include "amp/amp.h"

#include <float.h>

static tn_scaler *scaler_with(double scale, int64_t growth_interval) {
    tn_scaler_options options = tn_scaler_defaults();
    options.init_scale = scale;
    options.growth_interval = growth_interval;
    return tn_grad_scaler(test_device(), &options);
}

static tn_optimizer *descent(tn_list *parameters) {
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 1;
    return tn_sgd(parameters, &options);
}

/* Leaves the weight with the gradient `slope`, scaled. */
static void backward_with_slope(tn_scaler *scaler, tn_tensor *weight, double slope) {
    tn_set_grad(weight, NULL);
    tn_backward(tn_scaler_scale(scaler, tn_sum(tn_mul(weight, tn_float(slope)))));
}

static double iterate(tn_scaler *scaler, tn_optimizer *optimizer, double slope) {
    backward_with_slope(scaler, tn_list_get(tn_optimizer_parameters(optimizer), 0), slope);
    tn_scaler_step(scaler, optimizer);
    tn_scaler_update(scaler);
    return tn_scaler_get_scale(scaler);
}

TEST(the_scale_grows_after_clean_steps_and_shrinks_at_a_skipped_one) {
    static const struct {
        double slope, scale, weight;
    } steps[] = {{1, 8, -1}, {1, 16, -2},  {2, 16, -4}, {INFINITY, 8, -4},
                 {1, 8, -5}, {NAN, 4, -5}, {1, 4, -6},  {1, 8, -7}};
    tn_tensor *weight = test_leaf(VECTOR(0));
    tn_scaler *scaler = scaler_with(8, 2);
    tn_optimizer *optimizer = descent(TN_LIST(weight));
    for (int i = 0; i < COUNT_OF(steps); i++) {
        EXPECT(iterate(scaler, optimizer, steps[i].slope) == steps[i].scale);
        EXPECT_EQUAL(weight, VECTOR(steps[i].weight));
    }
}

TEST(scaling_saves_gradients_that_would_underflow) {
    tn_tensor *weight = test_leaf(MATRIX(1, 1, 1));
    tn_scaler *scaler = tn_grad_scaler(test_device(), NULL);
    autocast_to(TN_FLOAT16);
    tn_tensor *loss = tn_mul(tn_to_dtype(tn_mm(MATRIX(1, 1, 1), weight), TN_FLOAT32), tn_float(0x1p-30));
    tn_backward_options keep = tn_backward_defaults();
    keep.retain_graph = true;
    EXPECT(tn_item(tn_list_get(tn_autograd_grad(TN_LIST(loss), TN_LIST(weight), NULL, &keep), 0)) == 0);
    tn_backward(tn_scaler_scale(scaler, loss));
    tn_scaler_unscale_(scaler, descent(TN_LIST(weight)));
    EXPECT(tn_item(tn_grad(weight)) == 0x1p-30);
}

TEST(the_scale_stays_finite) {
    tn_scaler *scaler = scaler_with(0x1p126, 1);
    tn_optimizer *optimizer = descent(TN_LIST(test_leaf(VECTOR(0))));
    for (int i = 0; i < 3; i++)
        EXPECT(iterate(scaler, optimizer, 0.5) == 0x1p127);
}

TEST(the_scale_stays_normal_and_training_can_recover) {
    tn_tensor *weight = test_leaf(VECTOR(0));
    tn_scaler *scaler = scaler_with(2 * FLT_MIN, 1);
    tn_optimizer *optimizer = descent(TN_LIST(weight));
    for (int i = 0; i < 3; i++)
        EXPECT(iterate(scaler, optimizer, NAN) == FLT_MIN);
    EXPECT(iterate(scaler, optimizer, 3) == 2 * FLT_MIN && tn_item(weight) == -3);
}

TEST(gradients_can_be_clipped_after_unscaling) {
    tn_tensor *weight = test_leaf(VECTOR(0, 0));
    tn_scaler *scaler = scaler_with(1024, 2);
    tn_optimizer *optimizer = descent(TN_LIST(weight));
    tn_backward(tn_scaler_scale(scaler, tn_dot(weight, VECTOR(3, 4))));
    tn_scaler_unscale_(scaler, optimizer);
    EXPECT_EQUAL(tn_grad(weight), VECTOR(3, 4));
    tn_clip_grad_norm_(TN_LIST(weight), 1);
    tn_scaler_step(scaler, optimizer);
    EXPECT_CLOSE(weight, VECTOR(-0.6, -0.8));
}

TEST_LOOP(each_optimizer_skips_for_itself, 2) {
    tn_tensor *weights[] = {test_leaf(VECTOR(0)), test_leaf(VECTOR(0))};
    tn_scaler *scaler = scaler_with(8, 1);
    for (int i = 0; i < 2; i++) {
        tn_optimizer *optimizer = descent(TN_LIST(weights[i]));
        backward_with_slope(scaler, weights[i], i == _i ? INFINITY : 1);
        tn_scaler_step(scaler, optimizer);
        EXPECT_EQUAL(tn_scaler_found_inf(scaler, optimizer), TENSOR(TN_BOOL, TN_NO_DIMS, i == _i));
        EXPECT_EQUAL(weights[i], VECTOR(i == _i ? 0 : -1));
        tn_free(optimizer);
    }
    tn_scaler_update(scaler);
    EXPECT(tn_scaler_get_scale(scaler) == 4);
}

/* Each loop but the last puts an infinity in one of the gradients. */
TEST_LOOP(gradients_of_any_dtype_layout_and_device_are_covered, 7) {
    tn_tensor *grads[] = {TENSOR(TN_FLOAT32, TN_DIMS(40001), 8),
                          TENSOR(TN_FLOAT64, TN_DIMS(67), 8),
                          TENSOR(TN_BFLOAT16, TN_DIMS(3000), 8),
                          TENSOR(TN_COMPLEX64, TN_DIMS(5), 8),
                          tn_slice(TENSOR(TN_FLOAT32, TN_DIMS(9), 8), 0, 0, TN_NONE, 2),
                          tn_full(TN_DIMS(3), tn_int(8), TN_FLOAT32, tn_cpu())};
    tn_list *parameters = TN_LIST(test_leaf(VECTOR(0)));
    for (int i = 0; i < COUNT_OF(grads); i++) {
        tn_list_append(parameters, test_leaf(tn_zeros_like(grads[i])));
        tn_set_grad(tn_list_get(parameters, -1), grads[i]);
    }
    if (_i < COUNT_OF(grads))
        tn_fill_(tn_select(grads[_i], 0, -1), _i == 3 ? tn_complex_number(0, INFINITY) : tn_float(-INFINITY));
    tn_scaler_step(scaler_with(4, 1), descent(parameters));
    for (int i = 0; i < COUNT_OF(grads); i++) {
        tn_tensor *weight = tn_list_get(parameters, 1 + i);
        EXPECT_EQUAL(weight, tn_full_like(weight, tn_int(_i < COUNT_OF(grads) ? 0 : -2)));
    }
}

TEST(a_scaler_that_is_not_enabled_only_steps) {
    tn_scaler_options options = tn_scaler_defaults();
    options.enabled = false;
    tn_scaler *scaler = tn_grad_scaler(test_device(), &options);
    tn_tensor *weight = test_leaf(VECTOR(0));
    tn_optimizer *optimizer = descent(TN_LIST(weight));
    EXPECT(!tn_scaler_is_enabled(scaler) && tn_tensor_id(tn_scaler_scale(scaler, weight)) == tn_tensor_id(weight));
    EXPECT(tn_scaler_unscale_(scaler, optimizer) == TN_OK && tn_scaler_set_scale(scaler, 5) == TN_OK);
    EXPECT(iterate(scaler, optimizer, INFINITY) == 1 && tn_item(weight) == -INFINITY);
    EXPECT(tn_item(tn_scaler_found_inf(scaler, optimizer)) == 0 && tn_list_size(tn_scaler_state_dict(scaler)) == 0);
    EXPECT_OK(tn_scaler_load_state_dict(scaler, tn_scaler_state_dict(scaler_with(8, 2))));
    EXPECT_ERROR(tn_scaler_load_state_dict(scaler_with(8, 2), tn_scaler_state_dict(scaler)), TN_ERROR_NOT_FOUND,
                 "not enabled");
}

/* ---- Settings and state ---- */

TEST(settings_take_effect_and_are_saved) {
    tn_optimizer *optimizer = descent(TN_LIST(test_leaf(VECTOR(0))));
    tn_scaler *scaler = tn_grad_scaler(test_device(), NULL), *loaded = scaler_with(1, 1);
    tn_scaler_set_scale(scaler, 100);
    tn_scaler_set_growth_factor(scaler, 3);
    tn_scaler_set_backoff_factor(scaler, 0.25);
    tn_scaler_set_growth_interval(scaler, 2);
    EXPECT(iterate(scaler, optimizer, 1) == 100);
    tn_list *state = tn_scaler_state_dict(scaler);
    EXPECT(iterate(scaler, optimizer, 1) == 300);
    tn_scaler_step(loaded, optimizer);
    tn_scaler_load_state_dict(loaded, state);
    EXPECT(tn_scaler_get_growth_factor(loaded) == 3 && tn_scaler_get_backoff_factor(loaded) == 0.25);
    EXPECT(tn_scaler_get_growth_interval(loaded) == 2 && tn_scaler_is_enabled(loaded));
    EXPECT(iterate(loaded, optimizer, 1) == 300 && iterate(loaded, optimizer, NAN) == 75);
}

TEST(a_failed_load_names_the_fault_and_changes_nothing) {
    tn_scaler *scaler = scaler_with(8, 2);
    const struct {
        const char *name;
        tn_tensor *value;
        const char *fragment;
    } faults[] = {{"scale", tn_float(NAN), "scale must be positive"},
                  {"scale", VECTOR(1, 2), "scale"},
                  {"scale", NULL, "scale"},
                  {"growth_factor", tn_float(1), "`growth_factor`"},
                  {"_growth_tracker", tn_int(-1), "`_growth_tracker`"},
                  {"stranger", tn_int(1), "stranger"}};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        tn_list *state = tn_scaler_state_dict(scaler_with(64, 9));
        tn_list_set_named(state, faults[i].name, faults[i].value);
        tn_status status = tn_scaler_load_state_dict(scaler, state);
        EXPECT(status != TN_OK);
        EXPECT_NO_PROBLEM(test_take_error(status, faults[i].fragment));
        EXPECT(tn_scaler_get_scale(scaler) == 8 && tn_scaler_get_growth_interval(scaler) == 2);
    }
}

/* ---- Errors ---- */

TEST(bad_settings_are_errors) {
    EXPECT_FAILURE(scaler_with(0, 1), NULL, TN_ERROR_ARGUMENT, "the scale must be positive");
    EXPECT_FAILURE(scaler_with(1e39, 1), NULL, TN_ERROR_ARGUMENT, "within float32's range");
    EXPECT_FAILURE(scaler_with(1, 0), NULL, TN_ERROR_ARGUMENT, "`growth_interval`");
    EXPECT_FAILURE(tn_grad_scaler(tn_cuda(15), NULL), NULL, TN_ERROR_DEVICE, "cuda:15");
    tn_scaler *scaler = scaler_with(8, 2);
    EXPECT_ERROR(tn_scaler_set_growth_factor(scaler, NAN), TN_ERROR_ARGUMENT, "`growth_factor`");
    EXPECT_ERROR(tn_scaler_set_backoff_factor(scaler, 1), TN_ERROR_ARGUMENT, "`backoff_factor`");
    EXPECT_ERROR(tn_scaler_set_scale(scaler, -1), TN_ERROR_ARGUMENT, "scaler_set_scale");
    EXPECT_FAILURE(tn_scaler_get_growth_interval(NULL), -1, TN_ERROR_HANDLE, "scaler_get_growth_interval");
    EXPECT(tn_scaler_get_growth_factor(scaler) == 2 && tn_scaler_get_backoff_factor(scaler) == 0.5);
}

TEST(calls_out_of_order_are_errors) {
    tn_tensor *weight = test_leaf(VECTOR(0));
    tn_scaler *scaler = scaler_with(8, 2);
    tn_optimizer *optimizer = descent(TN_LIST(weight));
    EXPECT_ERROR(tn_scaler_update(scaler), TN_ERROR_STATE, "call tn_scaler_step first");
    EXPECT_ERROR(tn_scaler_step(scaler, optimizer), TN_ERROR_STATE, "has a gradient");
    EXPECT_FAILURE(tn_scaler_found_inf(scaler, optimizer), NULL, TN_ERROR_STATE, "has not been unscaled");
    backward_with_slope(scaler, weight, 1);
    tn_scaler_unscale_(scaler, optimizer);
    EXPECT_ERROR(tn_scaler_unscale_(scaler, optimizer), TN_ERROR_STATE, "already been unscaled");
    tn_scaler_step(scaler, optimizer);
    EXPECT_ERROR(tn_scaler_step(scaler, optimizer), TN_ERROR_STATE, "already been stepped");
    EXPECT_ERROR(tn_scaler_unscale_(scaler, optimizer), TN_ERROR_STATE, "already been stepped");
    tn_scaler_set_scale(scaler, 2);
    EXPECT(iterate(scaler, optimizer, 1) == 2 && tn_item(weight) == -2);
}

static tn_tensor *failing_hook(tn_tensor *grad, void *data) {
    (void)grad, (void)data;
    tn_error_set(TN_ERROR_USER, "a hook failed");
    return NULL;
}

TEST(unusable_gradients_are_refused_before_any_is_unscaled) {
    tn_tensor *weight = test_leaf(VECTOR(0)), *half = test_leaf(VECTOR_OF(TN_FLOAT16, 0)),
              *broken = test_leaf(VECTOR(0));
    tn_scaler *scaler = scaler_with(8, 2);
    backward_with_slope(scaler, weight, 1);
    backward_with_slope(scaler, half, 1);
    tn_register_hook(broken, failing_hook, NULL, NULL);
    EXPECT_ERROR(backward_with_slope(scaler, broken, 1), TN_ERROR_USER, "a hook failed");
    EXPECT_ERROR(tn_scaler_step(scaler, descent(TN_LIST(weight, half))), TN_ERROR_DTYPE, "parameter 1 is float16");
    EXPECT_ERROR(tn_scaler_step(scaler, descent(TN_LIST(weight, broken))), TN_ERROR_AUTOGRAD, "is incomplete");
    EXPECT_EQUAL(tn_grad(weight), VECTOR(8));
}

TEST(a_step_that_runs_out_of_memory_can_be_tried_again) {
    tn_tensor *weight = test_leaf(tn_zeros(TN_DIMS(3), TN_FLOAT32, test_device()));
    tn_tensor *vast = test_leaf(tn_empty(TN_DIMS(6 << 20), TN_FLOAT32, test_device()));
    tn_scaler *scaler = scaler_with(8, 2);
    tn_optimizer *optimizer = descent(TN_LIST(weight, vast));
    tn_set_grad(weight, tn_full_like(weight, tn_int(8)));
    tn_set_grad(vast, tn_expand(SCALAR(8), tn_shape(vast)));
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    EXPECT_ERROR(tn_scaler_step(scaler, optimizer), TN_ERROR_MEMORY, "out of memory");
    tn_set_grad(vast, NULL);
    tn_scaler_step(scaler, optimizer);
    EXPECT(tn_item(tn_select(weight, 0, -1)) == -1);
}

static void claim_overflow(tn_tensor *found_inf, void *data) {
    (void)data;
    tn_fill_(found_inf, tn_int(1));
}

TEST(a_hook_can_report_an_overflow_from_elsewhere) {
    static int destroyed;
    tn_scaler *scaler = scaler_with(8, 100);
    EXPECT_OK(tn_scaler_set_overflow_hook(scaler, claim_overflow, &destroyed, test_count_call));
    EXPECT_ERROR(tn_scaler_set_overflow_hook(scaler, claim_overflow, &destroyed, test_count_call), TN_ERROR_STATE,
                 "has one already");
    tn_tensor *weight = test_leaf(VECTOR(1, 2));
    tn_backward(tn_scaler_scale(scaler, tn_sum(weight)));
    tn_scaler_step(scaler, tn_sgd(TN_LIST(weight), NULL));
    tn_scaler_update(scaler);
    EXPECT_EQUAL(weight, VECTOR(1, 2));
    EXPECT(tn_scaler_get_scale(scaler) == 4 && destroyed == 1);
    tn_free(scaler);
    EXPECT(destroyed == 2);
}
