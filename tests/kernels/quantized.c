/* The quantized kernels. Every engine must give the bits of the reference, which computes in floating point. */
#include "kernels/kernels.h"

#include <string.h>

static tn_tensor *random_bytes(tn_dims shape, tn_dtype dtype) {
    int64_t least = dtype == TN_INT8 ? INT8_MIN : 0;
    return tn_randint(least, least + 256, shape, dtype, tn_cpu());
}

static tn_dtype some_dtype(void) {
    return draw(0, 1) ? TN_INT8 : TN_UINT8;
}

/* Contiguous, channels-last, or a slice with gaps. */
static tn_quantized random_operand(tn_dims shape, tn_dtype dtype) {
    int64_t layout = shape.count > 1 ? draw(0, 3) : 0, last = shape.count - 1;
    tn_tensor *values = random_bytes(shape, dtype);
    if (layout == 1)
        values = tn_narrow(tn_cat(TN_LIST(values, values), last), last, 1, shape.at[last]);
    else if (layout > 1)
        values = tn_movedim(tn_contiguous(tn_movedim(values, TN_DIMS(1), TN_DIMS(-1))), TN_DIMS(-1), TN_DIMS(1));
    return (tn_quantized){values, tn_float(0.013 * (double)draw(1, 3)), random_bytes(TN_NO_DIMS, dtype)};
}

/* `spread` is about the size of the real results. */
static tn_quantized_options random_ending(tn_dtype dtype, double spread) {
    tn_quantized_options options = tn_quantized_defaults();
    options.activation = (tn_quantized_activation)draw(0, 2);
    if (draw(0, 2) > 0) {
        options.output_scale = tn_float(spread / 97);
        options.output_zero_point = random_bytes(TN_DIMS(1), dtype);
    }
    return options;
}

static tn_tensor *reals(int64_t count, double low, double high) {
    return test_uniform(TN_FLOAT32, TN_DIMS(count), low, high);
}

/* Runs `compute` on the reference engine and then on the others, or only on the present one. */
static tn_tensor *expect_agreement(tn_tensor *(*compute)(const void *data), const void *data, bool every_engine) {
    const char *present = tn_get_quantized_engine(), *problem = NULL;
    tn_set_quantized_engine("reference");
    tn_tensor *expected = compute(data);
    const char *engine = NULL;
    for (int64_t i = 0; !problem && tn_quantized_engine_at(i + 1) && (every_engine || i == 0); i++) {
        engine = every_engine ? tn_quantized_engine_at(i) : present;
        tn_set_quantized_engine(engine);
        problem = test_compare(compute(data), expected, 0);
    }
    if (problem)
        ck_abort_msg("%s: %s", engine, problem);
    EXPECT_OK(tn_set_quantized_engine(present));
    return expected;
}

/* ---- Products ---- */

struct product {
    tn_quantized input;
    tn_tensor *weight, *scale, *bias;
    tn_conv_options conv;
    tn_quantized_options options;
};

static tn_tensor *multiply(const void *data) {
    const struct product *p = data;
    if (tn_dim(p->weight) == 2)
        return tn_quantized_linear(p->input, p->weight, p->scale, p->bias, &p->options);
    return tn_quantized_conv(p->input, p->weight, p->scale, p->bias, &p->conv, &p->options);
}

static void check_product(tn_dims input, tn_dims weight, tn_conv_options conv) {
    tn_dtype dtype = some_dtype();
    int64_t outputs = weight.at[0];
    struct product p = {random_operand(input, dtype),
                        random_bytes(weight, TN_INT8),
                        reals(draw(0, 3) ? outputs : 1, 0.001, 0.002),
                        draw(0, 3) ? reals(outputs, -1, 1) : NULL,
                        conv,
                        random_ending(dtype, 3)};
    if (draw(0, 1)) {
        p.options.residual = random_operand(tn_shape(multiply(&p)), some_dtype());
        tn_quantized *r = &p.options.residual;
        if (draw(0, 2) == 0)
            *r = (tn_quantized){tn_dequantize_per_tensor(r->values, r->scale, r->zero_point), NULL, NULL};
    }
    tn_tensor *expected = expect_agreement(multiply, &p, true);
    p.options.packed_weight = tn_quantized_pack(p.weight, &conv);
    EXPECT_EQUAL(expect_agreement(multiply, &p, false), expected);
}

TEST_LOOP(linear_layers_of_every_tile_size, 40) {
    tn_seed(_i);
    int64_t depth = draw(0, 1) ? 4 * draw(1, 20) : draw(1, 70);
    check_product(TN_DIMS(draw(1, 2), draw(1, 8), depth), TN_DIMS(draw(1, 150), depth), tn_conv_defaults());
}

