/* Linear maps, embeddings, activations, dropouts and reshapings; and what holds for every layer. */
#include "layers/helpers.h"

/* ---- Linear maps and distances ---- */

TEST(linear_starts_as_in_pytorch) {
    tn_module *layer = tn_nn_linear(25, 2000, true);
    EXPECT_SUMMARY(layer, "Linear(in_features=25, out_features=2000, bias=True)");
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "weight")), TN_DIMS(2000, 25));
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "bias")), TN_DIMS(2000));
    EXPECT_UNIFORM(layer, "weight", 0.2);
    EXPECT_UNIFORM(layer, "bias", 0.2);
    EXPECT_UNIFORM(tn_nn_bilinear(4, 9, 100, false), "weight", 0.5);
}

TEST(a_seed_repeats_the_parameters) {
    tn_seed(7);
    tn_tensor *first = tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight");
    tn_tensor *second = tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight");
    tn_seed(7);
    EXPECT_EQUAL(tn_module_get_parameter(tn_nn_linear(3, 4, true), "weight"), first);
    EXPECT(tn_item_int(tn_sum(tn_eq(first, second))) == 0);
}

TEST(linear_applies_its_parameters) {
    tn_module *layer = placed(tn_nn_linear(2, 3, true));
    set_parameter(layer, "weight", MATRIX(3, 2, 1, 2, 3, 4, 5, 6));
    set_parameter(layer, "bias", VECTOR(10, 20, 30));
    EXPECT_EQUAL(tn_forward(layer, MATRIX(2, 2, 1, 0, 1, -1)), MATRIX(2, 3, 11, 23, 35, 9, 19, 29));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1, 2, 3)), TN_ERROR_SHAPE, "[3]");
}

TEST(a_layer_without_a_bias_reserves_the_name) {
    tn_module *layer = placed(tn_nn_linear(2, 1, false));
    set_parameter(layer, "weight", MATRIX(1, 2, 3, 4));
    EXPECT(!tn_module_get_parameter(layer, "bias") && !tn_error());
    EXPECT_NAMES(layer, "weight");
    EXPECT_EQUAL(tn_forward(layer, VECTOR(1, 2)), VECTOR(11));
}

TEST(linear_without_inputs_gives_zeros) {
    tn_tensor *nothing = tn_empty(TN_DIMS(2, 0), TN_FLOAT32, test_device());
    EXPECT_EQUAL(tn_forward(placed(tn_nn_linear(0, 3, true)), nothing), MATRIX(2, 3, 0));
}

TEST(identity_gives_its_input) {
    tn_tensor *input = VECTOR(1, 2);
    EXPECT(tn_tensor_id(tn_forward(tn_nn_identity(), input)) == tn_tensor_id(input) && !tn_error());
}

TEST(bilinear_takes_two_inputs) {
    tn_module *layer = placed(tn_nn_bilinear(2, 3, 1, true));
    set_parameter(layer, "weight", TENSOR(TN_FLOAT32, TN_DIMS(1, 2, 3), 1, 2, 3, 4, 5, 6));
    set_parameter(layer, "bias", VECTOR(100));
    EXPECT_EQUAL(tn_nn_bilinear_forward(layer, VECTOR(1, 2), VECTOR(1, 0, -1)), VECTOR(94));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1, 2)), TN_ERROR_ARGUMENT, "Bilinear: the input at index 1 is missing");
    tn_list *three = TN_LIST(VECTOR(1, 2), VECTOR(1, 2, 3), VECTOR(1));
    EXPECT_ERROR(tn_module_forward(layer, three), TN_ERROR_ARGUMENT, "at most 2 inputs, but got 3");
}

