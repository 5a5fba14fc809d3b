/* Finding ops, and calling them with values. */
#include "support/test.h"

#include <string.h>
#include <tensor/call.h>

static tn_tensor *call(const char *name, const tn_value *args, int count) {
    tn_value result = tn_value_int(1);
    tn_status status = tn_call_by_name(name, args, count, &result, 1);
    EXPECT(result.kind == (status == TN_OK ? TN_VALUE_TENSOR : TN_VALUE_NONE));
    return status == TN_OK ? result.as.tensor : NULL;
}

TEST(an_op_has_several_spellings) {
    const tn_op *relu = tn_op_find("relu");
    EXPECT(relu && tn_op_find("aten::relu") == relu && tn_op_find("aten::relu.default") == relu);
    EXPECT(strcmp(tn_op_name(tn_op_find("add.Scalar")), "add.Tensor") == 0);
    EXPECT_FAILURE(tn_op_find("rellu"), NULL, TN_ERROR_NOT_FOUND, "no op is named \"rellu\"");
    EXPECT_FAILURE(tn_op_find(NULL), NULL, TN_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(call("rellu_", TN_ARGS(tn_value_tensor(VECTOR(1)))), TN_ERROR_NOT_FOUND, "\"rellu_\"");
    EXPECT_ERROR(tn_call_tensor(NULL, NULL, 0), TN_ERROR_NOT_FOUND, "the op is NULL");
}

TEST(every_op_is_found_by_its_own_name) {
    for (int64_t i = 0; i < tn_op_count(); i++)
        EXPECT(tn_op_find(tn_op_name(tn_op_at(i))) == tn_op_at(i));
    EXPECT_FAILURE(tn_op_at(tn_op_count()), NULL, TN_ERROR_INDEX, "out of range");
}

TEST(arguments_take_defaults_and_stand_in_for_each_other) {
    tn_value x = tn_value_tensor(MATRIX(2, 2, 1, -2, 3, 4)), by_default = {TN_VALUE_DEFAULT, {0}};
    EXPECT_EQUAL(call("add.Tensor", TN_ARGS(x, tn_value_float(0.5))), MATRIX(2, 2, 1.5, -1.5, 3.5, 4.5));
    EXPECT_EQUAL(call("add.Tensor", TN_ARGS(x, tn_value_bool(true), tn_value_tensor(tn_int(2)))),
                 MATRIX(2, 2, 3, 0, 5, 6));
    EXPECT_EQUAL(call("sum.dim_IntList", TN_ARGS(x, tn_value_int(1), by_default, tn_value_int(TN_FLOAT64))),
                 VECTOR_OF(TN_FLOAT64, -1, 7));
    EXPECT_EQUAL(call("sum.dim_IntList", TN_ARGS(x, tn_value_dims(NULL))), SCALAR(6));
    EXPECT_EQUAL(call("dropout", TN_ARGS(x, tn_value_int(1), tn_value_bool(true))), MATRIX(2, 2, 0));
}

TEST(a_wrong_argument_is_named) {
    tn_value x = tn_value_tensor(VECTOR(1, 2));
    EXPECT_ERROR(call("add.Tensor", TN_ARGS(x)), TN_ERROR_ARGUMENT, "add: `other` must be a tensor, but got nothing");
    EXPECT_ERROR(call("add.Tensor", TN_ARGS(x, x, x)), TN_ERROR_ARGUMENT, "`alpha` must be a number, but got a tensor");
    EXPECT_ERROR(call("unsqueeze", TN_ARGS(x, tn_value_float(0))), TN_ERROR_ARGUMENT, "`dim` must be an int");
    EXPECT_ERROR(call("gelu", TN_ARGS(x, tn_value_string(NULL))), TN_ERROR_ARGUMENT, "must be a string");
    EXPECT_ERROR(call("neg", TN_ARGS((tn_value){(tn_value_kind)77, {0}})), TN_ERROR_ARGUMENT, "no known kind");
    EXPECT_ERROR(call("neg", TN_ARGS(x, x)), TN_ERROR_ARGUMENT, "takes at most 1 arguments, but got 2");
    EXPECT_ERROR(call("neg", NULL, 1), TN_ERROR_ARGUMENT, "NULL");
}

TEST(results_may_be_several_or_a_list) {
    tn_value x = tn_value_tensor(VECTOR(1, 5, 2)), results[3];
    const tn_op *max = tn_op_find("max.dim");
    EXPECT(tn_op_result_count(max) == 2 && tn_call(max, TN_ARGS(x, tn_value_int(0)), results, 2) == TN_OK);
    EXPECT(tn_item(results[0].as.tensor) == 5 && tn_item_int(results[1].as.tensor) == 1);
    int64_t handles = tn_live_handles();
    EXPECT(tn_call_tensor(max, TN_ARGS(x, tn_value_int(0))) && tn_live_handles() == handles + 1);
    EXPECT_ERROR(tn_call(max, TN_ARGS(x, tn_value_int(0)), results, 3), TN_ERROR_ARGUMENT, "has 2 results, but 3");

    const tn_op *unbind = tn_op_find("unbind.int");
    EXPECT(tn_call(unbind, TN_ARGS(x), results, 1) == TN_OK);
    EXPECT(results[0].kind == TN_VALUE_LIST && tn_list_size(results[0].as.list) == 3);
    EXPECT_FAILURE(tn_call_tensor(unbind, TN_ARGS(x)), NULL, TN_ERROR_ARGUMENT, "unbind");
}

TEST(a_trailing_underscore_writes_to_the_first_argument) {
    tn_tensor *x = VECTOR(1, 2);
    EXPECT(tn_tensor_id(call("aten::mul_.Tensor", TN_ARGS(tn_value_tensor(x), tn_value_int(3)))) == tn_tensor_id(x));
    EXPECT_EQUAL(x, VECTOR(3, 6));
    EXPECT_ERROR(call("mul_.Tensor", TN_ARGS(tn_value_int(3), tn_value_tensor(x))), TN_ERROR_ARGUMENT, "to write to");
}

TEST(given_outputs_are_checked_and_converted) {
    const tn_op *mm = tn_op_find("mm");
    tn_value x = tn_value_tensor(MATRIX(2, 2, 1, 2, 3, 4));
    tn_tensor *wide = TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 0), *small = VECTOR(0, 0);
    tn_tensor *whole = TENSOR(TN_INT64, TN_DIMS(2, 2), 0), *elsewhere = tn_empty(TN_DIMS(2, 2), TN_FLOAT32, tn_meta());
    tn_call_into(mm, TN_ARGS(x, x), &wide, 1);
    EXPECT_EQUAL(wide, TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 7, 10, 15, 22));
    EXPECT_ERROR(tn_call_into(mm, TN_ARGS(x, x), &small, 1), TN_ERROR_SHAPE, "[2, 2] to a tensor of shape [2]");
    EXPECT_ERROR(tn_call_into(mm, TN_ARGS(x, x), &whole, 1), TN_ERROR_DTYPE, "float32 to a tensor of dtype int64");
    EXPECT_ERROR(tn_call_into(mm, TN_ARGS(x, x), &elsewhere, 1), TN_ERROR_DEVICE, "cpu and meta");
    EXPECT_ERROR(tn_call_into(mm, TN_ARGS(x, x), &wide, 0), TN_ERROR_ARGUMENT, "mm");
}
