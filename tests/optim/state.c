/* Saved state, and steps that leave it alone. */
#include "support/optimizers.h"

static tn_list *copies_of_parameters(tn_optimizer *optimizer) {
    tn_list *parameters = tn_optimizer_parameters(optimizer);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_list_set(parameters, i, test_leaf(tn_clone(tn_detach(tn_list_get(parameters, i)))));
    return parameters;
}

/* The state as a file gives it back: a copy, on the CPU. */
static tn_list *saved_state(tn_optimizer *optimizer) {
    tn_list *state = tn_list_clone(tn_optimizer_state_dict(optimizer));
    for (int64_t i = 0; i < tn_list_size(state); i++)
        tn_list_set(state, i, tn_to_device(tn_list_get(state, i), tn_cpu()));
    return state;
}

TEST_LOOP(a_resumed_run_has_the_bits_of_an_unbroken_one, OPTIMIZER_CASES) {
    tn_optimizer *unbroken = optimizer_for_case(_i, two_matrices());
    tn_optimizer_set_option(unbroken, 0, "initial_lr", 0.3);
    train_on_batches(unbroken, 0, 3);
    /* It gets its options from the state. */
    tn_optimizer *resumed = optimizer_cases[_i].make(copies_of_parameters(unbroken));
    EXPECT_OK(tn_optimizer_load_state_dict(resumed, saved_state(unbroken)));
    train_on_batches(unbroken, 3, 7);
    train_on_batches(resumed, 3, 7);
    expect_snapshot(resumed, optimizer_snapshot(unbroken));
    EXPECT(tn_optimizer_get_option(resumed, 0, "initial_lr") == 0.3);
}

TEST(the_state_has_pytorchs_names_and_is_shared) {
    tn_list *matrices = two_matrices();
    tn_optimizer *optimizer = tn_adam(TN_LIST(VECTOR(1)), NULL);
    tn_optimizer_set_lr(optimizer, tn_optimizer_add_group(optimizer, matrices), 0.5);
    tn_set_grad(tn_list_get(matrices, 1), MATRIX(3, 2, 10));
    tn_optimizer_step(optimizer);
    tn_list *state = tn_optimizer_state_dict(optimizer);
    EXPECT(tn_list_size(tn_list_select_prefix(state, "state.")) == 3);
    EXPECT(tn_item(tn_list_find(state, "param_groups.1.lr")) == 0.5);
    EXPECT(tn_item_int(tn_list_find(state, "param_groups.1.parameter_count")) == 2);
    EXPECT_CLOSE(tn_list_find(state, "state.2.exp_avg"), MATRIX(3, 2, 1));
    EXPECT_CLOSE(tn_list_find(state, "state.2.exp_avg_sq"), MATRIX(3, 2, 0.1));
    tn_optimizer_step(optimizer);
    EXPECT(tn_item_int(tn_list_find(state, "state.2.step")) == 2);
}

TEST(a_load_copies_and_rolls_back_to_any_earlier_step) {
    tn_optimizer *optimizer = tn_adamw(two_matrices(), NULL);
    tn_list *fresh = saved_state(optimizer);
    train_on_batches(optimizer, 0, 2);
    tn_list *early = saved_state(optimizer);
    tn_tensor *count = tn_list_find(tn_optimizer_state_dict(optimizer), "state.0.step");
    train_on_batches(optimizer, 2, 5);
    tn_optimizer_load_state_dict(optimizer, early);
    train_on_batches(optimizer, 2, 3);
    EXPECT(tn_item_int(count) == 3 && tn_item_int(tn_list_find(early, "state.0.step")) == 2);

    tn_list *before = optimizer_snapshot(optimizer);
    tn_optimizer_load_state_dict(optimizer, tn_optimizer_state_dict(optimizer));
    expect_snapshot(optimizer, before);
    tn_optimizer_load_state_dict(optimizer, fresh);
    EXPECT(tn_list_size(tn_optimizer_state_dict(optimizer)) == tn_list_size(fresh));
}

TEST(loaded_state_takes_the_dtype_and_layout_of_its_parameter) {
    tn_optimizer *saved = optimizer_for_case(1, TN_LIST(test_leaf(MATRIX(2, 3, 1, 2, 3, 4, 5, 6))));
    train_on_batches(saved, 0, 2);
    tn_tensor *values = tn_to_dtype(tn_detach(tn_list_get(tn_optimizer_parameters(saved), 0)), TN_FLOAT64);
    tn_tensor *transposed = test_leaf(tn_detach(tn_t(tn_contiguous(tn_t(values)))));
    tn_optimizer *loaded = tn_sgd(TN_LIST(transposed), NULL);
    tn_optimizer_load_state_dict(loaded, tn_optimizer_state_dict(saved));
    train_on_batches(saved, 2, 4);
    train_on_batches(loaded, 2, 4);
    EXPECT_CLOSE(tn_to_dtype(transposed, TN_FLOAT32), tn_list_get(tn_optimizer_parameters(saved), 0));
}