TEST(distances_keep_their_settings) {
    tn_tensor *a = MATRIX(1, 2, 3, 4), *b = MATRIX(1, 2, 0, 8);
    EXPECT_CLOSE(tn_nn_distance_forward(tn_nn_pairwise_distance(), a, b), VECTOR(5));
    EXPECT_CLOSE(tn_nn_distance_forward(tn_nn_pairwise_distance_with(1, 5, true), a, b), MATRIX(1, 1, 9));
    EXPECT_CLOSE(tn_nn_distance_forward(tn_nn_cosine_similarity(1), a, b), VECTOR(0.8));
    EXPECT_CLOSE(tn_nn_distance_forward(tn_nn_cosine_similarity_with(0, 5), a, b), VECTOR(0, 0.8));
}

/* ---- Embeddings ---- */

TEST(embedding_starts_normal_but_for_its_padding) {
    tn_embedding_options options = tn_embedding_defaults();
    options.padding_idx = -1;
    tn_module *layer = placed(tn_nn_embedding_with(2, 2000, &options));
    EXPECT_SUMMARY(layer, "Embedding(2, 2000, padding_idx=1)");
    tn_tensor *rows = tn_forward(layer, VECTOR_OF(TN_INT64, 0, 1));
    EXPECT_WITHIN(tn_mean_dim(tn_square(rows), TN_DIMS(1), false), VECTOR(1, 0), 0.05);
    EXPECT(tn_item(tn_max(rows)) > 2.5 && tn_item_int(tn_count_nonzero(tn_select(rows, 0, 1))) == 0);
    tn_backward(tn_sum(rows));
    EXPECT_EQUAL(tn_select(tn_grad(tn_module_get_parameter(layer, "weight")), 1, 0), VECTOR(1, 0));
}

TEST(a_pretrained_table_shares_its_storage) {
    tn_tensor *table = MATRIX(3, 1, 5, 6, 7), *indices = VECTOR_OF(TN_INT64, 2, 0);
    tn_embedding_options options = tn_embedding_defaults();
    options.padding_idx = 0;
    tn_module *frozen = tn_nn_embedding_from_pretrained(table, true, &options);
    EXPECT_EQUAL(tn_forward(frozen, indices), MATRIX(2, 1, 7, 5));
    EXPECT(!tn_requires_grad(tn_forward(frozen, indices)));
    EXPECT(tn_data_ptr(tn_module_get_parameter(frozen, "weight")) == tn_data_ptr(table));
    EXPECT(tn_requires_grad(tn_forward(tn_nn_embedding_from_pretrained(table, false, NULL), indices)));
    EXPECT(!tn_requires_grad(table));
    EXPECT_ERROR(tn_nn_embedding_from_pretrained(indices, true, NULL), TN_ERROR_ARGUMENT, "matrix, but is [2]");
    EXPECT_ERROR(tn_nn_embedding_from_pretrained(NULL, true, NULL), TN_ERROR_HANDLE, "NULL");
}

TEST(rescaling_a_saved_table_fails_the_backward_pass) {
    tn_embedding_options options = tn_embedding_defaults();
    options.max_norm = 1;
    options.norm_type = 1;
    options.scale_grad_by_freq = true;
    tn_module *layer = tn_nn_embedding_from_pretrained(MATRIX(1, 2, 3, 1), false, &options);
    EXPECT_SUMMARY(layer, "Embedding(1, 2, max_norm=1.0, norm_type=1.0, scale_grad_by_freq=True)");
    tn_tensor *weight = tn_module_get_parameter(layer, "weight"), *loss = tn_sum(tn_mul(weight, weight));
    EXPECT_CLOSE(tn_forward(layer, VECTOR_OF(TN_INT64, 0)), MATRIX(1, 2, 0.75, 0.25));
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "modified");
}

