/* Forward and backward hooks on modules. */
#include "nn/fixtures.h"

static tn_list *times_ten(tn_module *module, tn_list *tensors, void *data) {
    (void)module, (void)data;
    tn_list_set(tensors, 0, tn_mul(tn_list_get(tensors, 0), tn_int(10)));
    return tensors;
}

static tn_list *add_lists(tn_module *module, tn_list *inputs, tn_list *outputs, void *data) {
    (void)module, (void)data;
    return TN_LIST(tn_add(tn_list_get(inputs, 0), tn_list_get(outputs, 0)));
}

static tn_list *note_lists(tn_module *module, tn_list *inputs, tn_list *outputs, void *seen) {
    (void)module;
    tn_list_extend(seen, inputs);
    tn_list_extend(seen, outputs);
    return NULL;
}

static tn_list *answer_with(tn_module *module, tn_list *tensors, void *answer) {
    (void)module, (void)tensors;
    return answer;
}

static tn_list *refuse(tn_module *module, tn_list *tensors, void *data) {
    (void)tensors, (void)data;
    tn_error_set(TN_ERROR_USER, "not in %s", tn_module_type(module));
    return NULL;
}

/* ---- Forward ---- */

TEST(forward_hooks_see_and_replace_in_the_order_of_registration) {
    tn_module *layer = scaler(2, 1);
    tn_list *seen = tn_list_new(), *inputs = TN_LIST(SCALAR(3));
    tn_module_register_forward_hook(layer, note_lists, seen, NULL);
    tn_module_register_forward_hook(layer, add_lists, NULL, NULL);
    tn_module_register_forward_hook(layer, note_lists, seen, NULL);
    tn_module_register_forward_pre_hook(layer, times_ten, NULL, NULL);
    EXPECT_EQUAL(tn_list_get(tn_module_forward(layer, inputs), 0), SCALAR(91));
    EXPECT_EQUAL(tn_stack(seen, 0), VECTOR(30, 61, 30, 91));
    EXPECT_EQUAL(tn_list_get(inputs, 0), SCALAR(3));
    EXPECT_EQUAL(tn_forward(TN_SEQUENTIAL(scaler(1, 1), layer, scaler(2, 0)), SCALAR(2)), SCALAR(182));
    EXPECT_EQUAL(tn_forward(tn_module_clone(layer), SCALAR(3)), SCALAR(7));
}

TEST(a_hook_outlasts_its_handle_and_goes_with_its_module_or_its_removal) {
    int destroyed = 0;
    tn_module *layer = scaler(1, 0);
    tn_free(tn_module_register_forward_pre_hook(layer, times_ten, &destroyed, test_count_call));
    tn_hook *second = tn_module_register_forward_pre_hook(layer, times_ten, &destroyed, test_count_call);
    EXPECT_EQUAL(tn_forward(layer, SCALAR(1)), SCALAR(100));
    tn_hook_remove(second);
    EXPECT(destroyed == 1);
    EXPECT_EQUAL(tn_forward(layer, SCALAR(1)), SCALAR(10));
    EXPECT_ERROR(tn_module_register_forward_hook(layer, NULL, &destroyed, test_count_call), TN_ERROR_ARGUMENT,
                 "`hook`");
    EXPECT(destroyed == 2);
    tn_free(layer);
    EXPECT(destroyed == 3);
}

static tn_list *hand_over(tn_module *module, tn_list *inputs, void *own_hook) {
    (void)inputs;
    tn_hook_remove(*(tn_hook **)own_hook);
    tn_module_register_forward_pre_hook(module, times_ten, NULL, NULL);
    return NULL;
}

TEST(a_hook_may_remove_itself_and_add_one_for_later_runs) {
    tn_module *layer = scaler(1, 0);
    tn_hook *hook;
    hook = tn_module_register_forward_pre_hook(layer, hand_over, &hook, NULL);
    EXPECT_EQUAL(tn_forward(layer, SCALAR(1)), SCALAR(1));
    for (int run = 0; run < 2; run++)
        EXPECT_EQUAL(tn_forward(layer, SCALAR(1)), SCALAR(10));
}

