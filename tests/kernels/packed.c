/* Packed products: their kernels against plain ops, on panels that are laid out here as docs/kernels/fused.md says. */
#include "kernels/kernels.h"

#include <string.h>
#include <tensor/op.h>

#define TENSOR_ARG tn_value_tensor

/* ---- Telling a kernel from a composed form ---- */

enum { COUNTING_LEVEL = 61 };

static void count_call(tn_op_call *call, void *count) {
    ++*(int *)count;
    tn_call_next(call);
}

static tn_tensor *call_counted(const char *op, const tn_value *args, int arg_count, int *calls) {
    *calls = 0;
    EXPECT_OK(tn_register_interceptor(COUNTING_LEVEL, true, count_call, calls, NULL));
    tn_tensor *result = tn_call_tensor(tn_op_find(op), args, arg_count);
    EXPECT_OK(tn_unregister_interceptor(COUNTING_LEVEL));
    return result;
}

/* ---- Packing ---- */

static int64_t tile_columns(void) {
    const char *isa = tn_cpu_isa();
    return strcmp(isa, "avx512") == 0 ? 64 : strcmp(isa, "baseline") == 0 ? 8 : 16;
}

/* [groups, outputs, terms] as panels. What lies past the last output must not matter. */
static tn_tensor *as_panels(tn_tensor *terms, int64_t width) {
    int64_t missing = (width - tn_size(terms, 1) % width) % width;
    tn_tensor *padded = tn_pad(terms, TN_DIMS(0, 0, 0, missing), TN_PAD_CONSTANT, NAN);
    return tn_contiguous(tn_transpose(tn_reshape(padded, TN_DIMS(-1, width, tn_size(terms, 2))), 1, 2));
}

static tn_tensor *as_points(tn_tensor *weight, int64_t side) {
    tn_tensor *g =
        side == 2 ? MATRIX(4, 3, 1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1)
                  : tn_div(MATRIX(6, 3, 192, 0, 0, -128, -96, -72, -128, 96, -72, 32, 48, 72, 32, -48, 72, 0, 0, 243),
                           tn_int(243));
    return tn_matmul(g, tn_matmul(weight, tn_transpose(g, 0, 1)));
}

/* ---- Linear layers ---- */

static tn_tensor *packed_linear(tn_tensor *input, tn_tensor *weight, tn_tensor *bias, tn_tensor *residual,
                                const char *activation) {
    int calls;
    tn_tensor *result =
        call_counted("_packed_linear",
                     TN_ARGS(TENSOR_ARG(input), TENSOR_ARG(as_panels(tn_unsqueeze(weight, 0), tile_columns())),
                             TENSOR_ARG(bias), TENSOR_ARG(residual), tn_value_string(activation), tn_value_dims(NULL),
                             tn_value_int(tn_size(weight, 0))),
                     &calls);
    EXPECT(calls == 1);
    return result;
}

TEST_LOOP(packed_linear_layers_match_plain_ones, 3) {
    static const int64_t sizes[][3] = {{1, 1, 1},   {1, 700, 300},  {5, 17, 64},   {8, 400, 129},
                                       {13, 3, 50}, {33, 259, 200}, {401, 40, 70}, {101, 2100, 9}};
    tn_set_num_threads(_i + 1);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        int64_t rows = sizes[i][0], inputs = sizes[i][1], outputs = sizes[i][2];
        tn_tensor *input = small_integers(TN_DIMS(rows, inputs), TN_FLOAT32);
        tn_tensor *weight = small_integers(TN_DIMS(outputs, inputs), TN_FLOAT32);
        tn_tensor *bias = small_integers(TN_DIMS(outputs), TN_FLOAT32), *plain = tn_linear(input, weight, bias);
        tn_tensor *residuals[] = {small_integers(TN_DIMS(rows, outputs), TN_FLOAT32),
                                  tn_transpose(small_integers(TN_DIMS(outputs, rows), TN_FLOAT32), 0, 1),
                                  small_integers(TN_DIMS(rows, 1), TN_FLOAT32)};
        EXPECT_EQUAL(packed_linear(input, weight, NULL, NULL, "none"), tn_sub(plain, bias));
        EXPECT_EQUAL(packed_linear(input, weight, bias, residuals[_i], "relu"), tn_relu(tn_add(plain, residuals[_i])));
    }
}

static tn_tensor *gelu_tanh(tn_tensor *x) {
    return tn_gelu_with(x, TN_GELU_TANH);
}

