/* The passes that fold norms into products, fuse those with what follows, and pack their weights. */
#include "graph/programs.h"

#include <tensor/op.h>

static tn_tensor *uniform(tn_dims shape) {
    return test_uniform(TN_FLOAT32, shape, -1, 1);
}

static tn_program *optimised(tn_program *program, bool pack) {
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = pack;
    return tn_program_optimize(program, &options);
}

static void expect_same_result(tn_program *program, tn_list_function function, tn_list *data, tn_dims shape) {
    tn_tensor *x = uniform(shape), *twin = tn_clone(x);
    tn_tensor *actual = RUN(program, x), *expected = tn_list_get(function(TN_LIST(twin), data), 0);
    EXPECT_WITHIN(actual, expected, 2e-5);
    EXPECT(tn_is_contiguous(actual) == tn_is_contiguous(expected));
    EXPECT_EQUAL(x, twin);
}

/* Checks the calls and the results after fusing, and after packing what was fused. Only the CPU packs. */
static tn_program *check(tn_list_function function, tn_list *data, tn_dims shape, const char *fused_calls,
                         const char *packed_calls) {
    tn_program *fused = optimised(CAPTURE(function, data, uniform(shape)), false), *packed = optimised(fused, true);
    EXPECT_CALLS(fused, fused_calls);
    EXPECT_CALLS(packed, test_device().type == TN_DEVICE_CPU ? packed_calls : fused_calls);
    expect_same_result(fused, function, data, shape);
    expect_same_result(packed, function, data, shape);
    return packed;
}

#define W(index) tn_list_get(data, index)

/* Batch norm in eval mode, with statistics made from one vector. */
static tn_tensor *normed(tn_tensor *x, tn_tensor *values) {
    return tn_batch_norm(x, values, tn_exp(values), tn_cos(values), tn_sin(values), false);
}

/* ---- Folding ---- */

FUNCTION(residual_block) {
    tn_tensor *inner = normed(tn_conv2d(x, W(0), NULL, 1, 1), W(1));
    tn_relu_(inner);
    tn_tensor *outer = normed(tn_conv2d(inner, W(0), W(1), 1, 1), W(1));
    tn_add_(outer, x);
    return tn_relu(outer);
}

TEST(a_residual_block_becomes_two_calls) {
    check(residual_block, TN_LIST(uniform(TN_DIMS(4, 4, 3, 3)), uniform(TN_DIMS(4))), TN_DIMS(2, 4, 5, 6),
          "_fused_conv _fused_conv", "_packed_conv _packed_conv contiguous");
}

FUNCTION(normed_linear) {
    return normed(tn_linear(x, W(0), NULL), W(1));
}

TEST(batch_norm_folds_only_along_the_outputs) {
    tn_list *data = TN_LIST(uniform(TN_DIMS(3, 5)), uniform(TN_DIMS(3)));
    check(normed_linear, data, TN_DIMS(2, 5), "linear", "_packed_linear");
    check(normed_linear, data, TN_DIMS(2, 3, 5), "linear batch_norm", "_packed_linear batch_norm");
}

FUNCTION(squeezed_linear) {
    return normed(tn_linear(tn_squeeze_dim(x, 0), W(0), NULL), W(1));
}

TEST(batch_norm_stays_where_a_squeeze_makes_the_rank_vary) {
    tn_list *data = TN_LIST(uniform(TN_DIMS(3, 5)), uniform(TN_DIMS(3)));
    tn_program *program = CAPTURE(squeezed_linear, data, uniform(TN_DIMS(1, 3, 5)));
    EXPECT_CALLS(optimised(program, false), "squeeze linear");
    tn_input_spec spec = *tn_program_input(program, 0)->input;
    spec.ranges = (const tn_size_range[]){{1, 9, 0}, {3, 3, 0}, {5, 5, 0}};
    tn_program_set_input(program, 0, &spec);
    program = optimised(program, true);
    expect_same_result(program, squeezed_linear, data, TN_DIMS(1, 3, 5));
    expect_same_result(program, squeezed_linear, data, TN_DIMS(2, 3, 5));
}