TEST(bags_take_rows_or_offsets) {
    tn_tensor *table = MATRIX(3, 1, 1, 10, 100), *indices = VECTOR_OF(TN_INT64, 0, 1, 2, 2);
    tn_module *mean = placed(tn_nn_embedding_bag(3, 1, TN_BAG_MEAN));
    set_parameter(mean, "weight", table);
    EXPECT_LAYER(mean, "EmbeddingBag(3, 1, mode='mean')", tn_view(indices, TN_DIMS(2, 2)), MATRIX(2, 1, 5.5, 100));
    tn_module *sum = tn_nn_embedding_bag_from_pretrained(table, true, TN_BAG_SUM, true, NULL);
    EXPECT_EQUAL(tn_nn_embedding_bag_forward(sum, indices, VECTOR_OF(TN_INT64, 0, 3, 4), VECTOR(1, 2, 3, 4)),
                 MATRIX(2, 1, 321, 400));
}

/* ---- Activations and dropouts ---- */

TEST(activations_apply_their_functions) {
    tn_tensor *x = MATRIX(2, 4, -7, -2, -0.4, 0, 0.1, 0.9, 2.5, 7);
    EXPECT_LAYER(tn_nn_relu(), "ReLU()", x, tn_relu(x));
    EXPECT_LAYER(tn_nn_relu6(), "ReLU6()", x, tn_relu6(x));
    EXPECT_LAYER(tn_nn_hardtanh(-1, 2), "Hardtanh(min_val=-1.0, max_val=2.0)", x, tn_hardtanh(x, -1, 2));
    EXPECT_LAYER(tn_nn_threshold(0.5, 9), "Threshold(threshold=0.5, value=9.0)", x, tn_threshold(x, 0.5, 9));
    EXPECT_LAYER(tn_nn_leaky_relu(0.25), "LeakyReLU(negative_slope=0.25)", x, tn_leaky_relu(x, 0.25));
    EXPECT_LAYER(tn_nn_prelu(4, 0.5), "PReLU(num_parameters=4)", x, tn_leaky_relu(x, 0.5));
    EXPECT_LAYER(tn_nn_hardsigmoid(), "Hardsigmoid()", x, tn_hardsigmoid(x));
    EXPECT_LAYER(tn_nn_hardswish(), "Hardswish()", x, tn_hardswish(x));
    EXPECT_LAYER(tn_nn_hardshrink(0.5), "Hardshrink(0.5)", x, tn_hardshrink(x, 0.5));
    EXPECT_LAYER(tn_nn_softshrink(0.5), "Softshrink(0.5)", x, tn_softshrink(x, 0.5));
    EXPECT_LAYER(tn_nn_elu(2), "ELU(alpha=2.0)", x, tn_elu(x, 2));
    EXPECT_LAYER(tn_nn_celu(2), "CELU(alpha=2.0)", x, tn_celu(x, 2));
    EXPECT_LAYER(tn_nn_selu(), "SELU()", x, tn_selu(x));
    EXPECT_LAYER(tn_nn_silu(), "SiLU()", x, tn_silu(x));
    EXPECT_LAYER(tn_nn_mish(), "Mish()", x, tn_mish(x));
    EXPECT_LAYER(tn_nn_gelu(), "GELU(approximate='none')", x, tn_gelu(x));
    EXPECT_LAYER(tn_nn_gelu_with(TN_GELU_TANH), "GELU(approximate='tanh')", x, tn_gelu_with(x, TN_GELU_TANH));
    EXPECT_LAYER(tn_nn_softplus(), "Softplus(beta=1.0, threshold=20.0)", x, tn_softplus(x));
    EXPECT_LAYER(tn_nn_softplus_with(2, 1), "Softplus(beta=2.0, threshold=1.0)", x, tn_softplus_with(x, 2, 1));
    EXPECT_LAYER(tn_nn_tanh(), "Tanh()", x, tn_tanh(x));
    EXPECT_LAYER(tn_nn_sigmoid(), "Sigmoid()", x, tn_sigmoid(x));
    EXPECT_LAYER(tn_nn_log_sigmoid(), "LogSigmoid()", x, tn_log_sigmoid(x));
    EXPECT_LAYER(tn_nn_tanhshrink(), "Tanhshrink()", x, tn_tanhshrink(x));
    EXPECT_LAYER(tn_nn_softsign(), "Softsign()", x, tn_softsign(x));
}

