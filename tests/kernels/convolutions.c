/* Convolutions: the tuned kernels against the plain ones, forward and backward, in both layouts. */
#include "kernels/kernels.h"

typedef struct conv_case {
    int64_t batch, inputs, outputs, groups;                         /* the channels are those of one group */
    int64_t size[3], kernel[3], stride[3], padding[3], dilation[3]; /* an image has two of each */
} conv_case;

static int axes_of(const conv_case *c) {
    return c->size[2] > 0 ? 3 : 2;
}

/* The output, then the gradients of the input and of the weight. */
static tn_list *convolve(const conv_case *shape, tn_list *operands, bool tuned) {
    tn_conv_options options = tn_conv_defaults();
    options.stride = tn_dims_from(shape->stride, axes_of(shape));
    options.padding = tn_dims_from(shape->padding, axes_of(shape));
    options.dilation = tn_dims_from(shape->dilation, axes_of(shape));
    options.groups = shape->groups;
    use_tuned_kernels(tuned);
    tn_tensor *input = test_leaf(tn_detach(tn_list_get(operands, 0)));
    tn_tensor *weight = test_leaf(tn_detach(tn_list_get(operands, 1)));
    tn_tensor *output =
        (axes_of(shape) == 2 ? tn_conv2d_with : tn_conv3d_with)(input, weight, tn_list_get(operands, 2), &options);
    if (tn_list_size(operands) == 3)
        tn_list_append(operands, small_integers(tn_shape(output), tn_tensor_dtype(output)));
    EXPECT_OK(tn_backward(tn_sum(tn_mul(output, tn_list_get(operands, 3)))));
    return tn_list_from((tn_tensor *[]){tn_detach(output), tn_grad(input), tn_grad(weight)}, 3);
}

static tn_list *in_layout(tn_list *operands, tn_memory_format format) {
    for (int i = 0; i < 2; i++)
        tn_list_set(operands, i, tn_clone_with(tn_list_get(operands, i), format));
    return operands;
}

static void expect_same_convolution(const conv_case *c, tn_dtype dtype) {
    tn_scope scope = tn_scope_begin();
    const int64_t ndim = axes_of(c) + 2, *size = c->size, *kernel = c->kernel;
    tn_tensor *tensors[] = {
        small_integers((tn_dims){ndim, {c->batch, c->groups * c->inputs, size[0], size[1], size[2]}}, dtype),
        small_integers((tn_dims){ndim, {c->groups * c->outputs, c->inputs, kernel[0], kernel[1], kernel[2]}}, dtype),
        draw(0, 1) ? small_integers(TN_DIMS(c->groups * c->outputs), dtype) : NULL,
    };
    tn_list *operands = tn_list_from(tensors, 3), *plain = convolve(c, operands, false);
    for (int last = 0; last < (ndim == 4 ? 2 : 1); last++) {
        tn_list *tuned = convolve(c, in_layout(operands, last ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT), true);
        for (int i = 0; i < 3; i++) {
            const char *problem = test_compare(tn_list_get(tuned, i), tn_list_get(plain, i), 0);
            if (problem)
                ck_abort_msg("result %d of %s by %s, channels last %d: %s", i, tn_dims_text(tn_shape(tensors[0])).text,
                             tn_dims_text(tn_shape(tensors[1])).text, last, problem);
        }
    }
    tn_scope_end(scope);
}

TEST(a_padded_and_strided_convolution_has_known_values) {
    tn_tensor *input = TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 3, 3), 1, 2, 3, 4, 5, 6, 7, 8, 9);
    tn_tensor *weight = TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 2, 2), 1, 10, 100, 1000);
    for (int tuned = 0; tuned < 2; tuned++) {
        use_tuned_kernels(tuned);
        EXPECT_EQUAL(tn_conv2d(input, weight, VECTOR(0.5), 2, 1),
                     TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 2, 2), 1000.5, 3200.5, 7040.5, 9865.5));
    }
}

