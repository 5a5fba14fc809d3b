/* Norms as layers, and their running statistics. */
#include "layers/helpers.h"

#define ALL_STATE "weight bias running_mean running_var num_batches_tracked"

static void expect_running(tn_module *layer, double mean, double variance, int count) {
    EXPECT_CLOSE(tn_module_get_buffer(layer, "running_mean"), VECTOR(mean));
    EXPECT_CLOSE(tn_module_get_buffer(layer, "running_var"), VECTOR(variance));
    EXPECT_EQUAL(tn_module_get_buffer(layer, "num_batches_tracked"), TENSOR(TN_INT64, TN_NO_DIMS, count));
}

/* One channel, with the two values along the first spatial axis. */
static tn_tensor *pair(int axes, double first, double second) {
    tn_dims shape = TN_DIMS(1, 1, 2, 1, 1);
    shape.count = axes + 2;
    return TENSOR(TN_FLOAT32, shape, first, second);
}

TEST_LOOP(batch_norm_tracks_in_training_and_recalls_in_eval, 3) {
    tn_module *(*const layers[])(int64_t) = {tn_nn_batch_norm1d, tn_nn_batch_norm2d, tn_nn_batch_norm3d};
    tn_module *layer = placed(layers[_i](1));
    EXPECT_NAMES(layer, ALL_STATE);
    expect_running(layer, 0, 1, 0);
    EXPECT_CLOSE(tn_forward(layer, pair(_i + 1, 6, 14)), pair(_i + 1, -1, 1));
    expect_running(layer, 1, 4.1, 1);
    tn_module_eval(layer);
    set_parameter(layer, "weight", VECTOR(sqrt(4.1)));
    set_parameter(layer, "bias", VECTOR(100));
    EXPECT_CLOSE(tn_forward(layer, pair(_i + 1, 6, 14)), pair(_i + 1, 105, 113));
    expect_running(layer, 1, 4.1, 1);
    EXPECT_ERROR(tn_forward(layer, tn_unsqueeze(pair(_i + 1, 6, 14), 0)), TN_ERROR_SHAPE, "dimensions");
}

TEST_LOOP(batch_norm_without_statistics_uses_the_batch_in_eval, 3) {
    __typeof__(tn_nn_batch_norm1d_with) *layers[] = {tn_nn_batch_norm1d_with, tn_nn_batch_norm2d_with,
                                                     tn_nn_batch_norm3d_with};
    tn_nn_batch_norm_options options = {sizeof options, .eps = 9, .momentum = NAN, .affine = true};
    tn_module *layer = placed(layers[_i](1, &options));
    EXPECT_NAMES(layer, "weight");
    EXPECT_CLOSE(tn_forward(layer, pair(_i + 1, 6, 14)), pair(_i + 1, -0.8, 0.8));
    tn_module_eval(layer);
    EXPECT_OK(tn_nn_batch_norm_reset_running_stats(layer));
    EXPECT_CLOSE(tn_forward(layer, pair(_i + 1, 6, 14)), pair(_i + 1, -0.8, 0.8));
}

TEST(cumulative_momentum_averages_all_batches) {
    tn_module *layer = placed(tn_nn_batch_norm1d(1));
    tn_forward(layer, MATRIX(2, 1, 500, 900));
    EXPECT(tn_nn_batch_norm_get_momentum(layer) == 0.1);
    tn_nn_batch_norm_set_momentum(layer, NAN);
    tn_nn_batch_norm_reset_running_stats(layer);
    expect_running(layer, 0, 1, 0);
    EXPECT_SUMMARY(layer, "BatchNorm1d(1, eps=1e-05, momentum=None, affine=True, bias=True, track_running_stats=True)");
    EXPECT_CLOSE(tn_forward(layer, MATRIX(2, 1, 6, 14)), MATRIX(2, 1, -1, 1));
    tn_forward(layer, MATRIX(2, 1, 0, 2));
    tn_forward(layer, MATRIX(2, 1, 2, 6));
    expect_running(layer, 5, 14, 3);
    tn_forward(layer, tn_empty(TN_DIMS(0, 1), TN_FLOAT32, test_device()));
    expect_running(layer, 5, 14, 4);
}

/* The meta device has no values, so a layer that read its count would fail there. */
TEST(cumulative_momentum_does_not_wait_for_the_device) {
    tn_module *layer = tn_nn_batch_norm1d(3);
    tn_nn_batch_norm_set_momentum(layer, NAN);
    tn_module_to_device(layer, tn_meta());
    EXPECT_DIMS(tn_shape(tn_forward(layer, tn_empty(TN_DIMS(2, 3), TN_FLOAT32, tn_meta()))), TN_DIMS(2, 3));
}

