/* The module interface: a user's own modules, trees of them, and running them. */
#include "nn/fixtures.h"

#include <string.h>

/* ---- Running ---- */

TEST(a_sequence_runs_in_order_and_leaves_one_handle) {
    tn_module *model = TN_SEQUENTIAL(scaler(2, 1), TN_SEQUENTIAL(scaler(3, 0), scaler(1, -5)));
    tn_tensor *input = VECTOR(1, 2);
    int64_t handles = tn_live_handles();
    tn_tensor *output = tn_forward(model, input);
    EXPECT(tn_live_handles() == handles + 1);
    EXPECT_EQUAL(output, VECTOR(4, 10));
    tn_backward(tn_sum(output));
    EXPECT_EQUAL(tn_grad(tn_module_get_parameter(model, "0.scale")), SCALAR(9));
    EXPECT_OK(tn_module_zero_grad(model));
    EXPECT(!tn_grad(tn_module_get_parameter(model, "0.scale")));
}

TEST(an_empty_sequence_gives_a_new_handle_to_its_input) {
    tn_tensor *input = VECTOR(1), *output = tn_forward(TN_SEQUENTIAL(tn_nn_sequential(), tn_nn_sequential()), input);
    EXPECT(output != input && tn_tensor_id(output) == tn_tensor_id(input));
}

static tn_list *split_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)self, (void)data;
    return tn_unbind(tn_list_get(inputs, 0), 0);
}

TEST(lists_and_tensors_pass_between_modules) {
    tn_module *split = tn_module_new_with_lists("Split", split_forward, NULL, NULL);
    tn_module *subtract = tn_module_new_with_lists("Subtract", subtract_forward, NULL, NULL);
    tn_tensor *input = VECTOR(5, 3);
    EXPECT_EQUAL(
        tn_forward(TN_SEQUENTIAL(TN_SEQUENTIAL(scaler(2, 0), split), TN_SEQUENTIAL(subtract, scaler(1, 1))), input),
        SCALAR(5));
    EXPECT_EQUAL(tn_list_get(tn_module_forward(split, TN_LIST(input)), 1), SCALAR(3));
    EXPECT_EQUAL(tn_list_get(tn_module_forward(scaler(2, 0), TN_LIST(input)), 0), VECTOR(10, 6));
    EXPECT_ERROR(tn_forward(split, input), TN_ERROR_ARGUMENT, "Split must give one tensor, not 2");
    EXPECT_ERROR(tn_forward(TN_SEQUENTIAL(split, tn_nn_relu()), input), TN_ERROR_ARGUMENT,
                 "ReLU takes one tensor, not 2");
}

static tn_list *blank_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)self, (void)inputs, (void)data;
    return TN_LIST(NULL);
}

TEST(a_list_that_holds_null_is_not_one_tensor) {
    tn_module *blank = tn_module_new_with_lists("Blank", blank_forward, NULL, NULL);
    EXPECT_ERROR(tn_forward(blank, VECTOR(1)), TN_ERROR_ARGUMENT, "Blank must give one tensor, not NULL");
    EXPECT_ERROR(tn_module_forward(scaler(1, 0), TN_LIST(NULL)), TN_ERROR_ARGUMENT, "Scale takes one tensor, not NULL");
}

static tn_tensor *careless_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self, (void)input, (void)data;
    tn_scope_begin();
    tn_no_grad();
    return NULL;
}

TEST(a_module_that_gives_nothing_is_named_and_cleaned_up_after) {
    tn_module *module = tn_module_new("Careless", careless_forward, NULL, NULL);
    EXPECT_ERROR(tn_forward(module, VECTOR(1)), TN_ERROR_HANDLE, "Careless");
    EXPECT(tn_is_grad_enabled());
    EXPECT_ERROR(tn_forward(module, NULL), TN_ERROR_HANDLE, "forward: expected a tensor");
    EXPECT_ERROR(tn_forward((tn_module *)VECTOR(1), VECTOR(1)), TN_ERROR_HANDLE, "expected a module");
}

/* ---- Lifetimes ---- */

TEST(data_goes_with_the_last_reference) {
    int destroyed = 0;
    tn_module *child = tn_module_new("Scale", scale_forward, &destroyed, test_count_call),
              *parent = TN_SEQUENTIAL(child, child);
    tn_free(child);
    EXPECT(destroyed == 0);
    tn_free(parent);
    EXPECT(destroyed == 1);
}