TEST(each_activation_is_that_of_its_op) {
    static const struct {
        const char *name;
        tn_tensor *(*function)(tn_tensor *);
    } activations[] = {{"relu", tn_relu},        {"relu6", tn_relu6},         {"gelu", tn_gelu},
                       {"gelu_tanh", gelu_tanh}, {"silu", tn_silu},           {"sigmoid", tn_sigmoid},
                       {"tanh", tn_tanh},        {"hardswish", tn_hardswish}, {"hardsigmoid", tn_hardsigmoid}};
    tn_tensor *values = TENSOR(TN_FLOAT32, TN_DIMS(67), -200, -3.5, -1, 0, 0.3, 2.5, 7, 200, NAN, INFINITY, -INFINITY);
    tn_tensor *input = VECTOR(0), *weight = MATRIX(67, 1, 1);
    for (int i = 0; i < COUNT_OF(activations); i++)
        EXPECT_WITHIN(packed_linear(input, weight, NULL, values, activations[i].name), activations[i].function(values),
                      1e-6);
}

/* ---- Convolutions ---- */

typedef struct packed_case {
    int64_t batch, inputs, outputs, groups; /* the channels are those of one group */
    int64_t size[2], kernel[2], stride, padding, dilation, side;
} packed_case;

static tn_tensor *conv_panels(const packed_case *c, tn_tensor *weight, int64_t width) {
    bool is_depthwise = c->groups > 1 && c->inputs == 1 && c->outputs == 1;
    tn_tensor *terms = tn_permute(c->side > 1 ? as_points(weight, c->side) : weight, TN_DIMS(0, 2, 3, 1));
    if (is_depthwise)
        return as_panels(tn_reshape(terms, TN_DIMS(1, c->groups, -1)), width == tile_columns() ? c->groups + 1 : width);
    return as_panels(tn_reshape(terms, TN_DIMS(c->groups, c->outputs, -1)), width);
}

static void expect_same_convolution(const packed_case *c, tn_memory_format format, int64_t width) {
    tn_scope scope = tn_scope_begin();
    tn_dims size = TN_DIMS(c->groups * c->outputs, c->inputs, c->kernel[0], c->kernel[1]);
    tn_tensor *input = small_integers(TN_DIMS(c->batch, c->groups * c->inputs, c->size[0], c->size[1]), TN_FLOAT32);
    tn_tensor *weight = small_integers(size, TN_FLOAT32), *bias = small_integers(TN_DIMS(size.at[0]), TN_FLOAT32);
    tn_conv_options options = tn_conv_defaults();
    options.stride = TN_DIMS(c->stride, c->stride);
    options.padding = TN_DIMS(c->padding, c->padding);
    options.dilation = TN_DIMS(c->dilation, c->dilation);
    options.groups = c->groups;
    tn_tensor *plain = tn_conv2d_with(input, weight, bias, &options);
    tn_tensor *residual = tn_contiguous_with(small_integers(tn_shape(plain), TN_FLOAT32), format);
    int calls;
    tn_tensor *result = call_counted(
        "_packed_conv",
        TN_ARGS(TENSOR_ARG(tn_contiguous_with(input, format)), TENSOR_ARG(conv_panels(c, weight, width)),
                TENSOR_ARG(bias), TENSOR_ARG(residual), tn_value_string("relu"), tn_value_dims(&options.stride),
                tn_value_dims(&options.padding), tn_value_dims(&options.dilation), tn_value_int(c->groups),
                tn_value_dims(&size), tn_value_int(c->side)),
        &calls);
    EXPECT((calls == 1) == (width == tile_columns()));
    /* Only wide squares round whole numbers. They stay within 1e-5 of the largest output. */
    double scale = c->side == 4 ? tn_item(tn_max(tn_abs(plain))) : 0;
    double error = tn_item(tn_max(tn_abs(tn_sub(result, tn_relu(tn_add(plain, residual))))));
    if (!(error <= 1e-5 * scale))
        ck_abort_msg("%s by %s is off by %g", tn_dims_text(tn_shape(input)).text, tn_dims_text(size).text, error);
    tn_scope_end(scope);
}