FUNCTION(normed_transpose) {
    tn_conv_transpose_options options = tn_conv_transpose_defaults();
    options.groups = 2;
    return tn_relu(normed(tn_conv_transpose2d_with(x, W(0), NULL, &options), W(1)));
}

TEST(batch_norm_folds_into_a_transposed_convolution) {
    check(normed_transpose, TN_LIST(uniform(TN_DIMS(4, 3, 2, 2)), uniform(TN_DIMS(6))), TN_DIMS(1, 4, 3, 3),
          "conv_transpose2d relu", "conv_transpose2d relu");
}

FUNCTION(training_norm) {
    return tn_batch_norm(tn_linear(x, W(0), NULL), NULL, NULL, W(1), W(1), true);
}

TEST(a_norm_by_the_batch_stays) {
    check(training_norm, TN_LIST(uniform(TN_DIMS(3, 5)), uniform(TN_DIMS(3))), TN_DIMS(9, 5), "linear batch_norm",
          "_packed_linear batch_norm");
}

FUNCTION(scaled_and_shifted) {
    tn_tensor *scaled = tn_mul(W(1), tn_conv1d(x, W(0), NULL, 1, 0));
    return tn_div(tn_sub(scaled, W(1)), tn_float(4));
}

TEST(constants_fold_if_they_vary_only_by_channel) {
    tn_tensor *weight = uniform(TN_DIMS(3, 2, 2));
    tn_dims shape = TN_DIMS(2, 2, 4);
    check(scaled_and_shifted, TN_LIST(weight, uniform(TN_DIMS(1, 3, 1))), shape, "conv1d", "_packed_conv contiguous");
    check(scaled_and_shifted, TN_LIST(weight, uniform(TN_DIMS(3))), shape, "conv1d mul sub div",
          "_packed_conv mul sub div contiguous");
    check(scaled_and_shifted, TN_LIST(weight, uniform(TN_DIMS(1, 1, 3, 1))), shape, "conv1d mul sub div",
          "_packed_conv mul sub div contiguous");
}

FUNCTION(scaled) {
    return tn_mul(tn_linear(x, W(0), NULL), W(1));
}

TEST(an_infinite_scale_stays) {
    check(scaled, TN_LIST(MATRIX(1, 2, 1, 0), VECTOR(INFINITY)), TN_DIMS(3, 2), "linear mul", "_packed_linear mul");
}

/* ---- Fusing ---- */

FUNCTION(decomposed_layer) {
    tn_tensor *rows = tn_view(x, TN_DIMS(-1, 4));
    tn_tensor *inner = tn_gelu(tn_view(tn_addmm(W(1), rows, tn_transpose(W(0), 0, 1)), TN_DIMS(2, 3, 4)));
    tn_tensor *outer = tn_view(tn_mm(tn_view(inner, TN_DIMS(-1, 4)), W(0)), TN_DIMS(2, -1, 4));
    return tn_add(x, tn_clone(tn_add(outer, W(1))));
}

TEST(fusion_passes_through_views_and_copies) {
    check(decomposed_layer, TN_LIST(uniform(TN_DIMS(4, 4)), uniform(TN_DIMS(4))), TN_DIMS(2, 3, 4),
          "view _fused_linear view _fused_linear", "view _packed_linear view _packed_linear");
}

FUNCTION(bias_of_another_axis) {
    return tn_add(tn_view(tn_mm(x, W(0)), TN_DIMS(4, 1)), W(1));
}

TEST(a_vector_is_a_bias_only_along_the_outputs) {
    check(bias_of_another_axis, TN_LIST(uniform(TN_DIMS(3, 2)), uniform(TN_DIMS(2))), TN_DIMS(2, 3), "mm view add",
          "_packed_linear view add");
}

