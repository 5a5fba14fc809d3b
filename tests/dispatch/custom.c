/* Ops and kernels of a program's own. Registration lasts as long as the process, so each test has its own names. */
#include "support/test.h"

#include <string.h>
#include <tensor/op.h>

static tn_tensor *apply(const tn_op *op, tn_tensor *x) {
    return tn_call_tensor(op, TN_ARGS(tn_value_tensor(x)));
}

/* ---- factor * x^3, in each form that an op can take ---- */

#define CUBE(name) .size = sizeof(tn_op), .schema = name "(Tensor self, float factor=2) -> Tensor"

static void cube_shape(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!tn_dtype_is_floating_point(self->dtype))
        tn_call_fail(call, TN_ERROR_DTYPE, "does not take %s", tn_dtype_name(self->dtype));
    tn_require_arg(call, 0, self->dtype, TN_CONTIGUOUS_FORMAT);
    tn_define_result(call, 0, self->dtype, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
}

/* Its data counts the calls that it serves. */
static tn_kernel_result cube_kernel(const tn_kernel_call *call) {
    if (call->dtype != TN_FLOAT32)
        return TN_KERNEL_DECLINED;
    const float *x = call->args[0].array->data;
    float *y = call->results[0].data;
    for (int64_t i = 0; i < call->results[0].numel; i++)
        y[i] = (float)call->args[1].real * x[i] * x[i] * x[i];
    test_count_call((void *)call->data);
    return TN_KERNEL_DONE;
}

static void cube_compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_mul(tn_pow(tn_arg_tensor(call, 0), tn_int(3)), tn_float(tn_arg_float(call, 1))));
}

static void cube_derivative(tn_backward_step *step) {
    tn_tensor *x = tn_saved_arg(step, 0), *slope = tn_mul(tn_mul(x, x), tn_float(3 * tn_saved_float(step, 1)));
    tn_set_arg_grad(step, 0, tn_mul(tn_result_grad(step, 0), slope));
}

static void expect_cube_derivatives(const tn_op *op, const char *recorded_as) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *y = apply(op, x);
    EXPECT_EQUAL(y, VECTOR(2, 16));
    ck_assert_str_eq(tn_grad_fn_name(y), recorded_as);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    tn_tensor *slope = tn_list_get(tn_autograd_grad(TN_LIST(tn_sum(y)), TN_LIST(x), NULL, &options), 0);
    EXPECT_EQUAL(slope, VECTOR(6, 24));
    tn_backward(tn_sum(slope));
    EXPECT_EQUAL(tn_grad(x), VECTOR(12, 24));
}

TEST(a_composed_op_has_gradients_and_shapes_for_nothing) {
    static const tn_op op = {CUBE("my::composed"), .aliases = "my::other my::third", .compose = cube_compose};
    EXPECT(tn_register_op(&op) == TN_OK && tn_op_find("my::third") == &op && tn_op_at(tn_op_count() - 1) == &op);
    expect_cube_derivatives(&op, "mul");
    EXPECT_DIMS(tn_shape(apply(&op, tn_empty(TN_DIMS(4, 5), TN_FLOAT32, tn_meta()))), TN_DIMS(4, 5));
    EXPECT_ERROR(tn_register_kernel("my::composed", TN_DEVICE_CPU, cube_kernel, NULL), TN_ERROR_ARGUMENT, "composed");
}

TEST(a_composed_op_with_a_derivative_is_one_step) {
    static const tn_op op = {CUBE("one_step"), .compose = cube_compose, .derivative = cube_derivative,
                             .saves = {TN_SAVE_ARG(0)}};
    tn_register_op(&op);
    expect_cube_derivatives(&op, "one_step");
}

