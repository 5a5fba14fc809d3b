/* Lists and dicts of members, walks over a tree, and deep copies. */
#include "nn/fixtures.h"

#include <stdlib.h>
#include <string.h>

/* ---- Containers ---- */

TEST(a_sequence_renumbers_after_an_insertion_and_a_removal) {
    tn_module *model = TN_SEQUENTIAL(scaler(1, 1), scaler(1, 2));
    tn_module_insert(model, -1, scaler(10, 0));
    tn_module_insert(model, 3, scaler(2, 0));
    EXPECT_EQUAL(tn_forward(model, SCALAR(0)), SCALAR(24));
    tn_module_remove(model, "0");
    EXPECT_EQUAL(tn_forward(model, SCALAR(1)), SCALAR(24));
    tn_module_append(model, scaler(3, 0));
    EXPECT_LIST_NAMES(tn_module_parameters(model), "0.scale 1.scale 2.scale 3.scale");
    EXPECT_EQUAL(tn_stack(tn_module_parameters(model), 0), VECTOR(10, 1, 2, 3));
    EXPECT_ERROR(tn_module_insert(model, 5, scaler(1, 0)), TN_ERROR_INDEX, "index 5");
}

TEST(a_dict_keeps_its_names_and_replaces_in_place) {
    tn_module *dict = tn_nn_module_dict();
    tn_module_add_module(dict, "b", scaler(1, 0));
    tn_module_add_module(dict, "a", scaler(2, 0));
    tn_module_add_module(dict, "c", scaler(3, 0));
    tn_module_add_module(dict, "b", scaler(4, 0));
    tn_module_remove(dict, "a");
    EXPECT(tn_module_contains(dict, "c.shift") && !tn_module_contains(dict, "a.shift"));
    tn_module_add_module(dict, "a", scaler(5, 0));
    EXPECT_LIST_NAMES(tn_module_parameters(dict), "b.scale c.scale a.scale");
    EXPECT_EQUAL(tn_stack(tn_module_parameters(dict), 0), VECTOR(4, 3, 5));
    EXPECT_ERROR(tn_module_insert(dict, 0, scaler(1, 0)), TN_ERROR_ARGUMENT, "not named by position");
    EXPECT_ERROR(tn_module_remove(dict, "d"), TN_ERROR_NOT_FOUND, "no member named \"d\"");
    EXPECT_ERROR(tn_forward(dict, SCALAR(1)), TN_ERROR_UNSUPPORTED, "ModuleDict only holds members");
}

TEST(a_list_of_parameters_renumbers) {
    tn_module *list = tn_nn_parameter_list();
    for (int i = 0; i < 3; i++)
        tn_module_append_parameter(list, SCALAR(i));
    tn_module_remove(list, "1");
    EXPECT_LIST_NAMES(tn_module_parameters(list), "0 1");
    EXPECT_EQUAL(tn_stack(tn_module_parameters(list), 0), VECTOR(0, 2));
}

TEST(a_reserved_name_holds_its_place_and_nothing_else) {
    tn_module *module = tn_nn_parameter_dict();
    tn_module_register_parameter(module, "bias", NULL);
    tn_module_register_parameter(module, "weight", SCALAR(1));
    EXPECT(!tn_module_contains(module, "bias") && !tn_module_get_parameter(module, "bias") && !tn_error());
    EXPECT_LIST_NAMES(tn_module_state_dict(module), "weight");
    tn_module_register_parameter(module, "bias", SCALAR(2));
    EXPECT_LIST_NAMES(tn_module_state_dict(module), "bias weight");
}

TEST(frozen_parameters_are_counted_apart_and_get_no_gradient) {
    tn_module *body = scaler(2, 0), *model = TN_SEQUENTIAL(body, scaler(3, 0));
    tn_module_register_parameter(model, "table", VECTOR(1, 2, 3));
    tn_module_requires_grad_(body, false);
    EXPECT(tn_module_parameter_count(model, false) == 5 && tn_module_parameter_count(model, true) == 4);
    EXPECT_LIST_NAMES(tn_module_own_parameters(model), "table");
    EXPECT_LIST_NAMES(tn_module_own_buffers(body), "shift");
    tn_backward(tn_forward(model, SCALAR(1)));
    EXPECT(!tn_grad(tn_module_get_parameter(body, "scale")));
    EXPECT_EQUAL(tn_grad(tn_module_get_parameter(model, "1.scale")), SCALAR(2));
}

/* ---- Walks ---- */

static void note_path(tn_module *module, const char *path, void *paths) {
    (void)module;
    tn_list_append_named(paths, path[0] ? path : "root", NULL);
}

