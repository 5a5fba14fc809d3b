/* The norms, in packs and not, with statistics that fit part of a warp, a block, or need several blocks. */
#include "support/norms.h"
#include "cuda/gpu.h"

static const struct norm_case cases[] = {
    {LAYER_NORM, false, {2, {300, 8}}, 1},           {LAYER_NORM, false, {2, {21, 768}}, 1},
    {LAYER_NORM, false, {2, {2, 17000}}, 1},         {RMS_NORM, false, {2, {9, 1027}}, 1},
    {GROUP_NORM, false, {4, {3, 12, 8, 9}}, 3},      {GROUP_NORM, true, {4, {3, 24, 9, 31}}, 4},
    {GROUP_NORM, false, {4, {33, 16, 1, 1}}, 2},     {BATCH_NORM, false, {4, {30, 5, 7, 7}}, 0},
    {BATCH_NORM, false, {4, {5, 2, 64, 67}}, 0},     {BATCH_NORM, true, {4, {3, 16, 29, 31}}, 0},
    {BATCH_NORM, false, {4, {70, 328, 1, 1}}, 0},    {FIXED_BATCH_NORM, false, {4, {3, 5, 8, 11}}, 0},
    {FIXED_BATCH_NORM, true, {4, {3, 8, 8, 11}}, 0},
};

static void expect_like_cpu(const struct norm_case *norm, tn_list *inputs) {
    tn_list *cpu_inputs = tn_list_new();
    for (int i = 0; i < 4; i++)
        tn_list_append(cpu_inputs, on_cpu(tn_list_get(inputs, i)));
    tn_list *actual = norm_outcome(norm, apply_norm, inputs), *expected = norm_outcome(norm, apply_norm, cpu_inputs);
    double tolerance = test_tolerance(tn_tensor_dtype(tn_list_get(inputs, 0)));
    for (int i = 0; i < 4; i++)
        EXPECT_NO_PROBLEM(compare_with_cpu(tn_list_get(actual, i), tn_list_get(expected, i), tolerance));
}

TEST_LOOP(norms_and_their_gradients, COUNT_OF(cases)) {
    for (int i = 0; i < REAL_COUNT; i++)
        expect_like_cpu(&cases[_i], norm_inputs(&cases[_i], dtypes[i], dtypes[i]));
    expect_like_cpu(&cases[_i], norm_inputs(&cases[_i], TN_BFLOAT16, TN_FLOAT32));
}

TEST_LOOP(norms_of_misaligned_arrays, COUNT_OF(cases)) {
    tn_list *inputs = norm_inputs(&cases[_i], TN_FLOAT32, TN_FLOAT32);
    tn_list_set(inputs, _i % 4, misaligned(tn_list_get(inputs, _i % 4)));
    expect_like_cpu(&cases[_i], inputs);
}