FUNCTION(reads_twice) {
    tn_tensor *product = tn_linear(x, W(0), NULL);
    return tn_mul(tn_relu(product), product);
}

FUNCTION(writes_in_between) {
    tn_tensor *product = tn_linear(x, W(0), NULL);
    tn_neg_(x);
    return tn_relu(product);
}

FUNCTION(adds_a_multiple) {
    return tn_call_tensor(tn_op_find("add.Tensor"),
                          TN_ARGS(tn_value_tensor(tn_linear(x, W(0), NULL)), tn_value_tensor(x), tn_value_int(2)));
}

FUNCTION(adds_another_dtype) {
    return tn_add(tn_linear(x, W(0), NULL), tn_to_dtype(x, TN_FLOAT64));
}

TEST(what_would_change_the_result_is_not_fused) {
    tn_list *data = TN_LIST(uniform(TN_DIMS(3, 3)));
    check(reads_twice, data, TN_DIMS(2, 3), "linear relu mul", "_packed_linear relu mul");
    check(writes_in_between, data, TN_DIMS(2, 3), "linear neg_ relu", "_packed_linear neg_ relu");
    check(adds_a_multiple, data, TN_DIMS(2, 3), "linear add", "_packed_linear add");
    tn_program *program = optimised(CAPTURE(adds_another_dtype, data, uniform(TN_DIMS(2, 3))), false);
    EXPECT(!strstr(calls_of(program), "fused"));
}

FUNCTION(pads_first) {
    tn_conv_options options = tn_conv_defaults();
    options.same_padding = true;
    options.groups = tn_size(x, 1) / tn_size(W(0), 1);
    return tn_conv2d_with(tn_pad(x, TN_DIMS(0, 1, 2, 0), TN_PAD_CONSTANT, 0), W(0), NULL, &options);
}

FUNCTION(pads_otherwise) {
    tn_tensor *ones = tn_pad(x, TN_DIMS(1, 1), TN_PAD_CONSTANT, 1),
              *cut = tn_pad(x, TN_DIMS(-1, 3), TN_PAD_CONSTANT, 0);
    tn_tensor *first = tn_conv1d(ones, W(0), NULL, 1, 0);
    return tn_mul(first, tn_conv1d(cut, W(0), NULL, 1, 0));
}

TEST(a_convolution_takes_in_added_zeros) {
    tn_dims weights[] = {TN_DIMS(3, 16, 2, 3), TN_DIMS(16, 1, 3, 4), TN_DIMS(32, 16, 3, 3)};
    for (int i = 0; i < COUNT_OF(weights); i++)
        check(pads_first, TN_LIST(tn_div(uniform(weights[i]), tn_int(8))), TN_DIMS(1, 16, 9, 10), "_fused_conv",
              "_packed_conv contiguous");
    tn_program *other =
        optimised(CAPTURE(pads_otherwise, TN_LIST(uniform(TN_DIMS(1, 1, 2))), uniform(TN_DIMS(1, 4))), false);
    EXPECT(!strstr(calls_of(other), "fused"));
}

/* ---- Attention ---- */

#define BY_NAME(op, ...) tn_call_tensor(tn_op_find(op), TN_ARGS(__VA_ARGS__))

static tn_tensor *merged(tn_tensor *heads) {
    return tn_reshape(tn_expand(heads, tn_shape(heads)), TN_DIMS(-1, tn_size(heads, 2), tn_size(heads, 3)));
}

static tn_tensor *halved(tn_tensor *x) {
    return BY_NAME("mul.Scalar", tn_value_tensor(x), tn_value_float(0.5));
}

/* As torch.export writes it, for [2, 3, 4, 4]. The mask is the first of the data, and the second has the softmax's axis
 * as its size. */