TEST(a_primitive_runs_its_kernel_on_what_its_shape_rule_asked_for) {
    static const tn_op op = {CUBE("primitive"), .shape = cube_shape, .derivative = cube_derivative,
                             .saves = {TN_SAVE_ARG(0)}};
    static int served;
    tn_register_op(&op);
    EXPECT_ERROR(apply(&op, VECTOR(1)), TN_ERROR_UNSUPPORTED, "primitive: no kernel on cpu");
    tn_register_kernel("primitive", TN_DEVICE_CPU, cube_kernel, &served);
    expect_cube_derivatives(&op, "primitive");

    tn_tensor *x = tn_t(MATRIX(2, 2, 1, 2, 3, 4));
    tn_call_by_name("primitive_", TN_ARGS(tn_value_tensor(x), tn_value_int(1)), NULL, 0);
    EXPECT_EQUAL(x, MATRIX(2, 2, 1, 27, 8, 64));
    EXPECT_OK(apply(&op, MATRIX(0, 2, 1)));
    EXPECT_OK(apply(&op, tn_to_device(x, tn_meta())));
    EXPECT_ERROR(apply(&op, VECTOR_OF(TN_INT8, 1)), TN_ERROR_DTYPE, "primitive: does not take int8");
    EXPECT_ERROR(apply(&op, VECTOR_OF(TN_FLOAT64, 1)), TN_ERROR_UNSUPPORTED, "float64");
    EXPECT(served == 2);
}

TEST(the_composed_twin_serves_gradients_and_what_kernels_decline) {
    static const tn_op op = {CUBE("fused"), .shape = cube_shape, .compose = cube_compose};
    static int served;
    tn_register_op(&op);
    tn_register_kernel("fused", TN_DEVICE_CPU, cube_kernel, &served);
    EXPECT_EQUAL(apply(&op, VECTOR(2)), VECTOR(16));
    EXPECT_EQUAL(apply(&op, VECTOR_OF(TN_FLOAT64, 2)), VECTOR_OF(TN_FLOAT64, 16));
    expect_cube_derivatives(&op, "mul");
    EXPECT(served == 1);
}

/* ---- Kernels ---- */

static tn_kernel_result take_only_sevens(const tn_kernel_call *call) {
    if (call->dtype != TN_FLOAT32 || call->results[0].numel != 1 || tn_array_float(call->args[0].array) != 7)
        return TN_KERNEL_DECLINED;
    *(float *)call->results[0].data = 100;
    return TN_KERNEL_DONE;
}

TEST(a_later_kernel_goes_first_and_may_decline) {
    tn_register_kernel("erf", TN_DEVICE_CPU, take_only_sevens, NULL);
    EXPECT_EQUAL(tn_erf(SCALAR(7)), SCALAR(100));
    EXPECT_EQUAL(tn_erf(SCALAR(8)), SCALAR(1));
    EXPECT_ERROR(tn_register_kernel("nothing", TN_DEVICE_CPU, take_only_sevens, NULL), TN_ERROR_NOT_FOUND, "nothing");
    EXPECT_ERROR(tn_register_kernel("erf", TN_DEVICE_META, take_only_sevens, NULL), TN_ERROR_DEVICE, "no kernels");
}

/* `factor` is the number of bytes of scratch to use. */
static tn_kernel_result use_scratch_and_fail(const tn_kernel_call *call) {
    size_t bytes = (size_t)call->args[1].real;
    void *scratch = tn_kernel_scratch(call, bytes);
    if (!scratch || bytes == 0)
        return TN_KERNEL_FAILED;
    memset(scratch, 1, bytes);
    return tn_kernel_fail(call, TN_ERROR_INDEX, "aligned to 512: %d", (uintptr_t)scratch % 512 == 0);
}

/* The fixture checks that the scratch was given back. */
TEST(a_kernel_can_fail) {
    static const tn_op op = {CUBE("failing"), .shape = cube_shape, .compose = cube_compose};
    tn_register_op(&op);
    tn_register_kernel("failing", TN_DEVICE_CPU, use_scratch_and_fail, NULL);
    tn_value x = tn_value_tensor(VECTOR(1));
    EXPECT_ERROR(tn_call_tensor(&op, TN_ARGS(x, tn_value_int(5000))), TN_ERROR_INDEX, "failing: aligned to 512: 1");
    EXPECT_ERROR(tn_call_tensor(&op, TN_ARGS(x, tn_value_float(1e18))), TN_ERROR_MEMORY, "out of memory");
    EXPECT_ERROR(tn_call_tensor(&op, TN_ARGS(x, tn_value_int(0))), TN_ERROR_STATE, "failed without saying why");
}

