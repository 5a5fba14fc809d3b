/* vmap: its options, random numbers, and what it refuses. The op table has each op under it. */
#include "transforms/funcs.h"

FUNCTION(product) {
    return tn_matmul(x, y);
}

TEST(maps_any_dimension_and_shares_inputs) {
    tn_tensor *x = doubles(TN_DIMS(3, 5, 4)), *y = doubles(TN_DIMS(4));
    tn_vmap_options options = tn_vmap_defaults();
    options.in_dims = (const int64_t[]){1, TN_NONE};
    options.in_dim_count = 2;
    options.out_dim = -1;
    EXPECT_CLOSE(APPLY(tn_func_vmap_with(FUNC(product), &options), x, y), tn_matmul(x, y));
    tn_tensor *matrix = doubles(TN_DIMS(3, 4)), *vectors = doubles(TN_DIMS(6, 4));
    EXPECT_CLOSE(APPLY(tn_func_vmap(FUNC(product), 1), matrix, vectors), tn_matmul(vectors, tn_t(matrix)));
}

TEST_LOOP(chunks_give_the_same, 4) {
    tn_tensor *x = doubles(TN_DIMS(7, 4)), *y = doubles(TN_DIMS(7, 4));
    tn_vmap_options options = tn_vmap_defaults();
    options.chunk_size = (const int64_t[]){1, 3, 7, 100}[_i];
    EXPECT_CLOSE(APPLY(tn_func_vmap_with(FUNC(product), &options), x, y), tn_sum_dim(tn_mul(x, y), TN_DIMS(1), false));
}

TEST(an_empty_batch_gives_empty_results) {
    tn_tensor *result = APPLY(tn_func_vmap(FUNC(product), 1), doubles(TN_DIMS(3, 4)), doubles(TN_DIMS(0, 4)));
    EXPECT_DIMS(tn_shape(result), TN_DIMS(0, 3));
}

static tn_list *identity(tn_list *inputs, void *calls) {
    test_count_call(calls);
    return inputs;
}

TEST(runs_once_and_keeps_names_nulls_and_shared_outputs) {
    int calls = 0;
    tn_list *inputs = tn_list_new();
    tn_list_append_named(inputs, "shared", VECTOR(1, 2));
    tn_list_append(inputs, NULL);
    tn_list_append_named(inputs, "mapped", VECTOR(3, 4, 5));
    tn_list *outputs = tn_func_call(tn_func_vmap(tn_func_new(identity, &calls, NULL), 1), inputs);
    EXPECT(calls == 1 && !tn_list_get(outputs, 1));
    EXPECT_EQUAL(tn_list_find(outputs, "shared"), MATRIX(3, 2, 1, 2));
    EXPECT_EQUAL(tn_list_find(outputs, "mapped"), VECTOR(3, 4, 5));
}

FUNCTION(sum_of_both) {
    return tn_add(x, y);
}

TEST(a_sample_without_dimensions_promotes_weakly) {
    tn_tensor *result = APPLY(tn_func_vmap(FUNC(sum_of_both), 1), VECTOR(1, 2), VECTOR_OF(TN_FLOAT64, 10, 20));
    EXPECT_EQUAL(result, MATRIX(2, 2, 11, 12, 21, 22));
}

/* ---- Random numbers ---- */

FUNCTION(noisy) {
    return tn_add(tn_dropout(x, 0.5, true), tn_randn(tn_shape(x), TN_FLOAT32, test_device()));
}

static bool rows_agree(tn_randomness randomness, int64_t chunk_size) {
    tn_vmap_options options = tn_vmap_defaults();
    options.randomness = randomness;
    options.chunk_size = chunk_size;
    tn_tensor *rows = APPLY(tn_func_vmap_with(FUNC(noisy), &options), MATRIX(3, 40, 1));
    return tn_equal(tn_select(rows, 0, 0), tn_select(rows, 0, 2));
}

TEST(randomness_must_be_chosen) {
    EXPECT_ERROR(rows_agree(TN_RANDOMNESS_ERROR, 0), TN_ERROR_STATE, "choose its `randomness`");
    EXPECT(!rows_agree(TN_RANDOMNESS_DIFFERENT, 0) && !tn_error());
    EXPECT(rows_agree(TN_RANDOMNESS_SAME, 0));
    EXPECT(rows_agree(TN_RANDOMNESS_SAME, 2));
}

/* ---- Refusals ---- */

FUNCTION(branches_on_value) {
    return tn_item(tn_sum(x)) > 0 ? x : tn_neg(x);
}

FUNCTION(leaks) {
    tn_list_append(data, x);
    return x;
}

FUNCTION(sums_dimension_that_is_not_there) {
    return tn_sum_dim(x, TN_DIMS(-2), false);
}

TEST(refuses_what_has_no_meaning) {
    tn_tensor *x = MATRIX(2, 3, 1);
    EXPECT_ERROR(APPLY(tn_func_vmap(FUNC(branches_on_value), 0), x), TN_ERROR_UNSUPPORTED, "item: cannot read");
    EXPECT_ERROR(APPLY(tn_func_vmap(FUNC(sums_dimension_that_is_not_there), 0), x), TN_ERROR_INDEX, "-2");
    EXPECT_ERROR(APPLY(tn_func_vmap(FUNC(product), 0), x, VECTOR(1, 2, 3)), TN_ERROR_SHAPE, "input 1 has 3 samples");
    EXPECT_ERROR(APPLY(tn_func_vmap(FUNC(product), 0), x, SCALAR(1)), TN_ERROR_INDEX, "no dimension 0 to map");
    EXPECT_ERROR(APPLY(tn_func_vmap(FUNC(product), 2), x, x), TN_ERROR_ARGUMENT, "none of the 2 inputs");
    EXPECT_ERROR(tn_func_vmap(FUNC(product), -1), TN_ERROR_ARGUMENT, "`shared`");
    tn_list *leaked = tn_list_new();
    EXPECT_OK(APPLY(tn_func_vmap(tn_func_new(leaks, leaked, NULL), 0), x));
    EXPECT_ERROR(tn_neg(tn_list_get(leaked, 0)), TN_ERROR_STATE, "after its function had returned");
}

TEST(data_lasts_as_long_as_a_function_made_from_it) {
    int destroyed = 0;
    tn_func *inner = tn_func_new(product, &destroyed, test_count_call), *outer = tn_func_vmap(inner, 0);
    tn_free(inner);
    EXPECT(destroyed == 0);
    tn_free(outer);
    EXPECT(destroyed == 1);
}