TEST(a_failed_load_names_the_fault_and_changes_nothing) {
    const struct {
        const char *name;
        tn_tensor *value; /* NULL removes the entry */
        const char *fragment;
    } faults[] = {
        {"adam.version", NULL, "adam did not save this"},
        {"adam.version", SCALAR(2), "reads only 1"},
        {"param_groups.0.eps", NULL, "param_groups.0.eps"},
        {"param_groups.0.lr", VECTOR(1, 2), "param_groups.0.lr"},
        {"param_groups.0.lr", TENSOR(TN_COMPLEX64, TN_NO_DIMS, 1), "is complex"},
        {"param_groups.0.beta2", SCALAR(1), "param_groups.0: `beta2` must be in [0, 1)"},
        {"param_groups.0.maximize", SCALAR(0.5), "whole number"},
        {"param_groups.0.initial_lr", SCALAR(-1), "`initial_lr`"},
        {"param_groups.0.parameter_count", SCALAR(3), "is 3, but the group has 2"},
        {"param_groups.1.lr", SCALAR(1), "param_groups.1.lr"},
        {"state.1.max_exp_avg_sq", NULL, "state.1.max_exp_avg_sq"},
        {"state.1.exp_avg", MATRIX(2, 3, 0), "state.1.exp_avg"},
        {"state.1.exp_avg", TENSOR(TN_COMPLEX64, TN_DIMS(3, 2), 0), "cannot stand for float32"},
        {"state.1.step", SCALAR(-1), "\"state.1.step\" must be a count"},
        {"state.1.step", SCALAR(NAN), "\"state.1.step\" must be a count"},
        {"state.1.velocity", SCALAR(0), "state.1.velocity"},
        {"state.2.step", SCALAR(1), "state.2.step"},
        {"state.99999999999999999999.step", SCALAR(1), "state.99999999999999999999.step"},
    };
    tn_optimizer *source = optimizer_for_case(5, two_matrices()), *optimizer = tn_adam(two_matrices(), NULL);
    train_on_batches(source, 0, 2);
    train_on_batches(optimizer, 0, 1);
    tn_list *good = saved_state(source), *before = optimizer_snapshot(optimizer);
    for (int i = 0; i < COUNT_OF(faults); i++) {
        tn_list *state = tn_list_copy(good);
        if (faults[i].value)
            tn_list_set_named(state, faults[i].name, faults[i].value);
        else
            tn_list_remove(state, tn_list_index(state, faults[i].name));
        tn_status status = tn_optimizer_load_state_dict(optimizer, state);
        EXPECT(status != TN_OK);
        EXPECT_NO_PROBLEM(test_take_error(status, faults[i].fragment));
        expect_snapshot(optimizer, before);
    }
    EXPECT_ERROR(tn_optimizer_load_state_dict(optimizer, NULL), TN_ERROR_HANDLE, "expected a list");
    EXPECT_ERROR(tn_optimizer_load_state_dict(tn_adamw(two_matrices(), NULL), good), TN_ERROR_NOT_FOUND, "adamw");
}

TEST_LOOP(a_skipped_step_leaves_no_trace, OPTIMIZER_CASES) {
    tn_optimizer *plain = optimizer_for_case(_i, two_matrices()), *skipping = optimizer_for_case(_i, two_matrices());
    tn_list *parameters = tn_optimizer_parameters(skipping);
    for (int batch = 0; batch < 3; batch++) {
        for (int64_t i = 0; i < tn_list_size(parameters); i++) {
            tn_tensor *parameter = tn_list_get(parameters, i);
            tn_set_grad(parameter, tn_full_like(parameter, tn_float(i ? NAN : INFINITY)));
        }
        EXPECT_OK(tn_optimizer_step_unless(skipping, batch == 1 ? tn_int(1) : VECTOR(2)));
        set_batch_gradients(skipping, batch);
        EXPECT_OK(tn_optimizer_step_unless(skipping, TENSOR(TN_BOOL, TN_NO_DIMS, 0)));
    }
    train_on_batches(plain, 0, 3);
    expect_snapshot(skipping, optimizer_snapshot(plain));
    EXPECT_ERROR(tn_optimizer_step_unless(skipping, VECTOR(0, 0)), TN_ERROR_SHAPE, "one element");
}