TEST_LOOP(convolutions_with_any_settings, 90) {
    tn_seed(_i);
    int64_t axes = 1 + _i % 3, kind = _i / 3 % 3;
    tn_conv_options conv = tn_conv_defaults();
    conv.groups = kind == 0 ? 1 : kind == 1 ? draw(2, 3) : draw(2, 80);
    tn_dims weight =
        TN_DIMS(kind == 2 ? conv.groups : conv.groups * draw(1, 70 / conv.groups), kind == 2 ? 1 : draw(1, 9));
    tn_dims input = TN_DIMS(draw(1, 2), conv.groups * weight.at[1]);
    conv.stride.count = conv.padding.count = conv.dilation.count = axes;
    for (int64_t i = 0; i < axes; i++) {
        int64_t taps = weight.at[weight.count++] = draw(1, 3);
        conv.stride.at[i] = draw(1, 3);
        conv.padding.at[i] = draw(0, 3 - axes / 2);
        conv.dilation.at[i] = draw(1, 3);
        input.at[input.count++] = conv.dilation.at[i] * (taps - 1) + draw(1, 9 / axes);
    }
    check_product(input, weight, conv);
}

/* Unpadded uint8 with channels last is read in place. */
TEST_LOOP(convolutions_without_padding, 16) {
    tn_seed(_i);
    tn_conv_options conv = tn_conv_defaults();
    conv.stride = TN_DIMS(draw(1, 2));
    check_product(TN_DIMS(2, 8, 5, 6), TN_DIMS(20, 8, draw(1, 2), draw(1, 3)), conv);
}

/* Some engines take these by squares of 2 x 2 pixels. */
TEST_LOOP(three_by_three_convolutions, 16) {
    tn_seed(_i);
    tn_set_num_threads(1 + _i % 3);
    int64_t channels = 4 * draw(4, 11);
    tn_conv_options conv = tn_conv_defaults();
    conv.padding = TN_DIMS(draw(0, 2), draw(0, 2));
    tn_dims input = _i == 0 ? TN_DIMS(2, 16, 66, 67) : TN_DIMS(draw(1, 2), channels, draw(7, 11), draw(7, 11));
    check_product(input, TN_DIMS(_i == 0 ? 17 : draw(16, 70), input.at[1], 3, 3), conv);
}

/* The squares' sums are four times too large, and must fit up to the last number of channels that uses them. */
TEST_LOOP(the_largest_sums_of_squares_are_exact, 2) {
    int64_t channels = _i ? 1832 : 1820;
    struct product p = {
        .input = {tn_full(TN_DIMS(1, channels, 6, 6), tn_int(255), TN_UINT8, tn_cpu()), tn_float(1), NULL},
        .weight = tn_full(TN_DIMS(16, channels, 3, 3), tn_int(-128), TN_INT8, tn_cpu()),
        .scale = tn_float(1),
        .conv = tn_conv_defaults(),
        .options = tn_quantized_defaults()};
    EXPECT_EQUAL(expect_agreement(multiply, &p, true),
                 TENSOR(TN_FLOAT32, TN_DIMS(1, 16, 4, 4), -9.0 * 255 * 128 * (double)channels));
}

TEST(large_products_are_cut_into_chunks_and_shared) {
    tn_set_num_threads(3);
    tn_conv_options conv = tn_conv_defaults();
    conv.stride = TN_DIMS(8, 4);
    conv.padding = TN_DIMS(1);
    conv.groups = 2;
    check_product(TN_DIMS(3, 32, 120, 101), TN_DIMS(132, 16, 1, 2), conv);
    check_product(TN_DIMS(131, 4100), TN_DIMS(70, 4100), tn_conv_defaults());
}

/* Two of these products would saturate 16 bits, and all of them just fit 32. */
TEST_LOOP(the_largest_sums_are_exact, 2) {
    int64_t depth = 65536;
    tn_tensor *weight = tn_expand(TENSOR(TN_INT8, TN_DIMS(2, 1), -128, 127), TN_DIMS(2, depth));
    struct product p = {.input = {TENSOR(TN_UINT8, TN_DIMS(depth), 255 * (1 - _i)), tn_float(1), tn_int(255 * _i)},
                        .weight = weight,
                        .scale = tn_float(1),
                        .options = tn_quantized_defaults()};
    double sum = (_i ? -255.0 : 255.0) * (double)depth;
    EXPECT_EQUAL(expect_agreement(multiply, &p, true), VECTOR(-128 * sum, 127 * sum));
}

/* ---- One pass ---- */

struct operands {
    tn_quantized a, b;
    tn_tensor *statistics[4];
    tn_quantized_options options;
};

static tn_tensor *add(const void *data) {
    const struct operands *o = data;
    return tn_quantized_add(o->a, o->b, &o->options);
}

static tn_tensor *normalize(const void *data) {
    const struct operands *o = data;
    tn_tensor *const *s = o->statistics;
    return tn_quantized_batch_norm(o->a, s[0], s[1], s[2], s[3], 1e-5, &o->options);
}

static tn_tensor *quantize(const void *data) {
    const struct operands *o = data;
    return tn_quantize_per_tensor(o->statistics[0], o->a.scale, o->a.zero_point, tn_tensor_dtype(o->a.values));
}

