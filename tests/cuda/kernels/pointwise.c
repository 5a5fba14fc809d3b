/* Pointwise kernels, at the sizes and layouts that choose between their packed and strided forms. */
#include "cuda/gpu.h"

/* Around one pack, one block's share, and several blocks with a tail. */
static const int64_t lengths[] = {1, 3, 8, 9, 2047, 2048, 2049, 9001};

static void expect_binary_ops(tn_tensor *a, tn_tensor *b) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *cpu_a = on_cpu(a), *cpu_b = on_cpu(b);
    EXPECT_SAME_AS_CPU(tn_add(a, b), tn_add(cpu_a, cpu_b));
    EXPECT_SAME_AS_CPU(tn_mul(b, a), tn_mul(cpu_b, cpu_a));
    EXPECT_SAME_AS_CPU(tn_eq(a, b), tn_eq(cpu_a, cpu_b));
    EXPECT_SAME_AS_CPU(tn_logical_xor(a, b), tn_logical_xor(cpu_a, cpu_b));
    tn_scope_end(scope);
}

TEST_LOOP(packs_and_tails, DTYPE_COUNT) {
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        tn_tensor *a = whole_numbers(dtypes[_i], TN_DIMS(lengths[i]), 5),
                  *b = whole_numbers(dtypes[_i], tn_shape(a), 5);
        expect_binary_ops(a, b);
        expect_binary_ops(a, tn_int(3));
    }
}

TEST_LOOP(operands_that_cannot_be_packed, DTYPE_COUNT) {
    tn_tensor *a = whole_numbers(dtypes[_i], TN_DIMS(37, 24), 5), *b = whole_numbers(dtypes[_i], TN_DIMS(37, 24), 5);
    expect_binary_ops(misaligned(a), b);
    expect_binary_ops(a, with_gaps(b));
    expect_binary_ops(a, tn_t(tn_contiguous(tn_t(b))));
    expect_binary_ops(a, whole_numbers(TN_INT16, TN_DIMS(37, 24), 5));
    expect_binary_ops(a, whole_numbers(TN_FLOAT64, TN_NO_DIMS, 5));
}

/* Each of the 16 ways to broadcast, with inner sizes that do and do not fill whole packs. */
TEST_LOOP(broadcasts, REAL_COUNT + 1) {
    const tn_dims shapes[] = {TN_DIMS(3, 5, 7, 24), TN_DIMS(3, 8, 5, 3)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        tn_tensor *full = whole_numbers(dtypes[_i], shapes[i], 5);
        for (int kept = 0; kept < 16; kept++) {
            tn_dims shape = shapes[i];
            for (int dim = 0; dim < 4; dim++)
                shape.at[dim] = kept >> dim & 1 ? shape.at[dim] : 1;
            tn_tensor *part = whole_numbers(dtypes[_i], shape, 5);
            expect_binary_ops(full, part);
            expect_binary_ops(tn_contiguous_with(full, TN_CHANNELS_LAST), part);
        }
    }
}

TEST_LOOP(masks_choose_between_operands, REAL_COUNT + 1) {
    tn_tensor *a = whole_numbers(dtypes[_i], TN_DIMS(67, 41), 9), *b = whole_numbers(dtypes[_i], TN_DIMS(67, 41), 9);
    tn_tensor *mask = whole_numbers(TN_BOOL, tn_shape(a), 1);
    tn_tensor *masks[] = {mask, misaligned(mask), tn_select(mask, 0, 1)};
    for (int i = 0; i < COUNT_OF(masks); i++) {
        EXPECT_SAME_AS_CPU(tn_where(masks[i], a, b), tn_where(on_cpu(masks[i]), on_cpu(a), on_cpu(b)));
        EXPECT_SAME_AS_CPU(tn_mul(a, masks[i]), tn_mul(on_cpu(a), on_cpu(masks[i])));
    }
}

