/* A user's own parametrizations: registering, setting, caching and removing them. */
#include "nn/fixtures.h"

#define ORIGINAL "parametrizations.scale.original"

static tn_tensor *exp_forward(tn_module *self, tn_tensor *input, void *runs) {
    (void)self;
    if (runs)
        ++*(int *)runs;
    return tn_exp(input);
}

static tn_list *exp_inverse(tn_module *self, tn_list *value, void *data) {
    (void)self, (void)data;
    return TN_LIST(tn_log(tn_list_get(value, 0)));
}

static tn_module *positive(int *runs) {
    tn_module *map = tn_module_new("Positive", exp_forward, runs, NULL);
    tn_module_set_right_inverse(map, exp_inverse);
    return map;
}

/* A value as (value + 1) - 1. */
static tn_list *difference_inverse(tn_module *self, tn_list *value, void *data) {
    (void)self, (void)data;
    tn_tensor *tensor = tn_list_get(value, 0);
    return TN_LIST(tn_add(tensor, tn_int(1)), tn_ones_like(tensor));
}

static tn_module *difference(void) {
    tn_module *map = tn_module_new_with_lists("Difference", subtract_forward, NULL, NULL);
    tn_module_set_right_inverse(map, difference_inverse);
    return map;
}

static tn_tensor *scale_of(tn_module *module) {
    return tn_module_get_parameter(module, "scale");
}

TEST(the_tensor_becomes_the_original_and_keeps_its_value) {
    tn_module *module = scaler(2, 1);
    tn_tensor *tensor = scale_of(module);
    EXPECT(!tn_module_is_parametrized(module, NULL));
    EXPECT_OK(tn_module_register_parametrization(module, "scale", positive(NULL)));
    EXPECT(tn_module_is_parametrized(module, NULL) && tn_module_is_parametrized(module, "scale"));
    EXPECT(!tn_module_is_parametrized(module, "shift") && tn_module_contains(module, "scale"));
    EXPECT_LIST_NAMES(tn_module_state_dict(module), "shift " ORIGINAL);
    EXPECT(tn_tensor_id(tn_module_get_parameter(module, ORIGINAL)) == tn_tensor_id(tensor));
    EXPECT_CLOSE(tensor, SCALAR(log(2)));
    tn_tensor *output = tn_forward(module, SCALAR(5));
    EXPECT_CLOSE(output, SCALAR(11));
    tn_backward(output);
    EXPECT_CLOSE(tn_grad(tensor), SCALAR(10));
}

TEST(buffers_and_frozen_parameters_stay_what_they_are) {
    tn_module *module = scaler(2, 3);
    tn_module_requires_grad_(module, false);
    tn_module_eval(module);
    tn_module_register_buffer_with(module, "shift", SCALAR(3), false);
    tn_module_register_parametrization(module, "shift", positive(NULL));
    tn_module_register_parametrization(module, "scale", difference());
    EXPECT_LIST_NAMES(tn_module_buffers(module), "parametrizations.shift.original");
    EXPECT_LIST_NAMES(tn_module_state_dict(module), ORIGINAL "0 " ORIGINAL "1");
    EXPECT(tn_module_parameter_count(module, true) == 0);
    EXPECT(!tn_module_is_training(tn_module_get_submodule(module, "parametrizations.scale.0")));
    EXPECT_CLOSE(tn_forward(module, SCALAR(5)), SCALAR(13));
    EXPECT_ERROR(tn_module_get_parameter(module, "shift"), TN_ERROR_NOT_FOUND, "no parameter");
}

TEST(parametrizations_chain_and_invert_in_reverse) {
    tn_module *module = scaler(2, 0);
    tn_module_register_parametrization(module, "scale", difference());
    tn_module_register_parametrization(module, "scale", positive(NULL));
    EXPECT_CLOSE(scale_of(module), SCALAR(exp(2)));
    tn_module_set_parametrized(module, "scale", SCALAR(exp(4)));
    EXPECT_CLOSE(tn_module_get_parameter(module, ORIGINAL "0"), SCALAR(5));
    EXPECT_ERROR(tn_module_set_parametrized(module, "scale", VECTOR(1, 2)), TN_ERROR_SHAPE, "[2] in place of");
    tn_module_register_parametrization(module, "scale", scaler(1, 7));
    EXPECT_LIST_NAMES(tn_module_parameters(module), ORIGINAL "0 " ORIGINAL "1 parametrizations.scale.2.scale");
    EXPECT_ERROR(tn_module_set_parametrized(module, "scale", SCALAR(1)), TN_ERROR_UNSUPPORTED, "no right inverse");
    EXPECT_CLOSE(scale_of(module), SCALAR(exp(4) + 7));
}

