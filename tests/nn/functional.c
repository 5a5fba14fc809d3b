/* Calling a module with given tensors, and stacking the states of modules. */
#include "nn/fixtures.h"

static tn_list *with(const char *name, tn_tensor *tensor) {
    tn_list *state = tn_list_new();
    tn_list_append_named(state, name, tensor);
    return state;
}

static tn_tensor *call(tn_module *module, tn_list *state, tn_tensor *input) {
    return tn_list_get(tn_functional_call(module, state, TN_LIST(input)), 0);
}

TEST(given_tensors_stand_in_and_get_the_gradients) {
    tn_module *model = TN_SEQUENTIAL(scaler(2, 1), scaler(3, 0));
    tn_tensor *scale = test_leaf(SCALAR(10));
    tn_list *state = with("0.scale", scale);
    tn_list_append(state, VECTOR(7, 7));
    tn_list_append_named(state, "1.shift", SCALAR(100));
    tn_list_append_named(state, "0.shift", NULL);
    tn_tensor *output = call(model, state, SCALAR(5));
    EXPECT_EQUAL(output, SCALAR(253));
    tn_backward(output);
    EXPECT_EQUAL(tn_grad(scale), SCALAR(15));
    EXPECT(!tn_grad(tn_module_get_parameter(model, "0.scale")));
    EXPECT_EQUAL(tn_grad(tn_module_get_parameter(model, "1.scale")), SCALAR(51));
    EXPECT_EQUAL(tn_forward(model, SCALAR(5)), SCALAR(33));
}

TEST(one_name_stands_in_for_a_tied_tensor) {
    tn_module *model = TN_SEQUENTIAL(scaler(2, 0), scaler(3, 0));
    tn_module_register_parameter(tn_module_child(model, 1), "scale", tn_module_get_parameter(model, "0.scale"));
    tn_list *state = with("1.scale", SCALAR(10));
    EXPECT_EQUAL(call(model, state, SCALAR(1)), SCALAR(100));
    tn_list_append_named(state, "0.scale", tn_list_get(state, 0));
    EXPECT_EQUAL(call(model, state, SCALAR(1)), SCALAR(100));
    tn_list_set(state, 1, SCALAR(4));
    EXPECT_ERROR(call(model, state, SCALAR(1)), TN_ERROR_ARGUMENT, "\"0.scale\" is repeated or tied");
}

TEST(a_reserved_name_can_be_filled) {
    tn_module *layer = tn_nn_linear(1, 1, false);
    tn_list *state = with("weight", MATRIX(1, 1, 2));
    tn_list_append_named(state, "bias", VECTOR(1));
    tn_module_to_device(layer, test_device());
    EXPECT_EQUAL(call(layer, state, VECTOR(3)), VECTOR(7));
    EXPECT(!tn_module_contains(layer, "bias"));
}

TEST(running_statistics_go_to_the_given_buffers) {
    tn_module *norm = tn_nn_batch_norm1d(1);
    tn_module_to_device(norm, test_device());
    tn_list *state = tn_list_clone(tn_module_buffers(norm));
    call(norm, state, MATRIX(2, 1, 10, 30));
    EXPECT_CLOSE(tn_list_find(state, "running_mean"), VECTOR(2));
    EXPECT_EQUAL(tn_module_get_buffer(norm, "running_mean"), VECTOR(0));
}

static tn_tensor *rebind_shift(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_module_register_buffer(self, "shift", input);
    return input;
}

TEST(a_failed_call_leaves_the_module_as_it_was) {
    tn_module *module = scaler(2, 1);
    EXPECT_ERROR(call(module, with("scale", VECTOR(1, 2)), VECTOR(1, 2, 3)), TN_ERROR_SHAPE, "broadcast");
    EXPECT_ERROR(call(module, with("a.scale", SCALAR(1)), SCALAR(1)), TN_ERROR_NOT_FOUND, "named \"a.scale\"");
    EXPECT_ERROR(tn_functional_call(module, NULL, TN_LIST(SCALAR(1))), TN_ERROR_HANDLE, "functional_call");
    EXPECT_EQUAL(tn_forward(module, SCALAR(5)), SCALAR(11));

    tn_module *rebinding = tn_module_new("Rebind", rebind_shift, NULL, NULL);
    tn_module_register_buffer(rebinding, "shift", SCALAR(1));
    EXPECT_ERROR(call(rebinding, with("shift", SCALAR(2)), SCALAR(3)), TN_ERROR_STATE, "stands in for \"shift\"");
    EXPECT_EQUAL(tn_module_get_buffer(rebinding, "shift"), SCALAR(1));
}

