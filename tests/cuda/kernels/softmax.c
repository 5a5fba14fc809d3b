/* Softmax and cross-entropy, for rows that fit in part of a warp, in a warp, in a block's registers, or in none. */
#include "cuda/gpu.h"

#include <tensor/call.h>

/* Each is [outer, length, inner]. */
static const tn_dims shapes[] = {
    {3, {300, 1, 1}},   {3, {131, 3, 1}},  {3, {70, 10, 1}},  {3, {37, 32, 1}},  {3, {19, 67, 1}},   {3, {11, 256, 1}},
    {3, {9, 1000, 1}},  {3, {5, 1025, 1}}, {3, {3, 4096, 1}}, {3, {2, 9001, 1}}, {3, {2, 16384, 1}}, {3, {2, 50257, 1}},
    {3, {1, 70000, 1}}, {3, {3, 5, 301}},  {3, {2, 70, 33}},  {3, {2, 1500, 3}},
};
enum { ROW_SHAPES = 13 };

/* Probabilities are compared at a scale where they are about 1, or the tolerance would swallow them. */
static void expect_softmax(tn_tensor *x, bool takes_log) {
    tn_tensor *(*function)(tn_tensor *, int64_t) = takes_log ? tn_log_softmax : tn_softmax;
    bool may_be_subnormal = tn_tensor_dtype(x) == TN_FLOAT16;
    tn_tensor *scale = tn_int(takes_log ? 1 : may_be_subnormal && tn_size(x, 1) > 1024 ? 1024 : tn_size(x, 1));
    tn_tensor *cpu_x = test_leaf(on_cpu(x)), *y = function(test_leaf(x), 1), *cpu_y = function(cpu_x, 1);
    EXPECT_LIKE_CPU(tn_mul(y, scale), tn_mul(cpu_y, scale));
}

TEST_LOOP(forward, COUNT_OF(shapes)) {
    for (int i = 0; i < REAL_COUNT; i++) {
        tn_tensor *x = test_uniform(dtypes[i], shapes[_i], -2, 2);
        expect_softmax(x, i % 2 == 0);
        expect_softmax(misaligned(x), i % 2 == 0);
        expect_softmax(x, i % 2 == 1);
    }
}

static tn_tensor *backward(const char *name, tn_tensor *upstream, tn_tensor *output) {
    return tn_call_tensor(tn_op_find(name), TN_ARGS(tn_value_tensor(upstream), tn_value_tensor(output), tn_value_int(1),
                                                    tn_value_int(tn_tensor_dtype(output))));
}

/* Any numbers can stand for the output, and whole ones make the sum along a row exact. */
TEST_LOOP(backward_kernels, COUNT_OF(shapes)) {
    const char *names[] = {"_softmax_backward_data", "_log_softmax_backward_data"};
    for (int i = 0; i < REAL_COUNT; i++) {
        tn_tensor *upstream = whole_numbers(dtypes[i], shapes[_i], 2),
                  *output = whole_numbers(dtypes[i], shapes[_i], 1);
        for (int k = 0; k < COUNT_OF(names); k++) {
            tn_tensor *expected = backward(names[k], on_cpu(upstream), on_cpu(output));
            EXPECT_LIKE_CPU(backward(names[k], upstream, output), expected);
            EXPECT_LIKE_CPU(backward(names[k], misaligned(upstream), output), expected);
        }
    }
}

TEST_LOOP(large_masked_and_nan_logits, COUNT_OF(shapes)) {
    tn_tensor *x = test_uniform(TN_FLOAT32, shapes[_i], 996, 1000);
    expect_softmax(tn_where(tn_lt(x, tn_int(999)), tn_float(-INFINITY), x), false);
    tn_fill_(tn_select(tn_select(x, 0, 0), 0, -1), tn_float(NAN));
    expect_softmax(x, true);
}

static tn_tensor *loss_of(tn_tensor *logits, tn_tensor *target, tn_tensor *weight, tn_reduction reduction) {
    tn_device device = tn_tensor_device(logits);
    tn_cross_entropy_options options = tn_cross_entropy_defaults();
    options.weight = weight ? tn_to_device(weight, device) : NULL;
    return tn_cross_entropy_with(test_leaf(logits), tn_to_device(target, device), reduction, &options);
}

static void expect_cross_entropy(tn_tensor *logits, tn_tensor *weight, tn_reduction reduction) {
    tn_tensor *target = tn_randint(0, tn_size(logits, 1), TN_DIMS(tn_size(logits, 0)), TN_INT64, tn_cpu());
    tn_fill_(tn_slice(target, 0, 1, TN_NONE, 4), tn_int(-100));
    tn_tensor *cpu_logits = on_cpu(logits);
    tn_tensor *loss = loss_of(logits, target, weight, reduction);
    tn_tensor *cpu_loss = loss_of(cpu_logits, target, weight, reduction);
    EXPECT_LIKE_CPU(loss, cpu_loss);
    /* A large gradient lifts the small probabilities above the tolerance. */
    tn_tensor *upstream = test_uniform(tn_tensor_dtype(logits), tn_shape(loss), 8, 16);
    EXPECT_LIKE_CPU(tn_list_get(gradients(loss, TN_LIST(logits), upstream), 0),
                    tn_list_get(gradients(cpu_loss, TN_LIST(cpu_logits), upstream), 0));
}

TEST_LOOP(cross_entropy, ROW_SHAPES) {
    tn_dims shape = TN_DIMS(shapes[_i].at[0], shapes[_i].at[1]);
    for (int i = 0; i < REAL_COUNT; i++) {
        tn_tensor *logits = test_uniform(dtypes[i], shape, -4, 4);
        tn_tensor *weight = test_uniform(dtypes[i], TN_DIMS(shape.at[1]), 0.5, 1);
        expect_cross_entropy(logits, NULL, (tn_reduction)((i + _i) % 3));
        expect_cross_entropy(misaligned(logits), weight, (tn_reduction)((i + _i + 1) % 3));
    }
}

TEST_LOOP(cross_entropy_of_many_rows, 3) {
    expect_cross_entropy(test_uniform(TN_FLOAT32, TN_DIMS(5003, 7), -4, 4), NULL, (tn_reduction)_i);
}
