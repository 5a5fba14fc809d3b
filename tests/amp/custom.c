/* Autocast for custom ops and custom functions. */
#include "amp/amp.h"

#include <tensor/op.h>

/* ---- Ops. Each reports the dtypes of its arguments, and the mode that it ran in. ---- */

static void report(tn_op_call *call) {
    tn_dtype dtypes[] = {tn_arg_array(call, 0)->dtype, tn_tensor_dtype(tn_list_get(tn_arg_list(call, 1), 1)),
                         tn_arg_array(call, 2)->dtype, (tn_dtype)tn_arg_int(call, 3),
                         tn_get_autocast_dtype(tn_call_device(call).type)};
    tn_set_result(call, 0, tn_from_data(dtypes, TN_DIMS(COUNT_OF(dtypes)), TN_INT32, tn_cpu()));
}

#define REPORTER(name, policy)                                                                                         \
    {                                                                                                                  \
        .size = sizeof(tn_op),                                                                                         \
        .schema = "amp::" name "(Tensor self, Tensor?[] items, Tensor(a!) written, ScalarType? dtype=None) -> Tensor", \
        .compose = report, .autocast.cpu = (policy), .autocast.gpu = (policy)                                          \
    }

/* The arguments are float16, float32 and float16, and the mode is bfloat16. */
static const struct {
    tn_op op;
    tn_dtype self, item, dtype, mode;
} policies[] = {
    {REPORTER("keep", TN_AUTOCAST_KEEP), TN_FLOAT16, TN_FLOAT32, TN_DTYPE_AUTO, TN_FLOAT32},
    {REPORTER("inside", TN_AUTOCAST_INSIDE), TN_FLOAT16, TN_FLOAT32, TN_DTYPE_AUTO, TN_BFLOAT16},
    {REPORTER("lower", TN_AUTOCAST_LOWER), TN_BFLOAT16, TN_BFLOAT16, TN_DTYPE_AUTO, TN_FLOAT32},
    {REPORTER("float32", TN_AUTOCAST_FLOAT32), TN_FLOAT32, TN_FLOAT32, TN_DTYPE_AUTO, TN_FLOAT32},
    {REPORTER("widest", TN_AUTOCAST_WIDEST), TN_FLOAT32, TN_FLOAT32, TN_DTYPE_AUTO, TN_FLOAT32},
    {REPORTER("result", TN_AUTOCAST_FLOAT32_RESULT), TN_FLOAT16, TN_FLOAT32, TN_FLOAT32, TN_FLOAT32},
};

TEST_LOOP(a_custom_op_follows_its_policy, COUNT_OF(policies)) {
    EXPECT_OK(tn_register_op(&policies[_i].op));
    tn_list *items = TN_LIST(NULL, ones(TN_FLOAT32));
    autocast_to(TN_BFLOAT16);
    tn_tensor *seen = tn_call_tensor(&policies[_i].op, TN_ARGS(tn_value_tensor(ones(TN_FLOAT16)), tn_value_list(items),
                                                               tn_value_tensor(ones(TN_FLOAT16))));
    EXPECT_EQUAL(seen, VECTOR_OF(TN_INT32, policies[_i].self, policies[_i].item, TN_FLOAT16, policies[_i].dtype,
                                 policies[_i].mode));
    EXPECT_DTYPE(tn_list_get(items, 1), TN_FLOAT32);
}

TEST(an_unknown_policy_is_refused) {
    static const tn_op op = REPORTER("unknown", (tn_autocast_policy)77);
    EXPECT_ERROR(tn_register_op(&op), TN_ERROR_ARGUMENT, "not a tn_autocast_policy");
}

/* ---- Functions ---- */

static tn_list *product_forward(tn_function_context *context, tn_list *inputs, void *data) {
    (void)data;
    tn_save_for_backward(context, inputs);
    return TN_LIST(tn_mm(tn_list_get(inputs, 0), tn_list_get(inputs, 1)));
}