TEST(walks_meet_each_module_once_in_their_order) {
    tn_module *shared = tn_nn_relu(), *model = TN_SEQUENTIAL(TN_SEQUENTIAL(shared, tn_nn_tanh()), shared, scaler(1, 0));
    tn_list *parents_first = tn_list_new(), *children_first = tn_list_new();
    tn_module_visit(model, note_path, parents_first);
    tn_module_apply(model, note_path, children_first);
    EXPECT_LIST_NAMES(parents_first, "root 0 0.0 0.1 2");
    EXPECT_LIST_NAMES(children_first, "0.0 0.1 0 2 root");
}

static void drop_children(tn_module *module, const char *path, void *paths) {
    while (tn_module_child_count(module) > 0 && !tn_error())
        tn_module_remove(module, "0");
    note_path(module, path, paths);
}

TEST(a_visitor_may_take_the_tree_apart) {
    tn_scope scope = tn_scope_begin();
    tn_module *model = tn_scope_end_with(scope, TN_SEQUENTIAL(TN_SEQUENTIAL(tn_nn_relu()), tn_nn_tanh()));
    tn_list *paths = tn_list_new();
    tn_module_visit(model, drop_children, paths);
    EXPECT_LIST_NAMES(paths, "root 0 0.0 1");
}

static void count_and_fail(tn_module *module, const char *path, void *count) {
    (void)module;
    test_count_call(count);
    tn_error_set(TN_ERROR_USER, "stopped at %s", path);
}

TEST(an_error_ends_a_walk) {
    int count = 0;
    EXPECT_ERROR(tn_module_apply(TN_SEQUENTIAL(tn_nn_relu()), count_and_fail, &count), TN_ERROR_USER, "stopped at 0");
    EXPECT(count == 1);
}

/* ---- Clones ---- */

TEST(a_clone_has_the_same_ties_and_modes_in_tensors_of_its_own) {
    tn_module *shared = scaler(2, 1), *tied = scaler(0, 0), *frozen = scaler(5, 0);
    tn_module_register_parameter(tied, "scale", tn_module_get_parameter(shared, "scale"));
    tn_module_requires_grad_(frozen, false);
    tn_module_eval(frozen);
    tn_module *model = TN_SEQUENTIAL(shared, shared, tied, frozen);
    tn_backward(tn_forward(model, SCALAR(1)));
    tn_module *clone = tn_module_clone(model);
    tn_init_zeros_(tn_module_get_parameter(shared, "scale"));
    EXPECT_EQUAL(tn_forward(clone, SCALAR(1)), SCALAR(70));
    EXPECT_LIST_NAMES(tn_module_parameters(clone), "0.scale 3.scale");
    EXPECT(tn_module_id(tn_module_child(clone, 0)) == tn_module_id(tn_module_child(clone, 1)));
    EXPECT(tn_module_parameter_count(clone, true) == 1 && !tn_grad(tn_module_get_parameter(clone, "0.scale")));
    EXPECT(tn_module_is_training(clone) && !tn_module_is_training(tn_module_child(clone, 3)));
}

static tn_tensor *times_data(tn_module *self, tn_tensor *input, void *factor) {
    (void)self;
    return tn_mul(input, tn_int(*(int *)factor));
}

TEST(settings_are_copied_into_a_module_and_into_its_clone) {
    int factor = 3;
    tn_module *module = tn_module_new("Times", times_data, NULL, NULL);
    tn_module_set_settings(module, &factor, sizeof factor);
    tn_module *clone = tn_module_clone(module);
    *(int *)tn_module_data(module) = 4;
    EXPECT_EQUAL(tn_forward(TN_SEQUENTIAL(module, clone), SCALAR(1)), SCALAR(12));
    EXPECT_ERROR(tn_module_set_settings(module, &factor, sizeof factor), TN_ERROR_STATE, "Times has data already");
}

static void *copy_int(void *data) {
    int *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, data, sizeof *copy) : NULL;
}

TEST(other_data_is_cloned_only_by_its_copier) {
    tn_module *module = tn_module_new("Times", times_data, copy_int(&(int){3}), free);
    EXPECT_FAILURE(tn_module_clone(module), NULL, TN_ERROR_UNSUPPORTED, "Times has data that cannot be copied");
    tn_module_set_data_copier(module, copy_int);
    tn_module *clone = tn_module_clone(module);
    tn_free(module);
    EXPECT_EQUAL(tn_forward(clone, SCALAR(2)), SCALAR(6));
}
