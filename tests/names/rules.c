/* How ops check names and pass them on. */
#include "names/dim_names.h"

#include <tensor/op.h>

TEST(pointwise_ops_scans_and_copies_keep_names) {
    tn_tensor *x = NAMED("N, C", 2, 4), *sorted, *order;
    tn_sort(x, 1, false, &sorted, &order);
    tn_tensor *results[] = {tn_abs(x),
                            tn_gelu(x),
                            tn_isnan(x),
                            tn_mul(x, tn_float(2)),
                            tn_cumsum(x, 1),
                            tn_cumprod(x, 0),
                            tn_softmax(x, 1),
                            tn_dropout(x, 0.5, true),
                            tn_clone(x),
                            tn_detach(x),
                            tn_contiguous(x),
                            tn_to_dtype(x, TN_FLOAT64),
                            tn_zeros_like(x),
                            tn_narrow(x, 1, 1, 2),
                            tn_list_get(tn_chunk(x, 2, 1), 1),
                            sorted,
                            order};
    for (int i = 0; i < COUNT_OF(results); i++)
        EXPECT_NAMES(results[i], "N C");
    EXPECT_NAMES(tn_expand(x, TN_DIMS(3, 2, 4)), "- N C");
    EXPECT_NAMES(tn_new_zeros(x, TN_DIMS(2, 4)), "- -");
}

TEST(broadcasts_unify_names_from_the_right) {
    tn_tensor *rows = NAMED("N, None", 3, 3), *columns = NAMED("None, C", 3, 3), *x = tn_add(rows, columns);
    EXPECT_NAMES(x, "N C");
    EXPECT_NAMES(tn_lt(NAMED("C", 3), NAMED("B, N, None", 2, 3, 1)), "B N C");
    EXPECT_NAMES(tn_where(tn_gt(rows, tn_float(0.5)), NAMED(NULL, 2, 1, 1), columns), "- N C");
    EXPECT_NAMES(tn_cat(TN_LIST(rows, columns), 0), "N C");
    EXPECT_ERROR(tn_add(x, NAMED("N", 3)), TN_ERROR_SHAPE, "add: the names [N, C] and [N] do not match: C meets N");
    EXPECT_ERROR(tn_add(rows, NAMED("N", 3)), TN_ERROR_SHAPE, "misaligned: N is at two positions");
    EXPECT_ERROR(tn_cat(TN_LIST(x, tn_t(x)), 0), TN_ERROR_SHAPE, "do not match");
    EXPECT_ERROR(tn_masked_select(x, tn_isnan(tn_t(x))), TN_ERROR_SHAPE, "do not match");
    EXPECT_NAMES(tn_masked_select(x, tn_isnan(x)), "-");
}

TEST(an_argument_that_is_given_back_keeps_its_own_names) {
    tn_tensor *x = NAMED(NULL, 3), *like = NAMED("C", 3);
    EXPECT_NAMES(tn_expand_as(x, like), "-");
    EXPECT_NAMES(tn_cat(TN_LIST(x, NAMED("C", 0)), 0), "C");
    EXPECT_NAMES(x, "-");
}

TEST(reductions_drop_the_names_of_their_dimensions) {
    tn_tensor *x = NAMED("N, C, H, W", 1, 2, 3, 1), *values, *indices;
    tn_tensor *sum = tn_sum_dim(x, tn_find_dims(x, "N, C"), false);
    EXPECT_NAMES(sum, "H W");
    EXPECT_CLOSE(tn_rename(sum, NULL), tn_sum_dim(tn_rename(x, NULL), TN_DIMS(0, 1), false));
    EXPECT_NAMES(tn_mean_dim(x, TN_DIMS(0, -1), true), "N C H W");
    EXPECT_NAMES(tn_var_dim(x, TN_DIMS(-2), false), "N C W");
    EXPECT_NAMES(tn_logsumexp(x, TN_DIMS(1), false), "N H W");
    EXPECT_NAMES(tn_linalg_vector_norm(x, 2, TN_DIMS(1, 2), false), "N W");
    EXPECT_NAMES(tn_prod_dim(x, 3, false), "N C H");
    EXPECT_NAMES(tn_argmax(x, TN_NONE, false), "");
    EXPECT_NAMES(tn_sum(x), "");
    tn_max_dim(x, tn_find_dim(x, "C"), false, &values, &indices);
    EXPECT_NAMES(values, "N H W");
    EXPECT_NAMES(indices, "N H W");
    EXPECT_NAMES(tn_select(x, 2, 0), "N C W");
    EXPECT_NAMES(tn_list_get(tn_unbind(x, 1), 1), "N H W");
    EXPECT_NAMES(tn_squeeze(x), "C H");
    EXPECT_NAMES(tn_squeeze_dims(x, TN_DIMS(0, 1)), "C H W");
    EXPECT_ERROR(tn_sum_dim(x, TN_DIMS(4), false), TN_ERROR_INDEX, "sum");
}

TEST(transposes_move_names) {
    tn_tensor *x = NAMED("A, B, C", 2, 3, 4);
    EXPECT_NAMES(tn_transpose(x, 0, -1), "C B A");
    EXPECT_NAMES(tn_mt(x), "A C B");
    EXPECT_NAMES(tn_reverse_dims(x), "C B A");
    EXPECT_NAMES(tn_permute(x, TN_DIMS(1, -1, 0)), "B C A");
    EXPECT_NAMES(tn_t(NAMED("A", 2)), "A");
    EXPECT_ERROR(tn_transpose(x, 0, 3), TN_ERROR_INDEX, "transpose");
}

