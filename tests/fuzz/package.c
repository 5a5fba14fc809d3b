/* Packages. An input is such a file, or the listing of one. The seeds have what each pass of the optimiser looks for.
 */
#include "fuzz/programs.h"
#include "transforms/funcs.h"

void try_input(const char *input, size_t size) {
    try_program(input, size);
}

#define WEIGHT(index) tn_list_get(data, index)
#define BY_NAME(op, ...) tn_call_tensor(tn_op_find(op), TN_ARGS(__VA_ARGS__))

FUNCTION(residual_block) {
    tn_tensor *padded = tn_pad(x, TN_DIMS(1, 1, 1, 1), TN_PAD_CONSTANT, 0), *vector = WEIGHT(1);
    tn_tensor *normed =
        tn_batch_norm(tn_conv2d(padded, WEIGHT(0), vector, 1, 0), vector, vector, vector, vector, false);
    tn_add_(normed, x);
    return tn_relu(normed);
}

FUNCTION(scaled_convolution) {
    return tn_flatten(tn_add(tn_mul(tn_conv1d(x, WEIGHT(0), NULL, 1, 0), WEIGHT(1)), tn_float(1)), 1, -1);
}

FUNCTION(dense_layers) {
    tn_tensor *hidden = tn_gelu(tn_addmm(WEIGHT(1), tn_view(x, TN_DIMS(-1, 2)), tn_t(WEIGHT(0))));
    return tn_add(tn_linear(tn_view(hidden, tn_shape(x)), WEIGHT(0), NULL), x);
}

FUNCTION(decomposed_attention) {
    tn_tensor *query = tn_view(BY_NAME("mul.Scalar", tn_value_tensor(x), tn_value_float(0.5)), TN_DIMS(-1, 2, 2));
    tn_tensor *keys = tn_view(tn_transpose(x, 2, 3), TN_DIMS(-1, 2, 2));
    tn_tensor *scores = tn_add(tn_view(tn_bmm(query, keys), tn_shape(x)), WEIGHT(0));
    tn_tensor *weights = BY_NAME("_softmax", tn_value_tensor(scores), tn_value_int(-1), tn_value_bool(false));
    return tn_bmm(tn_view(weights, TN_DIMS(-1, 2, 2)), tn_view(x, TN_DIMS(-1, 2, 2)));
}

FUNCTION(quantized_layers) {
    tn_tensor *scale = tn_float(0.01), *zero_point = tn_int(100);
    tn_quantized input = {tn_quantize_per_tensor(x, scale, zero_point, TN_UINT8), scale, zero_point};
    tn_tensor *hidden = tn_quantized_conv(input, WEIGHT(0), scale, NULL, NULL, NULL);
    return tn_quantized_linear((tn_quantized){tn_flatten(hidden, 1, -1), NULL, NULL}, WEIGHT(1), scale, NULL, NULL);
}

FUNCTION(every_kind_of_argument) {
    tn_tensor *picked = BY_NAME("index.Tensor", tn_value_tensor(x), tn_value_list(TN_LIST(NULL, WEIGHT(0))));
    tn_tensor *resized = BY_NAME("upsample_nearest1d.vec", tn_value_tensor(tn_unsqueeze(picked, 0)),
                                 tn_value_dims(NULL), tn_value_floats(&TN_FLOATS(1.5)));
    tn_tensor *product = tn_einsum("abc,abc->b", TN_LIST(resized, tn_mul(resized, tn_bool(true))));
    return tn_mul(tn_cat(TN_LIST(product, tn_zeros(TN_DIMS(1), TN_FLOAT32, tn_cpu())), 0), tn_complex_number(1, NAN));
}

FUNCTION(writes_through_views) {
    tn_list *rows = tn_unbind(x, 0);
    tn_mul_(tn_list_get(rows, 1), tn_sin(tn_list_get(rows, 0)));
    tn_add_(WEIGHT(0), tn_sum(x));
    return tn_cumsum(tn_exp(tn_sin(x)), 1);
}

static tn_tensor *floats(tn_dims shape) {
    return test_uniform(TN_FLOAT32, shape, 0.5, 1);
}

static tn_tensor *parameter(tn_dims shape) {
    return test_leaf(floats(shape));
}

/* As it was captured, and with its calls fused. */
static void add_seeds_of(tn_list_function function, tn_dims input_shape, tn_list *weights) {
    tn_program *program = tn_program_capture(function, TN_LIST(floats(input_shape)), weights, NULL);
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = false;
    EXPECT_OK(tn_program_save(program, "seed", NULL));
    add_archive_seed("seed");
    EXPECT_OK(tn_program_save(tn_program_optimize(program, &options), "seed", NULL));
    add_archive_seed("seed");
}

void make_seeds(void) {
    scratch_begin();
    add_seeds_of(residual_block, TN_DIMS(1, 2, 3, 3), TN_LIST(parameter(TN_DIMS(2, 2, 3, 3)), floats(TN_DIMS(2))));
    add_seeds_of(scaled_convolution, TN_DIMS(1, 2, 3), TN_LIST(parameter(TN_DIMS(2, 2, 2)), floats(TN_DIMS(2, 1))));
    add_seeds_of(dense_layers, TN_DIMS(1, 3, 2), TN_LIST(parameter(TN_DIMS(2, 2)), parameter(TN_DIMS(2))));
    add_seeds_of(decomposed_attention, TN_DIMS(1, 2, 2, 2), TN_LIST(floats(TN_DIMS(2, 2))));
    add_seeds_of(quantized_layers, TN_DIMS(1, 1, 2, 2),
                 TN_LIST(TENSOR(TN_INT8, TN_DIMS(2, 1, 2, 2), 1, -2), TENSOR(TN_INT8, TN_DIMS(3, 2), 3, 4)));
    add_seeds_of(every_kind_of_argument, TN_DIMS(2, 3), TN_LIST(VECTOR_OF(TN_INT64, 2, 0)));
    add_seeds_of(writes_through_views, TN_DIMS(2, 3), TN_LIST(SCALAR(0)));
    add_file_seed("seed");
    add_archive_seed(FILES "version_1.zip");
}