/* The formulas that share a kernel differ in their number of operands, and in whether they give bools. */
TEST_LOOP(cold_formulas_in_packs_and_strides, REAL_COUNT) {
    tn_tensor *a = whole_numbers(dtypes[_i], TN_DIMS(171, 24), 5), *row = whole_numbers(dtypes[_i], TN_DIMS(24), 5);
    tn_tensor *layouts[] = {a, misaligned(a)}, *ragged = tn_narrow(tn_ravel(a), 0, 0, 4099);
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        tn_tensor *x = layouts[i], *cpu_x = on_cpu(x);
        EXPECT_SAME_AS_CPU(tn_addcmul_with(x, row, x, tn_int(2)),
                           tn_addcmul_with(cpu_x, on_cpu(row), cpu_x, tn_int(2)));
        EXPECT_SAME_AS_CPU(tn_signbit(x), tn_signbit(cpu_x));
    }
    EXPECT_SAME_AS_CPU(tn_sign(ragged), tn_sign(on_cpu(ragged)));
    EXPECT_SAME_AS_CPU(tn_signbit(ragged), tn_signbit(on_cpu(ragged)));
}

TEST_LOOP(functions_and_their_gradients, REAL_COUNT) {
    tn_tensor *(*const functions[])(tn_tensor *) = {tn_exp,  tn_sin,  tn_tanh,     tn_sigmoid, tn_erf,       tn_relu,
                                                    tn_gelu, tn_silu, tn_softplus, tn_mish,    tn_hardswish, tn_relu6};
    tn_tensor *x = test_leaf(test_uniform(dtypes[_i], TN_DIMS(2500), -6, 6)), *cpu_x = test_leaf(on_cpu(x));
    tn_tensor *upstream = test_uniform(dtypes[_i], tn_shape(x), -1, 1);
    for (int i = 0; i < COUNT_OF(functions); i++) {
        tn_tensor *y = functions[i](x), *cpu_y = functions[i](cpu_x);
        EXPECT_LIKE_CPU(y, cpu_y);
        EXPECT_LIKE_CPU(functions[i](with_gaps(x)), cpu_y);
        EXPECT_LIKE_CPU(tn_list_get(gradients(y, TN_LIST(x), upstream), 0),
                        tn_list_get(gradients(cpu_y, TN_LIST(cpu_x), upstream), 0));
    }
}

TEST_LOOP(writing_to_a_view_leaves_the_rest_alone, DTYPE_COUNT) {
    static const struct {
        int64_t start, end, step;
    } slices[] = {{0, 2043, 1}, {16, 2064, 1}, {1, 2049, 1}, {0, 2100, 3}};
    for (int i = 0; i < COUNT_OF(slices); i++) {
        tn_tensor *base = whole_numbers(dtypes[_i], TN_DIMS(2100), 5), *cpu_base = on_cpu(base);
        tn_tensor *view = tn_slice(base, 0, slices[i].start, slices[i].end, slices[i].step);
        tn_tensor *other = whole_numbers(dtypes[_i], tn_shape(view), 5);
        tn_add_(view, other);
        tn_add_(tn_slice(cpu_base, 0, slices[i].start, slices[i].end, slices[i].step), on_cpu(other));
        EXPECT_SAME_AS_CPU(base, cpu_base);
    }
}

TEST(sixteen_dimensions_that_do_not_merge) {
    tn_dims shape = {.count = TN_MAX_DIMS}, reversed = {.count = TN_MAX_DIMS};
    for (int dim = 0; dim < TN_MAX_DIMS; dim++) {
        shape.at[dim] = 2;
        reversed.at[dim] = TN_MAX_DIMS - 1 - dim;
    }
    tn_tensor *a = whole_numbers(TN_FLOAT32, shape, 100);
    EXPECT_SAME_AS_CPU(tn_sub(a, tn_permute(a, reversed)), tn_sub(on_cpu(a), tn_permute(on_cpu(a), reversed)));
}