static tn_list *product_backward(tn_function_context *context, tn_list *grads, void *data) {
    (void)data;
    tn_list *saved = tn_saved_tensors(context);
    tn_tensor *grad = tn_list_get(grads, 0);
    return TN_LIST(tn_mm(grad, tn_t(tn_list_get(saved, 1))), tn_mm(tn_t(tn_list_get(saved, 0)), grad));
}

static const tn_function product = {sizeof product, "product", product_forward, product_backward};

TEST_LOOP(a_custom_function_follows_its_policy, 4) {
    const tn_autocast_policy chosen[] = {TN_AUTOCAST_INSIDE, TN_AUTOCAST_LOWER, TN_AUTOCAST_FLOAT32,
                                         TN_AUTOCAST_WIDEST};
    tn_tensor *a = test_leaf(TENSOR(TN_FLOAT16, TN_DIMS(1, 2), 1, 3)), *b = test_leaf(MATRIX(2, 1, 2, 5));
    int releases = 0;
    tn_scope step = tn_scope_begin(), forward = tn_scope_begin();
    autocast_to(TN_BFLOAT16);
    tn_list *outputs = tn_function_apply_autocast(&product, chosen[_i], TN_LIST(a, b), &releases, test_count_call);
    EXPECT(tn_is_autocast_enabled(test_device().type));
    tn_tensor *y = tn_scope_end_with(forward, tn_list_get(outputs, 0));
    EXPECT_EQUAL(y, TENSOR(_i < 2 ? TN_BFLOAT16 : TN_FLOAT32, TN_DIMS(1, 1), 17));
    tn_backward(y);
    tn_scope_end(step);
    EXPECT_EQUAL(tn_grad(a), TENSOR(TN_FLOAT16, TN_DIMS(1, 2), 2, 5));
    EXPECT_EQUAL(tn_grad(b), MATRIX(2, 1, 1, 3));
    EXPECT(releases == 1);
}

TEST(a_policy_does_nothing_while_the_mode_is_off) {
    tn_list *inputs = TN_LIST(ones(TN_FLOAT32), ones(TN_FLOAT32));
    for (tn_autocast_policy policy = TN_AUTOCAST_KEEP; policy <= TN_AUTOCAST_WIDEST; policy++)
        EXPECT_DTYPE(tn_list_get(tn_function_apply_autocast(&product, policy, inputs, NULL, NULL), 0), TN_FLOAT32);
    EXPECT_OK(tn_function_apply_autocast(&product, TN_AUTOCAST_REFUSE, inputs, NULL, NULL));
}

TEST(a_function_that_fails_to_start_releases_its_data) {
    static const tn_function partial = {sizeof partial, "partial", product_forward, NULL};
    tn_list *inputs = TN_LIST(ones(TN_FLOAT32), ones(TN_FLOAT32));
    int releases = 0;
    autocast_to(TN_BFLOAT16);
    EXPECT_ERROR(tn_function_apply_autocast(&product, TN_AUTOCAST_REFUSE, inputs, &releases, test_count_call),
                 TN_ERROR_STATE, "unsafe under autocast");
    EXPECT_ERROR(tn_function_apply_autocast(&product, TN_AUTOCAST_FLOAT32_RESULT, inputs, &releases, test_count_call),
                 TN_ERROR_ARGUMENT, "not a policy for a function");
    EXPECT_ERROR(tn_function_apply_autocast(&partial, TN_AUTOCAST_INSIDE, inputs, &releases, test_count_call),
                 TN_ERROR_ARGUMENT, "needs `forward`, `backward`");
    EXPECT_ERROR(tn_function_apply_autocast(NULL, TN_AUTOCAST_INSIDE, inputs, &releases, test_count_call),
                 TN_ERROR_ARGUMENT, "`function` is NULL");
    EXPECT_ERROR(tn_function_apply_autocast(&product, TN_AUTOCAST_LOWER, NULL, &releases, test_count_call),
                 TN_ERROR_HANDLE, "function_apply_autocast");
    EXPECT(releases == 5);
}