TEST_LOOP(a_refused_batch_changes_no_buffer, 2) {
    tn_module *layer = placed(tn_nn_batch_norm1d(1));
    tn_nn_batch_norm_set_momentum(layer, _i ? NAN : 0.5);
    EXPECT_ERROR(tn_forward(layer, MATRIX(1, 1, 7)), TN_ERROR_SHAPE, "more than one value");
    EXPECT_ERROR(tn_forward(layer, MATRIX(2, 2, 7)), TN_ERROR_SHAPE, "[2]");
    expect_running(layer, 0, 1, 0);
}

TEST(an_old_state_dict_may_lack_the_count) {
    tn_module *layer = placed(tn_nn_batch_norm1d(1));
    tn_list *state = tn_list_new();
    const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    for (int i = 0; i < COUNT_OF(names); i++)
        tn_list_append_named(state, names[i], VECTOR(i));
    EXPECT_OK(tn_module_load_state_dict(layer, state));
    expect_running(layer, 2, 3, 0);
}

static tn_tensor *pass_on(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    (void)data;
    return input;
}

TEST(only_a_batch_norm_has_a_momentum_to_set) {
    tn_module *namesake = tn_module_new("BatchNorm2d", pass_on, NULL, NULL),
              *copy = tn_module_clone(tn_nn_batch_norm2d(1));
    EXPECT(tn_nn_is_batch_norm(copy) && !tn_nn_is_batch_norm(namesake) &&
           !tn_nn_is_batch_norm(tn_nn_instance_norm2d(1)));
    EXPECT(isnan(tn_nn_batch_norm_get_momentum(namesake)));
    EXPECT_ERROR(0, TN_ERROR_ARGUMENT, "not a batch norm");
    EXPECT_ERROR(tn_nn_batch_norm_set_momentum(tn_nn_relu(), 0.5), TN_ERROR_ARGUMENT, "ReLU: is not a batch norm");
    EXPECT_ERROR(tn_nn_batch_norm_reset_running_stats(NULL), TN_ERROR_HANDLE, "NULL");
}

static tn_tensor *scale_by_momentum(tn_tensor *input, tn_tensor *running_mean, tn_tensor *running_var,
                                    tn_tensor *weight, tn_tensor *bias, double momentum, double eps, void *data) {
    (void)data;
    EXPECT(running_mean && running_var && weight && bias && eps == 1e-5);
    return tn_mul(input, tn_float(momentum));
}

TEST(a_batch_norm_and_its_clones_train_with_a_function_of_yours) {
    int destroyed = 0;
    tn_module *layer = tn_nn_batch_norm1d(1);
    tn_tensor *x = MATRIX(2, 1, 10, 20);
    tn_module_to_device(layer, test_device());
    tn_nn_batch_norm_set_training_function(layer, scale_by_momentum, &destroyed, test_count_call);
    tn_module *copy = tn_module_clone(layer);
    tn_nn_batch_norm_set_training_function(layer, NULL, NULL, NULL);
    EXPECT(!tn_nn_batch_norm_get_training_function(layer) && destroyed == 0);
    EXPECT_CLOSE(tn_forward(layer, x), MATRIX(2, 1, -1, 1));
    EXPECT(tn_nn_batch_norm_get_training_function(copy) == scale_by_momentum);
    EXPECT_CLOSE(tn_forward(copy, x), MATRIX(2, 1, 1, 2));
    tn_module_eval(copy);
    EXPECT_WITHIN(tn_forward(copy, x), x, 1e-4);
    tn_free(copy);
    EXPECT(destroyed == 1);
    EXPECT_ERROR(tn_nn_batch_norm_set_training_function(tn_nn_relu(), scale_by_momentum, &destroyed, test_count_call),
                 TN_ERROR_ARGUMENT, "not a batch norm");
    EXPECT(destroyed == 2);
}