TEST(activations_work_along_their_dimension) {
    tn_tensor *x = noise(TN_DIMS(2, 3, 4));
    EXPECT_LAYER(tn_nn_softmax(1), "Softmax(dim=1)", x, tn_softmax(x, 1));
    EXPECT_LAYER(tn_nn_log_softmax(-1), "LogSoftmax(dim=-1)", x, tn_log_softmax(x, 2));
    EXPECT_LAYER(tn_nn_softmin(0), "Softmin(dim=0)", x, tn_softmin(x, 0));
    EXPECT_LAYER(tn_nn_softmax2d(), "Softmax2d()", x, tn_softmax(x, 0));
    EXPECT_LAYER(tn_nn_glu(0), "GLU(dim=0)", x, tn_glu(x, 0));
    EXPECT_ERROR(tn_forward(tn_nn_softmax2d(), VECTOR(1)), TN_ERROR_SHAPE, "3 or 4 dimensions, but is [1]");
}

TEST(rrelu_draws_slopes_only_in_training) {
    tn_tensor *input = TENSOR(TN_FLOAT32, TN_DIMS(500), -1);
    tn_module *layer = tn_nn_rrelu(1.0 / 8, 1.0 / 3);
    tn_tensor *slopes = tn_neg(tn_forward(layer, input));
    EXPECT_WITHIN(tn_stack(TN_LIST(tn_min(slopes), tn_max(slopes)), 0), VECTOR(1.0 / 8, 1.0 / 3), 0.005);
    tn_module_eval(layer);
    EXPECT_LAYER(layer, "RReLU(lower=0.125, upper=0.3333333333333333)", VECTOR(-48), VECTOR(-11));
}

/* `shared` counts the last dimensions that are dropped together. */
static void expect_dropout(tn_module *layer, tn_dims shape, int shared, bool gives_zeros) {
    tn_tensor *ones = tn_ones(shape, TN_FLOAT32, test_device()), *dropped = tn_forward(layer, ones);
    EXPECT_DIMS(tn_shape(dropped), shape);
    for (int i = 1; i <= shape.count; i++)
        EXPECT(tn_equal(tn_amax(dropped, TN_DIMS(-i), false), tn_amin(dropped, TN_DIMS(-i), false)) == (i <= shared));
    double share = tn_item(tn_mean(tn_to_dtype(tn_eq(dropped, tn_min(dropped)), TN_FLOAT32)));
    EXPECT(fabs(share - 0.75) < 0.1 && (tn_item(tn_min(dropped)) == 0) == gives_zeros);
    tn_module_eval(layer);
    EXPECT_EQUAL(tn_forward(layer, ones), ones);
}

TEST(dropouts_act_only_in_training) {
    expect_dropout(tn_nn_dropout(0.75), TN_DIMS(10, 20, 2), 0, true);
    expect_dropout(tn_nn_dropout1d(0.75), TN_DIMS(10, 20, 2), 1, true);
    expect_dropout(tn_nn_dropout1d(0.75), TN_DIMS(200, 2), 1, true);
    expect_dropout(tn_nn_dropout2d(0.75), TN_DIMS(10, 20, 2, 2), 2, true);
    expect_dropout(tn_nn_dropout3d(0.75), TN_DIMS(200, 2, 2, 2), 3, true);
    expect_dropout(tn_nn_alpha_dropout(0.75), TN_DIMS(10, 20, 2), 0, false);
    expect_dropout(tn_nn_feature_alpha_dropout(0.75), TN_DIMS(10, 20, 2), 1, false);
    EXPECT_ERROR(tn_forward(tn_nn_dropout3d(0.5), VECTOR(1)), TN_ERROR_SHAPE, "Dropout3d: `input` must have 4 or 5");
}