TEST(removing_leaves_the_value_or_the_original) {
    tn_module *module = scaler(2, 0);
    tn_tensor *tensor = scale_of(module);
    tn_module_register_parametrization(module, "scale", positive(NULL));
    tn_module_remove_parametrizations(module, "scale", true);
    EXPECT(tn_tensor_id(scale_of(module)) == tn_tensor_id(tensor) && tn_module_child_count(module) == 0);
    EXPECT_CLOSE(tensor, SCALAR(2));

    tn_module_register_parametrization(module, "scale", difference());
    EXPECT_ERROR(tn_module_remove_parametrizations(module, "scale", false), TN_ERROR_ARGUMENT, "2 originals");
    tn_module_remove_parametrizations(module, "scale", true);
    EXPECT(tn_is_leaf(scale_of(module)) && tn_requires_grad(scale_of(module)));

    tn_module_register_parametrization(module, "scale", positive(NULL));
    tn_module_remove_parametrizations(module, "scale", false);
    EXPECT_CLOSE(scale_of(module), SCALAR(log(2)));
    EXPECT_ERROR(tn_module_remove_parametrizations(module, "scale", true), TN_ERROR_NOT_FOUND, "no parametrized");
}

static tn_tensor *twice_over(tn_module *self, tn_tensor *input, void *data) {
    (void)self, (void)data;
    return tn_stack(TN_LIST(input, input), 0);
}

TEST(a_refused_parametrization_changes_nothing) {
    tn_module *module = scaler(2, 1), *widening = tn_module_new("Widening", twice_over, NULL, NULL);
    tn_module_set_right_inverse(widening, exp_inverse);
    EXPECT_ERROR(tn_module_register_parametrization(module, "scale", widening), TN_ERROR_SHAPE,
                 "Widening gives float32 [2] in place of float32 []");
    EXPECT_ERROR(tn_module_register_parametrization(module, "weight", widening), TN_ERROR_NOT_FOUND, "\"weight\"");
    EXPECT_ERROR(tn_module_register_parametrization(module, "scale", module), TN_ERROR_ARGUMENT, "contain itself");
    EXPECT_ERROR(tn_module_register_parametrization(module, NULL, widening), TN_ERROR_ARGUMENT, "is NULL");
    tn_module_add_module(module, "parametrizations", tn_nn_module_dict());
    EXPECT_ERROR(tn_module_register_parametrization(module, "scale", positive(NULL)), TN_ERROR_ARGUMENT, "of its own");
    tn_module_remove(module, "parametrizations");
    EXPECT_LIST_NAMES(tn_module_state_dict(module), "scale shift");
    EXPECT_EQUAL(scale_of(module), SCALAR(2));

    EXPECT_OK(tn_module_register_parametrization_with(module, "scale", widening, true));
    EXPECT_CLOSE(scale_of(module), VECTOR(log(2), log(2)));
    EXPECT_ERROR(tn_module_register_parameter(module, "scale", SCALAR(1)), TN_ERROR_ARGUMENT, "is parametrized");
}

TEST(clones_loads_and_conversions_reach_the_originals) {
    tn_module *module = scaler(2, 1);
    tn_module_register_parametrization(module, "scale", positive(NULL));
    tn_module *clone = tn_module_clone(module);
    tn_module_set_parametrized(clone, "scale", SCALAR(3));
    EXPECT_CLOSE(scale_of(module), SCALAR(2));
    tn_module_load_state_dict(module, tn_module_state_dict(clone));
    tn_module_to_dtype(module, TN_FLOAT64);
    EXPECT_WITHIN(scale_of(module), TENSOR(TN_FLOAT64, TN_NO_DIMS, 3), 1e-6);
}

static tn_tensor *call_with(tn_module *module, const char *name, double value) {
    tn_list *state = tn_list_new();
    tn_list_append_named(state, name, SCALAR(value));
    return tn_list_get(tn_functional_call(module, state, TN_LIST(SCALAR(1))), 0);
}

TEST(a_cache_lasts_for_its_scope_and_gives_way_to_stand_ins) {
    int runs = 0;
    tn_module *module = scaler(2, 0), *model = TN_SEQUENTIAL(module, module, module);
    tn_module_register_parametrization(module, "scale", positive(&runs));
    runs = 0;
    tn_scope scope = tn_scope_begin();
    tn_module_cache_parametrizations(model);
    tn_backward(tn_forward(model, SCALAR(1)));
    EXPECT(runs == 1);
    EXPECT_CLOSE(tn_grad(tn_module_get_parameter(module, ORIGINAL)), SCALAR(24));
    EXPECT_CLOSE(call_with(module, ORIGINAL, 1), SCALAR(exp(1)));
    EXPECT_CLOSE(call_with(module, "scale", 7), SCALAR(7));
    EXPECT_ERROR(tn_module_set_parametrized(module, "scale", SCALAR(3)), TN_ERROR_STATE, "stands in");
    tn_scope_end(scope);
    runs = 0;
    tn_forward(model, SCALAR(1));
    EXPECT(runs == 3);
}