TEST_LOOP(instance_norm_tracks_only_if_asked, 3) {
    tn_module *(*const plain[])(int64_t) = {tn_nn_instance_norm1d, tn_nn_instance_norm2d, tn_nn_instance_norm3d};
    __typeof__(tn_nn_instance_norm1d_with) *with[] = {tn_nn_instance_norm1d_with, tn_nn_instance_norm2d_with,
                                                      tn_nn_instance_norm3d_with};
    tn_tensor *x = tn_cat(TN_LIST(pair(_i + 1, 6, 14), pair(_i + 1, -4, 4)), 0);
    tn_tensor *expected = TENSOR(TN_FLOAT32, tn_shape(x), -1, 1);
    tn_module *layer = plain[_i](1);
    tn_module_eval(layer);
    EXPECT_NAMES(layer, "");
    EXPECT_CLOSE(tn_forward(layer, x), expected);
    EXPECT_CLOSE(tn_forward(layer, tn_select(x, 0, 0)), tn_select(expected, 0, 0));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1, 2)), TN_ERROR_SHAPE, "InstanceNorm");

    tn_nn_instance_norm_options options = tn_nn_instance_norm_defaults();
    options.affine = options.track_running_stats = true;
    options.momentum = 1;
    layer = placed(with[_i](1, &options));
    EXPECT_NAMES(layer, ALL_STATE);
    EXPECT_CLOSE(tn_forward(layer, x), expected);
    expect_running(layer, 5, 32, 0);
    tn_module_eval(layer);
    EXPECT_CLOSE(tn_forward(layer, pair(_i + 1, 5, 13)), pair(_i + 1, 0, sqrt(2)));
}

TEST(other_norms_start_as_the_plain_ops) {
    tn_tensor *x = noise(TN_DIMS(2, 4, 3));
    EXPECT_LAYER(tn_nn_layer_norm(TN_DIMS(3)), "LayerNorm((3,), eps=1e-05, elementwise_affine=True, bias=True)", x,
                 tn_layer_norm(x, TN_DIMS(3), NULL, NULL));
    EXPECT_LAYER(tn_nn_rms_norm(TN_DIMS(4, 3)), "RMSNorm((4, 3), eps=None, elementwise_affine=True)", x,
                 tn_rms_norm(x, TN_DIMS(4, 3), NULL));
    EXPECT_LAYER(tn_nn_group_norm(2, 4), "GroupNorm(2, 4, eps=1e-05, affine=True, bias=True)", x,
                 tn_group_norm(x, 2, NULL, NULL));
    EXPECT_LAYER(tn_nn_local_response_norm(2), "LocalResponseNorm(2, alpha=0.0001, beta=0.75, k=1.0)", x,
                 tn_local_response_norm(x, 2));
}

TEST(other_norms_use_their_settings_and_parameters) {
    tn_tensor *x = noise(TN_DIMS(2, 4, 4));
    tn_module *layer = scrambled(tn_nn_layer_norm_with(TN_DIMS(4), 0.5, true, true));
    tn_tensor *weight = tn_module_get_parameter(layer, "weight"), *bias = tn_module_get_parameter(layer, "bias");
    EXPECT_CLOSE(tn_forward(layer, x), tn_layer_norm_with(x, TN_DIMS(4), weight, bias, 0.5));
    layer = scrambled(tn_nn_group_norm_with(2, 4, 0.5, true, false));
    EXPECT_CLOSE(tn_forward(layer, x), tn_group_norm_with(x, 2, tn_module_get_parameter(layer, "weight"), NULL, 0.5));
    layer = scrambled(tn_nn_rms_norm_with(TN_DIMS(4), 0.5, true));
    EXPECT_CLOSE(tn_forward(layer, x), tn_rms_norm_with(x, TN_DIMS(4), tn_module_get_parameter(layer, "weight"), 0.5));
    EXPECT_CLOSE(tn_forward(tn_nn_local_response_norm_with(3, 2, 0.5, 4), x),
                 tn_local_response_norm_with(x, 3, 2, 0.5, 4));
    EXPECT_NAMES(tn_nn_layer_norm_with(TN_DIMS(4), 0.5, false, true), "");
    EXPECT_NAMES(tn_nn_rms_norm_with(TN_DIMS(4), 0.5, false), "");
}

TEST(bad_norms_are_refused) {
    tn_nn_instance_norm_options cumulative = tn_nn_instance_norm_defaults();
    cumulative.momentum = NAN;
    tn_nn_batch_norm_options unset = tn_nn_batch_norm_defaults();
    unset.size = 0;
    EXPECT_REFUSED(tn_nn_batch_norm2d(-1), "BatchNorm2d: `num_features`");
    EXPECT_REFUSED(tn_nn_batch_norm2d_with(1, &unset), "_defaults");
    EXPECT_REFUSED(tn_nn_instance_norm1d_with(1, &cumulative), "`momentum`");
    EXPECT_REFUSED(tn_nn_layer_norm(TN_NO_DIMS), "`normalized_shape`");
    EXPECT_REFUSED(tn_nn_rms_norm(TN_DIMS(2, -1)), "`normalized_shape`");
    EXPECT_REFUSED(tn_nn_group_norm(3, 4), "4 channels into 3 groups");
    EXPECT_REFUSED(tn_nn_local_response_norm(0), "`size`");
}