FUNCTION(decomposed_attention) {
    tn_dims shape = tn_shape(x);
    tn_tensor *query = merged(halved(x)), *key = merged(halved(tn_transpose(tn_sin(x), 2, 3)));
    tn_tensor *scores = tn_add(tn_view(tn_bmm(query, key), shape), W(0));
    tn_value axis = tn_value_int(-tn_numel(W(1)));
    tn_tensor *weights = BY_NAME("_softmax", tn_value_tensor(scores), axis, tn_value_bool(false));
    tn_tensor *open = tn_logical_not(BY_NAME("eq.Scalar", tn_value_tensor(scores), tn_value_float(-INFINITY)));
    tn_tensor *closed = tn_logical_not(BY_NAME("any.dim", tn_value_tensor(open), axis, tn_value_bool(true)));
    weights = merged(tn_where(closed, BY_NAME("full_like", tn_value_tensor(weights), tn_value_int(0)), weights));
    return tn_view(tn_bmm(weights, merged(tn_cos(x))), shape);
}

TEST(decomposed_attention_becomes_one_call) {
    tn_tensor *mask = MATRIX(4, 1, 0, -INFINITY, 1, 2);
    mask = tn_add(mask, VECTOR(0, -INFINITY, 0, 1));
    const char *calls = "sin transpose cos transpose scaled_dot_product_attention contiguous";
    check(decomposed_attention, TN_LIST(mask, VECTOR(0)), TN_DIMS(2, 3, 4, 4), calls, calls);
    tn_program *other = CAPTURE(decomposed_attention, TN_LIST(mask, VECTOR(0, 0)), uniform(TN_DIMS(2, 3, 4, 4)));
    EXPECT(strstr(calls_of(optimised(other, true)), "_softmax"));
}

/* ---- Packing ---- */

FUNCTION(views_an_image) {
    return tn_sin(tn_view(tn_neg(tn_conv2d(x, W(0), NULL, 1, 0)), TN_DIMS(-1)));
}

FUNCTION(strides_over_an_image) {
    return tn_as_strided(tn_conv2d(x, W(0), NULL, 1, 0), TN_DIMS(4), TN_DIMS(1), 0);
}

FUNCTION(strides_over_a_contiguous_image) {
    tn_tensor *image = BY_NAME("contiguous", tn_value_tensor(tn_conv2d(x, W(0), NULL, 1, 0)));
    return tn_as_strided(image, TN_DIMS(4), TN_DIMS(1), 0);
}

FUNCTION(writes_through_a_view_of_an_image) {
    tn_tensor *image = tn_conv2d(x, W(0), NULL, 1, 0);
    tn_neg_(tn_view(image, TN_DIMS(-1)));
    return tn_sin(image);
}

TEST(images_turn_channels_last_only_if_nothing_can_tell) {
    tn_list *data = TN_LIST(uniform(TN_DIMS(3, 2, 2, 2)));
    tn_dims shape = TN_DIMS(1, 2, 4, 4);
    check(views_an_image, data, shape, "conv2d neg view sin", "_packed_conv neg reshape sin contiguous");
    check(strides_over_an_image, data, shape, "conv2d as_strided", "conv2d as_strided");
    check(strides_over_a_contiguous_image, data, shape, "conv2d contiguous as_strided",
          "_packed_conv contiguous as_strided");
    check(writes_through_a_view_of_an_image, data, shape, "conv2d view neg_ sin", "conv2d view neg_ sin");
}