TEST_LOOP(sums_norms_and_conversions, 24) {
    tn_seed(_i);
    tn_set_num_threads(3);
    int64_t channels = draw(1, 40), side = _i < 2 ? 131 : draw(1, 6);
    tn_dims shape = TN_DIMS(2, channels, side, draw(1, side));
    tn_dtype dtype = some_dtype();
    struct operands o = {
        random_operand(shape, dtype),
        random_operand(draw(0, 2) ? shape : TN_DIMS(channels, 1, 1), some_dtype()),
        {reals(channels, -1, 1), reals(channels, 0.5, 2), reals(channels, -2, 2), reals(channels, -1, 1)},
        random_ending(dtype, 5)};
    expect_agreement(add, &o, false);
    expect_agreement(normalize, &o, false);
    o.statistics[0] = tn_cat(TN_LIST(reals(draw(1, 99), -9, 9), VECTOR(NAN, INFINITY, -INFINITY, 3e38, -1e10)), 0);
    expect_agreement(quantize, &o, false);
}

/* ---- Pooling ---- */

struct pooling {
    tn_quantized input;
    tn_dims size;
    tn_max_pool_options max;
    tn_avg_pool_options average;
};

static tn_tensor *pool_all_ways(const void *data) {
    const struct pooling *p = data;
    tn_tensor *values = p->input.values, *zero_point = p->input.zero_point;
    return tn_cat(TN_LIST(tn_flatten(tn_quantized_max_pool2d(values, p->size, &p->max), 0, -1),
                          tn_flatten(tn_quantized_avg_pool2d(values, zero_point, p->size, &p->average), 0, -1),
                          tn_flatten(tn_quantized_adaptive_avg_pool2d(values, zero_point, p->size), 0, -1)),
                  0);
}

TEST_LOOP(poolings_with_any_settings, 30) {
    tn_seed(_i);
    struct pooling p = {random_operand(TN_DIMS(draw(1, 2), draw(2, 140), draw(7, 9), draw(7, 9)), some_dtype()),
                        TN_DIMS(draw(1, 4), draw(2, 4)), tn_max_pool_defaults(), tn_avg_pool_defaults()};
    p.input.values = tn_contiguous_with(p.input.values, TN_CHANNELS_LAST);
    p.max.stride = p.average.stride = TN_DIMS(draw(1, 3), draw(1, 3));
    p.max.padding = p.average.padding = TN_DIMS(draw(0, p.size.at[0] / 2), draw(0, p.size.at[1] / 2));
    p.max.ceil_mode = p.average.ceil_mode = draw(0, 1);
    p.max.dilation = TN_DIMS(draw(1, 2), draw(1, 2));
    p.average.count_include_pad = draw(0, 1);
    p.average.divisor_override = draw(0, 3) ? TN_NONE : 2;
    expect_agreement(pool_all_ways, &p, false);
}

/* ---- Weight-only ---- */

TEST_LOOP(weight_only_products_of_every_tile_size, 30) {
    tn_seed(_i);
    tn_set_num_threads(3);
    int64_t rows = _i == 0 ? 200 : 1 + _i % 15, depth = _i == 14 ? 9001 : draw(1, 70), width = draw(1, 70);
    tn_tensor *input = small_integers(TN_DIMS(rows, depth), TN_FLOAT32),
              *bias = small_integers(TN_DIMS(width), TN_FLOAT32);
    tn_tensor *weight = random_bytes(TN_DIMS(width, depth), TN_INT8);
    tn_tensor *scale = small_integers(TN_DIMS(_i % 4 ? width : 1), TN_FLOAT32);
    EXPECT_EQUAL(tn_weight_only_linear(input, weight, scale, bias),
                 tn_linear(input, tn_mul(weight, tn_unsqueeze(scale, 1)), bias));
}

/* ---- Values that only a kernel can see ---- */

TEST(bad_scales_and_zero_points_are_refused) {
    tn_tensor *bytes = VECTOR_OF(TN_INT8, 1, 2);
    EXPECT_ERROR(tn_quantize_per_tensor(VECTOR(1), SCALAR(0), NULL, TN_INT8), TN_ERROR_ARGUMENT, "must be positive");
    EXPECT_ERROR(tn_quantize_per_tensor(VECTOR(1), SCALAR(1), tn_int(-1), TN_UINT8), TN_ERROR_ARGUMENT,
                 "uint8 cannot hold the zero point -1");
    EXPECT_ERROR(tn_quantized_linear((tn_quantized){bytes, SCALAR(1), tn_int(128)}, tn_unsqueeze(bytes, 0), SCALAR(1),
                                     NULL, NULL),
                 TN_ERROR_ARGUMENT, "int8 cannot hold the zero point 128");
}

TEST(an_unknown_engine_is_refused) {
    const char *present = tn_get_quantized_engine();
    const char *plainest = strcmp(tn_cpu_isa(), "neon") == 0 ? "neon, reference" : "baseline, reference";
    EXPECT_ERROR(tn_set_quantized_engine("fbgemm"), TN_ERROR_ARGUMENT, plainest);
    EXPECT_ERROR(tn_set_quantized_engine(NULL), TN_ERROR_ARGUMENT, "no engine");
    EXPECT(strcmp(tn_get_quantized_engine(), present) == 0 && !tn_quantized_engine_at(-1));
}