TEST(a_hooks_error_reaches_the_caller) {
    tn_module *layer = scaler(1, 0);
    tn_hook *hook = tn_module_register_forward_pre_hook(layer, refuse, NULL, NULL);
    EXPECT_FAILURE(tn_forward(layer, SCALAR(1)), NULL, TN_ERROR_USER, "not in Scale");
    tn_hook_remove(hook);
    tn_module_register_full_backward_pre_hook(layer, refuse, NULL, NULL);
    EXPECT_ERROR(tn_backward(tn_forward(layer, SCALAR(1))), TN_ERROR_USER, "not in Scale");
    tn_module_register_forward_pre_hook(layer, answer_with, SCALAR(1), NULL);
    EXPECT_FAILURE(tn_forward(layer, SCALAR(1)), NULL, TN_ERROR_HANDLE, "expected a list");
}

/* ---- Backward ---- */

TEST(backward_hooks_see_and_replace_the_gradients_on_each_side) {
    tn_module *layer = scaler(2, 0);
    tn_list *seen = tn_list_new();
    tn_module_register_full_backward_hook(layer, note_lists, seen, NULL);
    tn_module_register_full_backward_hook(layer, add_lists, NULL, NULL);
    tn_module_register_full_backward_pre_hook(layer, times_ten, NULL, NULL);
    tn_tensor *x = test_leaf(SCALAR(3));
    tn_backward(tn_add(tn_forward(layer, x), x));
    EXPECT_EQUAL(tn_stack(seen, 0), VECTOR(20, 10));
    EXPECT_EQUAL(tn_grad(x), SCALAR(31));
    EXPECT_EQUAL(tn_grad(tn_module_get_parameter(layer, "scale")), SCALAR(30));
}

TEST(an_input_that_needs_no_gradient_has_none_in_the_list) {
    tn_module *subtract = tn_module_new_with_lists("Subtract", subtract_forward, NULL, NULL), *first = scaler(2, 0);
    tn_list *seen = tn_list_new();
    tn_module_register_full_backward_hook(subtract, note_lists, seen, NULL);
    tn_module_register_full_backward_hook(first, note_lists, seen, NULL);
    tn_backward(tn_list_get(tn_module_forward(subtract, TN_LIST(SCALAR(1), tn_forward(first, SCALAR(1)))), 0));
    EXPECT(tn_list_size(seen) == 5 && !tn_list_get(seen, 0) && !tn_list_get(seen, 3));
    EXPECT_EQUAL(tn_stack(TN_LIST(tn_list_get(seen, 1), tn_list_get(seen, 2), tn_list_get(seen, 4)), 0),
                 VECTOR(-1, 1, -1));
}

TEST(each_run_and_each_pass_calls_a_hook_with_its_own_gradients) {
    tn_module *layer = scaler(2, 0);
    tn_list *seen = tn_list_new();
    tn_hook *hook = tn_module_register_full_backward_hook(layer, note_lists, seen, NULL);
    tn_list *output = TN_LIST(tn_forward(TN_SEQUENTIAL(layer, layer), test_leaf(SCALAR(1))));
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(output, NULL, &options);
    tn_backward_with(output, TN_LIST(SCALAR(3)), &options);
    tn_hook_remove(hook);
    EXPECT_OK(tn_backward_with(output, NULL, NULL));
    EXPECT_EQUAL(tn_stack(seen, 0), VECTOR(2, 1, 4, 2, 6, 3, 12, 6));
}