/* ---- Padding, resizing and reshaping ---- */

TEST_LOOP(paddings_pad_their_last_axes, 3) {
    tn_module *(*const layers[][3])(tn_dims) = {
        [TN_PAD_CONSTANT] = {tn_nn_zero_pad1d, tn_nn_zero_pad2d, tn_nn_zero_pad3d},
        [TN_PAD_REFLECT] = {tn_nn_reflection_pad1d, tn_nn_reflection_pad2d, tn_nn_reflection_pad3d},
        [TN_PAD_REPLICATE] = {tn_nn_replication_pad1d, tn_nn_replication_pad2d, tn_nn_replication_pad3d},
        [TN_PAD_CIRCULAR] = {tn_nn_circular_pad1d, tn_nn_circular_pad2d, tn_nn_circular_pad3d}};
    tn_module *(*const constant[])(tn_dims, double) = {tn_nn_constant_pad1d, tn_nn_constant_pad2d,
                                                       tn_nn_constant_pad3d};
    tn_dims shape = TN_DIMS(2, 3, 3, 3), uneven = TN_DIMS(1, 2, 0, -1, 2, 0), even = TN_DIMS(1, 1, 1, 1, 1, 1);
    shape.count = _i + 2;
    uneven.count = even.count = 2 * _i + 2;
    tn_tensor *x = noise(shape);
    for (int mode = 0; mode < COUNT_OF(layers); mode++)
        EXPECT_EQUAL(tn_forward(layers[mode][_i](uneven), x), tn_pad(x, uneven, (tn_pad_mode)mode, 0));
    EXPECT_EQUAL(tn_forward(constant[_i](TN_DIMS(1), 7), x), tn_pad(x, even, TN_PAD_CONSTANT, 7));
    EXPECT_ERROR(tn_forward(layers[TN_PAD_REFLECT][_i](even), tn_select(x, 0, 0)), TN_ERROR_SHAPE, "ReflectionPad");
}

TEST(upsampling_takes_a_factor_or_a_size) {
    tn_tensor *x = TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 2), 2, 8);
    EXPECT_LAYER(tn_nn_upsample(2, TN_INTERPOLATE_NEAREST), "Upsample(scale_factor=2.0, mode='nearest')", x,
                 TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 4), 2, 2, 8, 8));
    tn_interpolate_options options = tn_interpolate_defaults();
    options.output_size = TN_DIMS(4);
    options.align_corners = true;
    EXPECT_LAYER(tn_nn_upsample_with(TN_INTERPOLATE_LINEAR, &options), "Upsample(size=4, mode='linear')", x,
                 TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 4), 2, 4, 6, 8));
}

TEST(reshapings_move_the_elements) {
    tn_tensor *x = noise(TN_DIMS(3, 8, 2, 4));
    EXPECT_LAYER(tn_nn_pixel_shuffle(2), "PixelShuffle(upscale_factor=2)", x, tn_pixel_shuffle(x, 2));
    EXPECT_LAYER(tn_nn_pixel_unshuffle(2), "PixelUnshuffle(downscale_factor=2)", x, tn_pixel_unshuffle(x, 2));
    EXPECT_LAYER(tn_nn_channel_shuffle(2), "ChannelShuffle(groups=2)", x, tn_channel_shuffle(x, 2));
    EXPECT_LAYER(tn_nn_flatten(), "Flatten(start_dim=1, end_dim=-1)", x, tn_view(x, TN_DIMS(3, 64)));
    EXPECT_LAYER(tn_nn_flatten_with(0, -2), "Flatten(start_dim=0, end_dim=-2)", x, tn_view(x, TN_DIMS(48, 4)));
    EXPECT_LAYER(tn_nn_unflatten(1, TN_DIMS(2, -1)), "Unflatten(dim=1, unflattened_size=(2, -1))", x,
                 tn_view(x, TN_DIMS(3, 2, 4, 2, 4)));
}