/* The child is reached through a handle of its own, and not through the tree. */
static tn_tensor *call_with_shift(tn_module *self, tn_tensor *input, void *child) {
    tn_tensor *listed = tn_list_find(tn_module_parameters(self), "child.scale");
    return tn_add(call(child, with("shift", SCALAR(100)), input), listed);
}

TEST(calls_nest_and_lists_show_the_stand_ins) {
    tn_module *child = scaler(2, 1), *parent = tn_module_new("Parent", call_with_shift, child, NULL);
    tn_module_add_module(parent, "child", child);
    tn_list *state = with("child.scale", SCALAR(10));
    tn_list_append_named(state, "child.shift", SCALAR(-1));
    EXPECT_EQUAL(call(parent, state, SCALAR(5)), SCALAR(160));
}

static tn_list *run_child(tn_list *inputs, void *child) {
    return tn_module_forward(child, inputs);
}

static tn_list *checkpoint_child(tn_module *self, tn_list *inputs, void *child) {
    (void)self;
    return tn_checkpoint(run_child, inputs, child, NULL);
}

TEST(a_checkpoint_runs_again_with_the_stand_ins) {
    tn_module *child = scaler(2, 1), *parent = tn_module_new_with_lists("Parent", checkpoint_child, child, NULL);
    tn_module_add_module(parent, "child", child);
    tn_tensor *input = test_leaf(SCALAR(5));
    tn_backward(call(parent, with("child.scale", test_leaf(SCALAR(10))), input));
    EXPECT_EQUAL(tn_grad(input), SCALAR(10));
}

static const char *call_with_own_scale(int thread, void *module) {
    bool right = true;
    for (int i = 0; i < 200 && right; i++) {
        tn_scope scope = tn_scope_begin();
        tn_list *state = thread ? with("scale", SCALAR(thread)) : tn_list_new();
        right = tn_item(call(module, state, SCALAR(1))) == (thread ? thread : -1);
        tn_scope_end(scope);
    }
    return right ? NULL : "a thread saw another's stand-in";
}

TEST(threads_have_their_own_stand_ins) {
    EXPECT_NO_PROBLEM(test_on_threads(4, call_with_own_scale, scaler(-1, 0)));
}

TEST(states_stack_into_new_leaves) {
    tn_module *modules[] = {scaler(1, 10), scaler(2, 20), scaler(3, 30)};
    tn_list *parameters, *buffers;
    EXPECT_OK(tn_stack_module_state(modules, 3, &parameters, &buffers));
    EXPECT_LIST_NAMES(parameters, "scale");
    tn_tensor *scales = tn_list_get(parameters, 0), *shifts = tn_list_find(buffers, "shift");
    EXPECT(tn_is_leaf(scales) && tn_requires_grad(scales) && !tn_requires_grad(shifts));
    tn_list_extend(parameters, buffers);
    EXPECT_EQUAL(call(modules[0], parameters, SCALAR(2)), VECTOR(12, 24, 36));
}

TEST(unlike_modules_do_not_stack) {
    tn_module *pair[] = {scaler(1, 1), scaler(2, 2)};
    tn_list *parameters, *buffers;
    EXPECT_ERROR(tn_stack_module_state(pair, 0, &parameters, NULL), TN_ERROR_ARGUMENT, "at least one");
    tn_module_register_buffer(pair[1], "extra", SCALAR(1));
    EXPECT_ERROR(tn_stack_module_state(pair, 2, &parameters, &buffers), TN_ERROR_ARGUMENT, "that the first lacks");
    EXPECT(!parameters && !buffers);
    tn_module_remove(pair[1], "shift");
    EXPECT_ERROR(tn_stack_module_state(pair, 2, NULL, &buffers), TN_ERROR_NOT_FOUND, "module 1 lacks \"shift\"");
    tn_module_requires_grad_(pair[1], false);
    EXPECT_ERROR(tn_stack_module_state(pair, 2, &parameters, NULL), TN_ERROR_AUTOGRAD, "in some modules");
    tn_module_register_parameter(pair[1], "scale", VECTOR(1, 2));
    EXPECT_ERROR(tn_stack_module_state(pair, 2, &parameters, NULL), TN_ERROR_SHAPE, "[2] in module 1");
    tn_module_eval(pair[1]);
    EXPECT_ERROR(tn_stack_module_state(pair, 2, &parameters, NULL), TN_ERROR_ARGUMENT, "training mode");
    pair[1] = tn_nn_identity();
    EXPECT_ERROR(tn_stack_module_state(pair, 2, &parameters, NULL), TN_ERROR_ARGUMENT, "the type Identity");
}