static const conv_case cases[] = {
    {9, 1, 32, 1, {28, 28}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  /* one input channel, and several boxes */
    {2, 3, 20, 1, {61, 47}, {7, 7}, {2, 2}, {3, 3}, {1, 1}},  /* a stem */
    {5, 33, 70, 1, {9, 11}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  /* ragged panels, and several images in a box */
    {2, 64, 128, 1, {7, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  /* a large weight, and padded pixels */
    {3, 32, 32, 1, {21, 30}, {3, 3}, {1, 1}, {0, 2}, {1, 1}}, /* Winograd's method, with odd sides and uneven padding */
    {4, 25, 67, 1, {16, 15}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, /* and with ragged channels */
    {2, 40, 17, 1, {12, 13}, {1, 1}, {2, 2}, {0, 0}, {1, 1}}, /* phases that no tap reaches */
    {2, 1, 1, 70, {19, 23}, {3, 5}, {1, 2}, {1, 2}, {1, 1}},  /* depthwise */
    {2, 1, 1, 32, {24, 24}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  /* and of a size for Winograd's method */
    {2, 1, 3, 5, {10, 10}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},   /* depthwise with a multiplier */
    {1, 4, 9, 1, {1, 1500}, {1, 9}, {1, 1}, {0, 4}, {1, 1}},  /* a row longer than a box */
    {1, 2, 3, 1, {5, 5}, {1, 1}, {1, 1}, {30, 30}, {1, 1}},   /* boxes that lie wholly in the padding */
    {1, 2, 3, 1, {210, 210}, {2, 2}, {1, 1}, {0, 0}, {207, 207}},           /* too sparse to stage */
    {2, 9, 25, 1, {4, 12, 11}, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}}, /* volumes, by Winograd's method */
    {3, 1, 1, 19, {5, 6, 7}, {3, 2, 3}, {2, 1, 1}, {1, 0, 1}, {1, 1, 2}},   /* depthwise volumes */
    {2, 37, 70, 1, {9, 30}, {5, 3}, {1, 2}, {8, 6}, {4, 6}},                /* mostly padding */
    {1, 20, 17, 2, {40, 31}, {3, 3}, {1, 1}, {24, 24}, {18, 18}}, /* and in several boxes, some of which no tap serves
                                                                   */
    {3, 40, 18, 1, {3, 4, 5}, {3, 3, 3}, {1, 2, 1}, {2, 1, 1}, {2, 1, 1}}, /* and in a volume */
    {2, 35, 7, 2, {23, 26}, {3, 3}, {1, 2}, {1, 1}, {1, 1}}, /* few outputs, and a ragged vector of inputs */
    {2, 2, 48, 1, {13, 9}, {4, 4}, {2, 2}, {1, 1}, {1, 1}},  /* few inputs, for their gradient */
    {1, 16, 1, 1, {3, 6, 5}, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}}, /* a volume with one output */
    {2, 3, 1, 1, {7, 3, 3}, {2, 1, 1}, {3, 1, 1}, {3, 0, 0}, {1, 1, 1}},  /* slices that no tap reaches */
};

TEST_LOOP(typical_and_extreme_layers_are_right, COUNT_OF(cases)) {
    for (int threads = 1; threads <= 3; threads++) {
        tn_set_num_threads(threads);
        expect_same_convolution(&cases[_i], TN_FLOAT32);
    }
}

TEST(random_geometries_are_right) {
    for (int round = 0; round < 300; round++) {
        conv_case c = {.batch = draw(1, 3), .inputs = draw(1, 9), .outputs = draw(1, 19), .groups = draw(1, 3)};
        if (round % 3 == 1)
            c = (conv_case){.batch = c.batch, .inputs = 1, .outputs = 1, .groups = draw(2, 40)};
        if (round % 9 == 2)
            c.inputs = draw(10, 40);
        for (int axis = 0, axes = round % 5 ? 2 : 3; axis < axes; axis++) {
            c.kernel[axis] = draw(1, 6 - axes);
            c.stride[axis] = draw(1, 4);
            c.padding[axis] = draw(0, 3);
            c.dilation[axis] = draw(1, 3);
            c.size[axis] = (c.kernel[axis] - 1) * c.dilation[axis] + draw(1, axes == 2 ? 12 : 4);
        }
        expect_same_convolution(&c, (const tn_dtype[]){TN_FLOAT32, TN_FLOAT32, TN_BFLOAT16, TN_FLOAT64}[round % 4]);
    }
}

/* The input's gradient adds the bias itself, in each phase of the stride and by Winograd's method. */
TEST_LOOP(a_transposed_convolution_has_its_bias, 2) {
    tn_tensor *input = small_integers(TN_DIMS(4, 24, 16, 16), TN_FLOAT32);
    tn_tensor *weight = small_integers(TN_DIMS(24, 35, 3, 3), TN_FLOAT32);
    tn_tensor *bias = small_integers(TN_DIMS(35, 1, 1), TN_FLOAT32);
    EXPECT_EQUAL(tn_conv_transpose2d(input, weight, tn_flatten(bias, 0, -1), _i ? 4 : 1, 1),
                 tn_add(tn_conv_transpose2d(input, weight, NULL, _i ? 4 : 1, 1), bias));
}