/* ---- Failures ---- */

TEST(bad_settings_are_refused) {
    tn_embedding_options padded = tn_embedding_defaults();
    padded.padding_idx = -4;
    EXPECT_REFUSED(tn_nn_linear(-1, 2, true), "Linear: `in_features` must be at least 0, but is -1");
    EXPECT_REFUSED(tn_nn_bilinear(0, 2, 2, true), "`in1_features`");
    EXPECT_REFUSED(tn_nn_embedding(-1, 2), "`num_embeddings`");
    EXPECT_REFUSED(tn_nn_embedding_with(3, 2, &padded), "`padding_idx` is -4, but there are 3 rows");
    EXPECT_REFUSED(tn_nn_embedding_bag(3, 2, (tn_bag_mode)3), "3 is not a tn_bag_mode");
    EXPECT_REFUSED(tn_nn_dropout(1.5), "1.5");
    EXPECT_REFUSED(tn_nn_dropout2d(NAN), "probability");
    EXPECT_REFUSED(tn_nn_gelu_with((tn_gelu_form)7), "7 is not a tn_gelu_form");
    EXPECT_REFUSED(tn_nn_hardtanh(1, 1), "`min_val`");
    EXPECT_REFUSED(tn_nn_rrelu(0.5, 0.25), "`lower`");
    EXPECT_REFUSED(tn_nn_prelu(0, 0.25), "`num_parameters`");
    EXPECT_REFUSED(tn_nn_zero_pad2d(TN_DIMS(1, 2)), "1 or 4 values, but is [1, 2]");
    EXPECT_REFUSED(tn_nn_upsample_with(TN_INTERPOLATE_AREA, NULL), "exactly one");
    EXPECT_REFUSED(tn_nn_upsample(2, (tn_interpolate_mode)-1), "tn_interpolate_mode");
    EXPECT_REFUSED(tn_nn_pixel_shuffle(0), "`upscale_factor`");
    EXPECT_ERROR(tn_nn_linear(INT64_MAX, 4, true), TN_ERROR_SHAPE, "9223372036854775807");
}

enum { WIDE = 4096 };

/* Each of these needs far more than the allocator has in reserve. */
TEST(a_layer_that_does_not_fit_leaves_nothing_behind) {
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), tn_memory_reserved(tn_cpu()) + (8 << 20));
    int64_t handles = tn_live_handles();
    EXPECT_FAILURE(tn_nn_linear(WIDE, WIDE, true), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT_FAILURE(tn_nn_conv2d(WIDE, WIDE, 1, 1, 0, true), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT_FAILURE(tn_nn_embedding(WIDE, WIDE), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT_FAILURE(tn_nn_batch_norm1d(WIDE * WIDE), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT_FAILURE(tn_nn_lstm(1, WIDE, NULL), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT_FAILURE(tn_nn_transformer(WIDE, 2, 1, 1, NULL), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT(tn_live_handles() == handles);
    tn_memory_set_limit(tn_cpu(), TN_NONE);
}

TEST(a_pending_error_stops_every_call) {
    tn_module *lstm = placed(tn_nn_lstm(1, 1, NULL));
    tn_tensor *input = noise(TN_DIMS(1, 1)), *output = input;
    int64_t handles = tn_live_handles();
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(!tn_nn_linear(1, 1, true) && !tn_nn_relu() && !tn_nn_conv1d(1, 1, 1, 1, 0, true));
    EXPECT(!tn_nn_gru(1, 1, NULL) && !tn_nn_transformer(2, 1, 1, 1, NULL));
    EXPECT(tn_nn_lstm_forward(lstm, input, NULL, NULL, &output, NULL, NULL) == TN_ERROR_USER && !output);
    EXPECT_ERROR(0, TN_ERROR_USER, "earlier");
    EXPECT(tn_live_handles() == handles);
}