TEST(data_goes_at_once_if_the_module_cannot_be_made) {
    int destroyed = 0;
    EXPECT_ERROR(tn_module_new(NULL, scale_forward, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "`type`");
    EXPECT_ERROR(tn_module_new("Scale", NULL, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "`forward`");
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT_ERROR(tn_module_new_with_lists("Split", split_forward, &destroyed, test_count_call), TN_ERROR_USER,
                 "earlier");
    EXPECT(destroyed == 3);
}

/* ---- Trees ---- */

TEST(tensors_are_listed_by_path_parents_first_and_once) {
    tn_module *shared = tn_nn_linear(2, 2, true), *tied = tn_nn_linear(2, 2, true),
              *model = TN_SEQUENTIAL(shared, tied);
    tn_module_register_parameter(tied, "weight", tn_module_get_parameter(shared, "weight"));
    tn_module_add_module(model, "tail", TN_SEQUENTIAL(shared, scaler(1, 0)));
    tn_module_register_parameter(model, "gain", SCALAR(1));
    EXPECT_LIST_NAMES(tn_module_parameters(model), "gain 0.weight 0.bias 1.bias tail.1.scale");
    EXPECT_LIST_NAMES(tn_module_buffers(model), "tail.1.shift");
    EXPECT(tn_requires_grad(tn_module_get_parameter(model, "gain")));
    EXPECT(!tn_requires_grad(tn_module_get_buffer(model, "tail.1.shift")));
}

TEST(children_are_found_by_path_and_by_position) {
    tn_module *model = TN_SEQUENTIAL(tn_nn_relu(), TN_SEQUENTIAL(tn_nn_tanh(), tn_nn_silu()));
    ck_assert_str_eq(tn_module_type(tn_module_get_submodule(model, "1.0")), "Tanh");
    EXPECT(tn_module_child_count(model) == 2);
    ck_assert_str_eq(tn_module_type(tn_module_child(model, -1)), "Sequential");
    ck_assert_str_eq(tn_module_child_name(model, 0), "0");
    EXPECT_ERROR(tn_module_child(model, 2), TN_ERROR_INDEX, "index 2");
    EXPECT_ERROR(tn_module_get_submodule(model, "1."), TN_ERROR_NOT_FOUND, "\"1.\"");
    EXPECT_ERROR(tn_module_get_parameter(model, "5.weight"), TN_ERROR_NOT_FOUND, "no parameter named \"5.weight\"");
    EXPECT_ERROR(tn_module_get_buffer(model, NULL), TN_ERROR_ARGUMENT, "`path`");
}

TEST(the_mode_reaches_the_whole_tree) {
    tn_module *leaf = tn_nn_relu(), *model = TN_SEQUENTIAL(tn_nn_tanh(), TN_SEQUENTIAL(leaf, leaf));
    EXPECT(tn_module_is_training(leaf));
    tn_module_eval(model);
    EXPECT(!tn_module_is_training(model) && !tn_module_is_training(leaf));
    tn_module_train(model, true);
    EXPECT(tn_module_is_training(leaf));
}

TEST(bad_members_are_refused) {
    tn_module *module = scaler(1, 0);
    tn_tensor *computed = tn_exp(test_leaf(SCALAR(1)));
    EXPECT_ERROR(tn_module_register_buffer(module, "", NULL), TN_ERROR_ARGUMENT, "empty");
    EXPECT_ERROR(tn_module_register_buffer(module, "a.b", NULL), TN_ERROR_ARGUMENT, "a.b");
    EXPECT_ERROR(tn_module_register_buffer(module, "scale", NULL), TN_ERROR_ARGUMENT, "already has a parameter");
    EXPECT_ERROR(tn_module_register_parameter(module, "p", computed), TN_ERROR_AUTOGRAD, "not a leaf");
    EXPECT(tn_module_register_parameter(module, "p", VECTOR_OF(TN_INT64, 1)) != TN_OK && strstr(tn_error(), "int64"));
    tn_error_clear();
    EXPECT_LIST_NAMES(tn_module_parameters(module), "scale");
}

TEST(append_never_replaces_a_child) {
    tn_module *model = tn_nn_sequential();
    tn_module_add_module(model, "1", tn_nn_relu());
    EXPECT_ERROR(tn_module_append(model, tn_nn_tanh()), TN_ERROR_ARGUMENT, "already has a submodule named \"1\"");
}

TEST(no_module_contains_itself) {
    tn_module *inner = tn_nn_sequential(), *outer = TN_SEQUENTIAL(tn_nn_relu(), inner);
    EXPECT_ERROR(tn_module_append(inner, inner), TN_ERROR_ARGUMENT, "contain itself");
    EXPECT_ERROR(tn_module_append(inner, outer), TN_ERROR_ARGUMENT, "contain itself");
}

TEST(a_tree_that_doubles_at_each_level_is_walked_once_up_to_the_deepest) {
    tn_module *model = scaler(1, 0);
    for (int depth = 2; depth <= 256; depth++)
        model = TN_SEQUENTIAL(model, model);
    EXPECT(tn_list_size(tn_module_parameters(model)) == 1);
    EXPECT_ERROR(TN_SEQUENTIAL(model, model), TN_ERROR_ARGUMENT, "more than 256 deep");
}

TEST(a_tree_grown_too_deep_at_its_leaves_is_refused_and_freed) {
    tn_module *root = tn_nn_sequential(), *last = tn_ref(root);
    for (int depth = 0; depth < 200000; depth++) {
        tn_module *next = tn_nn_sequential();
        tn_module_append(last, next);
        tn_free(last);
        last = next;
    }
    EXPECT_NO_PROBLEM(tn_error());
    EXPECT_ERROR(tn_forward(root, VECTOR(1)), TN_ERROR_ARGUMENT, "more than 256 deep");
    EXPECT_ERROR(tn_module_parameters(root), TN_ERROR_ARGUMENT, "more than 256 deep");
}