TEST(the_loop_planner_orders_and_merges_dimensions) {
    float data[24];
    const int64_t shape[] = {2, 1, 3, 4}, strides[] = {1, 99, 8, 2}, row_shape[] = {3, 4}, row_strides[] = {4, 1};
    tn_array result = {data, shape, strides, 24, 4, TN_FLOAT32, tn_cpu()};
    tn_array operand = {data, row_shape, row_strides, 12, 2, TN_INT16, tn_cpu()};
    tn_loop loop;
    tn_loop_plan(&loop, (const tn_array *[]){&result, &operand}, 2);
    EXPECT(loop.numel == 24 && loop.ndim == 2 && loop.shape[0] == 2 && loop.shape[1] == 12);
    EXPECT(loop.strides[0][0] == 4 && loop.strides[0][1] == 0 && loop.strides[1][0] == 8 && loop.strides[1][1] == 2);
}

static void mark_range(int64_t begin, int64_t end, void *marks) {
    for (int64_t i = begin; i < end; i++)
        ((int *)marks)[i] += end - begin >= 30 ? 1 : 100;
}

TEST(parallel_for_covers_each_item_once_in_ranges_of_the_grain) {
    int marks[100] = {0};
    tn_set_num_threads(8);
    tn_parallel_for(COUNT_OF(marks), 30, mark_range, marks);
    for (int i = 0; i < COUNT_OF(marks); i++)
        EXPECT(marks[i] == 1);
}

/* ---- Mistakes in an op's definition ---- */

static void do_nothing(tn_op_call *call) {
    (void)call;
}

static void read_as_the_wrong_type(tn_op_call *call) {
    tn_arg_dims(call, 1);
}

static void set_no_gradient(tn_backward_step *step) {
    (void)step;
}

static void set_a_misshapen_gradient(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, VECTOR(1, 2, 3));
}

static const struct {
    tn_op op;
    tn_status code;
    const char *message;
} mistakes[] = {
    {{CUBE("a"), .shape = do_nothing}, TN_ERROR_STATE, "a: its shape rule did not define result 0"},
    {{CUBE("b"), .compose = do_nothing}, TN_ERROR_STATE, "b: result 0 was not set"},
    {{CUBE("c"), .compose = read_as_the_wrong_type}, TN_ERROR_ARGUMENT, "`factor`, was read as a type"},
    {{CUBE("d"), .compose = cube_compose, .derivative = set_no_gradient}, TN_ERROR_AUTOGRAD, "derivative for `self`"},
    {{CUBE("e"), .compose = cube_compose, .derivative = cube_derivative}, TN_ERROR_AUTOGRAD, "`saves` does not name"},
    {{CUBE("f"), .compose = cube_compose, .derivative = set_a_misshapen_gradient}, TN_ERROR_AUTOGRAD, "shape [3]"},
    {{CUBE("g")}, TN_ERROR_ARGUMENT, "neither `shape` nor `compose`"},
    {{CUBE("neg"), .compose = cube_compose}, TN_ERROR_ARGUMENT, "already named \"neg\""},
    {{sizeof(tn_op), "h(Tenser self) -> Tensor", .compose = do_nothing}, TN_ERROR_ARGUMENT, "a type at character 3"},
    {{sizeof(tn_op), "i(Tensor self, int[] a=[1,", .compose = do_nothing}, TN_ERROR_ARGUMENT, "an integer"},
    {{sizeof(tn_op), "j(str a='open) -> Tensor", .compose = do_nothing}, TN_ERROR_ARGUMENT, "closing quote"},
    {{sizeof(tn_op), "k(Tensor self)", .compose = do_nothing}, TN_ERROR_ARGUMENT, "expected ->"},
    {{.schema = "l(Tensor self) -> Tensor", .compose = do_nothing}, TN_ERROR_ARGUMENT, "size is 0"},
};

TEST_LOOP(a_mistake_in_an_op_is_an_error, COUNT_OF(mistakes)) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    tn_register_op(&mistakes[_i].op);
    EXPECT_ERROR(tn_backward(tn_sum(apply(&mistakes[_i].op, x))), mistakes[_i].code, mistakes[_i].message);
}

TEST(a_missing_derivative_is_an_error_and_not_a_zero) {
    static const tn_op op = {CUBE("underived"), .shape = cube_shape};
    static int served;
    tn_register_op(&op);
    tn_register_kernel("underived", TN_DEVICE_CPU, cube_kernel, &served);
    tn_tensor *y = apply(&op, test_leaf(SCALAR(1)));
    EXPECT_EQUAL(y, SCALAR(2));
    EXPECT_ERROR(tn_backward(y), TN_ERROR_AUTOGRAD, "underived has no derivative");
}