TEST(products_contract_names_away) {
    tn_tensor *x = NAMED("N, D", 3, 3), *w = NAMED("in, out", 3, 3), *v = NAMED("something", 3);
    EXPECT_NAMES(tn_mm(x, w), "N out");
    EXPECT_NAMES(tn_mv(x, v), "N");
    EXPECT_NAMES(tn_matmul(v, w), "out");
    EXPECT_NAMES(tn_dot(v, NAMED("other", 3)), "");
    EXPECT_NAMES(tn_matmul(NAMED("A, B, C, D", 3, 3, 3, 3), NAMED("B, E, F", 3, 3, 3)), "A B C F");
    EXPECT_NAMES(tn_addmm(NAMED("out", 3), x, NAMED(NULL, 3, 3)), "N out");
    EXPECT_NAMES(tn_linear(x, tn_t(w), NULL), "N out");
    EXPECT_ERROR(tn_mm(x, tn_t(x)), TN_ERROR_SHAPE, "two dimensions named N");
    EXPECT_ERROR(tn_bmm(NAMED("A, C, D", 3, 3, 3), NAMED("B, E, F", 3, 3, 3)), TN_ERROR_SHAPE, "A meets B");
    EXPECT_ERROR(tn_addmm(v, x, w), TN_ERROR_SHAPE, "do not match");
}

TEST(a_write_takes_the_names_or_changes_nothing) {
    tn_tensor *x = MATRIX(2, 2, 1), *y = tn_rename(MATRIX(2, 2, 2), "N, C");
    tn_add_(x, y);
    EXPECT_NAMES(x, "N C");
    EXPECT_ERROR(tn_add_(x, tn_t(y)), TN_ERROR_SHAPE, "do not match");
    EXPECT_EQUAL(tn_rename(x, NULL), MATRIX(2, 2, 3));
    tn_zero_(x);
    EXPECT_NAMES(x, "N C");

    tn_tensor *output = MATRIX(2, 2, 0);
    tn_call_into(tn_op_find("neg"), TN_ARGS(tn_value_tensor(y)), &output, 1);
    EXPECT_NAMES(output, "N C");
    tn_rename_(output, "N, None");
    EXPECT_ERROR(tn_call_into(tn_op_find("abs"), TN_ARGS(tn_value_tensor(y)), &output, 1), TN_ERROR_SHAPE,
                 "names [N, C] to a tensor with [N, None]");
    EXPECT_EQUAL(tn_rename(output, NULL), MATRIX(2, 2, -2));
}

TEST(an_op_without_a_rule_refuses_names) {
    tn_tensor *x = NAMED("N, C", 2, 3);
    EXPECT_ERROR(tn_reshape(x, TN_DIMS(6)), TN_ERROR_UNSUPPORTED, "reshape: has no rule for named dimensions");
    EXPECT_OK(tn_reshape(tn_rename(x, NULL), TN_DIMS(6)));
    EXPECT_ERROR(tn_unregister_interceptor(TN_LEVEL_NAMES), TN_ERROR_ARGUMENT, "the library's");
}

static tn_list *squared_row_sums(tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *x = tn_list_get(inputs, 0), *sums = tn_sum_dim(x, tn_find_dims(x, "C"), false);
    return TN_LIST(tn_mul(sums, sums));
}

TEST_LOOP(gradients_ignore_names, 2) {
    tn_tensor *x = test_leaf(MATRIX(2, 2, 1, 2, 3, 4));
    tn_rename_(x, "N, C");
    tn_list *inputs = TN_LIST(tn_align_to(x, "C, N"));
    tn_list *outputs = _i ? tn_checkpoint(squared_row_sums, inputs, NULL, NULL) : squared_row_sums(inputs, NULL);
    EXPECT_NAMES(tn_list_get(outputs, 0), "N");
    tn_backward(tn_sum(tn_list_get(outputs, 0)));
    EXPECT_NAMES(tn_grad(x), "- -");
    EXPECT_EQUAL(tn_grad(x), MATRIX(2, 2, 6, 6, 14, 14));
}

TEST(a_layer_with_named_weights_trains_under_autocast) {
    tn_module *layer = tn_nn_linear(3, 2, true);
    tn_module_to_device(layer, test_device());
    tn_tensor *weight = tn_module_get_parameter(layer, "weight"), *before = tn_clone(weight);
    tn_rename_(weight, "out, in");
    tn_optimizer *optimizer = tn_adam(tn_module_parameters(layer), NULL);
    tn_scope scope = tn_scope_begin();
    tn_autocast(test_device().type, TN_BFLOAT16);
    tn_tensor *output = tn_scope_end_with(scope, tn_forward(layer, NAMED("N, in", 4, 3)));
    EXPECT_NAMES(output, "N out");
    tn_backward(tn_sum(output));
    tn_optimizer_step(optimizer);
    EXPECT_NAMES(weight, "out in");
    EXPECT_CLOSE(tn_rename(weight, NULL), tn_sub(before, tn_float(1e-3)));
}

/* Every op of one tensor that is tagged as pointwise, so that a new one cannot be left out. */
TEST(every_unary_pointwise_op_keeps_names) {
    int tried = 0;
    for (int64_t i = 0; i < tn_op_count(); i++) {
        const tn_op *op = tn_op_at(i);
        if (!(op->tags & TN_OP_POINTWISE) || !strstr(op->schema, "(Tensor self) -> Tensor"))
            continue;
        tn_tensor *x = NAMED(NULL, 2, 3);
        if (!tn_call_tensor(op, TN_ARGS(tn_value_tensor(x)))) {
            tn_error_clear();
            continue;
        }
        EXPECT_NAMES(tn_call_tensor(op, TN_ARGS(tn_value_tensor(tn_rename(x, "N, C")))), "N C");
        tried++;
    }
    EXPECT(tried >= 50);
}