/* The batch comes from the input, as it does in a program that was exported for any. */
TEST_LOOP(a_batched_product_is_packed_if_it_repeats_one_matrix, 2) {
    tn_tensor *x = uniform(TN_DIMS(2, 3, 4)), *weight = uniform(_i == 0 ? TN_DIMS(4, 5) : TN_DIMS(2, 4, 5));
    tn_program *program = tn_program_new();
    tn_input_spec spec = {.size = sizeof spec, .shape = tn_shape(x), .device = test_device(), .dtype = TN_FLOAT32};
    spec.ranges = (const tn_size_range[]){{1, 9, 0}, {3, 3, 0}, {4, 4, 0}};
    tn_variable input = tn_program_add_input(program, "x", &spec), sizes[3] = {0};
    tn_variable matrix = tn_program_add_state(program, TN_NODE_PARAMETER, "weight", weight);
    tn_operand args[] = {tn_operand_variable(&input), tn_operand_value(tn_value_int(0))};
    sizes[0] = tn_program_add_call(program, tn_op_find("sym_size.int"), args, 2, NULL);
    tn_dims shape = TN_DIMS(0, 4, 5);
    tn_operand expanding[] = {tn_operand_variable(&matrix), {tn_value_dims(&shape), sizes, 3}};
    tn_variable batch = tn_program_add_call(program, tn_op_find("expand"), expanding, 2, NULL);
    args[1] = tn_operand_variable(&batch);
    tn_program_add_output(program, NULL, tn_program_add_call(program, tn_op_find("bmm"), args, 2, NULL));
    program = optimised(program, true);
    EXPECT_CALLS(program, _i == 0 && test_device().type == TN_DEVICE_CPU ? "_packed_linear" : "sym_size expand bmm");
    EXPECT_CLOSE(RUN(program, x), tn_matmul(x, weight));
}

FUNCTION(shares_a_weight) {
    return tn_mm(tn_sin(tn_linear(x, W(0), NULL)), tn_transpose(W(0), 0, 1));
}

TEST(a_shared_weight_is_packed_once) {
    tn_program *program = check(shares_a_weight, TN_LIST(uniform(TN_DIMS(3, 3))), TN_DIMS(2, 3), "linear sin mm",
                                "_packed_linear sin _packed_linear");
    int constants = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        constants += node->kind == TN_NODE_CONSTANT;
    EXPECT(constants == 1 || test_device().type != TN_DEVICE_CPU);
}

FUNCTION(wide_layer) {
    return tn_relu(tn_conv2d(x, W(0), NULL, 1, 1));
}

TEST(a_packed_program_takes_other_sizes_than_its_example) {
    tn_list *data = TN_LIST(tn_div(uniform(TN_DIMS(32, 32, 3, 3)), tn_int(16)));
    tn_program *program = CAPTURE(wide_layer, data, uniform(TN_DIMS(1, 32, 24, 24)));
    tn_input_spec spec = *tn_program_input(program, 0)->input;
    spec.ranges = (const tn_size_range[]){{1, 9, 0}, {32, 32, 0}, {1, 99, 0}, {1, 99, 0}};
    tn_program_set_input(program, 0, &spec);
    program = optimised(program, true);
    const tn_node *convolution = tn_program_node(program, tn_program_last(program)->previous);
    if (test_device().type == TN_DEVICE_CPU)
        EXPECT(tn_node_arg(convolution, "side")->value.as.integer == 4);
    expect_same_result(program, wide_layer, data, TN_DIMS(3, 32, 5, 2));
    expect_same_result(program, wide_layer, data, TN_DIMS(1, 32, 1, 1));
}

TEST_LOOP(a_lack_of_memory_is_an_error_that_leaves_the_program_whole, 2) {
    tn_list *data = TN_LIST(tn_full(TN_DIMS(2048, 2048), tn_float(0.25), TN_FLOAT32, tn_cpu()),
                            tn_ones(TN_DIMS(2048), TN_FLOAT32, tn_cpu()));
    tn_tensor *x = tn_ones(TN_DIMS(1, 2048), TN_FLOAT32, tn_cpu());
    tn_program *program = CAPTURE(scaled, data, x);
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.fuse = _i == 0;
    tn_memory_trim(tn_cpu());
    EXPECT_OK(tn_memory_set_limit(tn_cpu(), tn_memory_reserved(tn_cpu()) + (4 << 20)));
    EXPECT_FAILURE(tn_program_optimize(program, &options), NULL, TN_ERROR_MEMORY, "memory");
    EXPECT(tn_item(tn_max(RUN(program, x))) == 512);
}