TEST(second_derivatives_pass_through_a_hooked_module) {
    tn_module *layer = tn_nn_sigmoid();
    tn_module_register_full_backward_pre_hook(layer, answer_with, NULL, NULL);
    tn_list *seen = tn_list_new(), *x = TN_LIST(test_leaf(SCALAR(log(3))));
    tn_module_register_full_backward_hook(layer, note_lists, seen, NULL);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    tn_list *slope = tn_autograd_grad(tn_module_forward(layer, x), x, NULL, &options);
    EXPECT_CLOSE(tn_list_get(tn_autograd_grad(slope, x, NULL, NULL), 0), SCALAR(0.75 * 0.25 * -0.5));
    EXPECT(tn_list_size(seen) == 2);
}

static tn_list *run_module(tn_list *inputs, void *module) {
    return tn_module_forward(module, inputs);
}

TEST(a_backward_hook_runs_once_inside_a_checkpoint) {
    tn_module *layer = scaler(2, 0);
    tn_list *seen = tn_list_new();
    tn_module_register_full_backward_hook(layer, note_lists, seen, NULL);
    tn_backward(tn_list_get(tn_checkpoint(run_module, TN_LIST(test_leaf(SCALAR(3))), layer, NULL), 0));
    EXPECT_EQUAL(tn_stack(seen, 0), VECTOR(2, 1));
    EXPECT_EQUAL(tn_grad(tn_module_get_parameter(layer, "scale")), SCALAR(3));
}

TEST(gradients_that_do_not_fit_are_refused) {
    tn_module *layer = scaler(2, 0);
    tn_list *answer = TN_LIST(VECTOR(1, 2));
    tn_module_register_full_backward_pre_hook(layer, answer_with, answer, NULL);
    EXPECT_ERROR(tn_backward(tn_forward(layer, SCALAR(1))), TN_ERROR_AUTOGRAD, "shape [], but returned one of [2]");
    tn_list_append(answer, NULL);
    EXPECT_ERROR(tn_backward(tn_forward(layer, SCALAR(1))), TN_ERROR_AUTOGRAD, "got 1 gradients, but returned 2");
}

static tn_tensor *double_in_place(tn_module *self, tn_tensor *input, void *data) {
    (void)self, (void)data;
    tn_mul_(input, tn_int(2));
    return input;
}

TEST(a_hooked_module_may_not_write_to_its_input_but_its_output_may_be_written) {
    tn_module *writer = tn_module_new("Double", double_in_place, NULL, NULL), *layer = scaler(3, 0);
    tn_list *seen = tn_list_new();
    tn_module_register_full_backward_hook(layer, note_lists, seen, NULL);
    tn_backward(tn_forward(TN_SEQUENTIAL(layer, writer), test_leaf(SCALAR(1))));
    EXPECT_EQUAL(tn_stack(seen, 0), VECTOR(6, 2));
    tn_module_register_full_backward_hook(writer, note_lists, seen, NULL);
    EXPECT_ERROR(tn_forward(TN_SEQUENTIAL(layer, writer), SCALAR(1)), TN_ERROR_AUTOGRAD, "write to its input");
}

static void count_failure(tn_module *module, void *count) {
    (void)module;
    *(int *)count += tn_error_code() == TN_ERROR_SHAPE;
}

TEST(a_failure_hook_runs_only_after_a_failure) {
    static int failures;
    tn_module *layer = tn_nn_linear(2, 1, true);
    tn_module_to_device(layer, test_device());
    tn_hook *hook = tn_module_register_forward_failure_hook(layer, count_failure, &failures, NULL);
    EXPECT(tn_forward(layer, VECTOR(1, 2)) && failures == 0);
    EXPECT_ERROR(tn_forward(layer, VECTOR(1)), TN_ERROR_SHAPE, "");
    EXPECT(failures == 1);
    EXPECT_OK(tn_hook_remove(hook));
    EXPECT_ERROR(tn_forward(layer, VECTOR(1)), TN_ERROR_SHAPE, "");
    EXPECT(failures == 1);
}