static const packed_case cases[] = {
    {1, 3, 70, 1, {40, 37}, {7, 7}, 2, 3, 1, 1},  /* patches, in several boxes */
    {2, 90, 33, 1, {4, 5}, {3, 3}, 1, 1, 1, 1},   /* clipped */
    {2, 20, 17, 3, {9, 8}, {2, 3}, 1, 2, 2, 1},   /* groups */
    {1, 32, 2, 2, {6, 7}, {3, 3}, 1, 1, 1, 1},    /* thin */
    {2, 1, 1, 37, {19, 23}, {3, 5}, 2, 2, 1, 1},  /* depthwise */
    {1, 1, 3, 5, {6, 6}, {3, 3}, 1, 1, 1, 1},     /* with a multiplier */
    {3, 150, 130, 1, {7, 9}, {1, 1}, 1, 0, 1, 1}, /* rows */
    {1, 24, 80, 1, {11, 10}, {1, 1}, 2, 0, 1, 1}, /* skipping pixels */
    {1, 8, 20, 1, {5, 5}, {1, 1}, 2, 1, 1, 1},    {2, 20, 70, 1, {21, 18}, {3, 3}, 1, 1, 1, 2},
    {1, 400, 9, 1, {7, 7}, {3, 3}, 1, 0, 1, 2},   {1, 19, 70, 1, {45, 32}, {3, 3}, 1, 1, 1, 4},
    {5, 3, 16, 1, {4, 8}, {3, 3}, 1, 1, 1, 4},    {1, 8, 5, 1, {3, 330}, {3, 3}, 1, 2, 1, 4},
};

TEST_LOOP(packed_convolutions_match_plain_ones, COUNT_OF(cases)) {
    for (int threads = 1; threads <= 3; threads++) {
        tn_set_num_threads(threads);
        expect_same_convolution(&cases[_i], threads == 1 ? TN_CONTIGUOUS_FORMAT : TN_CHANNELS_LAST, tile_columns());
    }
}

TEST_LOOP(panels_of_another_machine_are_unpacked, COUNT_OF(cases)) {
    expect_same_convolution(&cases[_i], TN_CHANNELS_LAST, 3);
}

/* ---- The optimiser's own packing ---- */

static tn_list *convolve_and_project(tn_list *inputs, void *weights) {
    tn_tensor *image = tn_conv2d(tn_list_get(inputs, 0), tn_list_get(weights, 0), NULL, 1, 1);
    return TN_LIST(tn_linear(image, tn_list_get(weights, 1), NULL));
}

/* Winograd's differences turn an infinity to NaN. */
TEST(a_setting_keeps_convolutions_to_the_plain_sum) {
    tn_tensor *weight = tn_ones(TN_DIMS(32, 32, 3, 3), TN_FLOAT32, tn_cpu());
    tn_list *weights = TN_LIST(weight, tn_ones(TN_DIMS(1, 32), TN_FLOAT32, tn_cpu()));
    tn_list *inputs = TN_LIST(tn_full(TN_DIMS(2, 32, 32, 32), tn_float(INFINITY), TN_FLOAT32, tn_cpu()));
    for (int winograd = 0; winograd < 2; winograd++) {
        tn_set_setting(TN_SETTING_CONV_WINOGRAD, winograd);
        tn_program *program = tn_program_capture(convolve_and_project, inputs, weights, NULL);
        for (int optimised = 0; optimised < 2; optimised++) {
            tn_list *results = tn_program_run(optimised ? tn_program_optimize(program, NULL) : program, inputs);
            EXPECT(tn_item_int(tn_any(tn_isnan(tn_list_get(results, 0)))) == winograd);
        }
    }
}

TEST_LOOP(the_optimiser_packs_for_this_instruction_set, 2) {
    int64_t outputs = _i == 0 ? 5 : 70;
    tn_list *weights = TN_LIST(test_uniform(TN_FLOAT32, TN_DIMS(outputs, 32, 3, 3), -0.1, 0.1),
                               test_uniform(TN_FLOAT32, TN_DIMS(outputs, 16), -0.1, 0.1));
    tn_list *inputs = TN_LIST(test_uniform(TN_FLOAT32, TN_DIMS(1, 32, 16, 16), -1, 1));
    tn_program *program = tn_program_optimize(tn_program_capture(convolve_and_project, inputs, weights, NULL), NULL);
    int calls = 0;
    EXPECT_OK(tn_register_interceptor(COUNTING_LEVEL, true, count_call, &calls, NULL));
    tn_list *results = tn_program_run(program, inputs);
    EXPECT_OK(tn_unregister_interceptor(COUNTING_LEVEL));
    EXPECT(calls == 2);
    EXPECT_CLOSE(tn_list_get(results, 0), tn_list_get(convolve_and_project(inputs, weights), 0));
}
