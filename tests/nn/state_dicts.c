/* Listing and loading a module's state. */
#include "nn/fixtures.h"

static tn_module *two_scalers(void) {
    return TN_SEQUENTIAL(scaler(1, 2), scaler(3, 4));
}

static tn_list *other_state(void) {
    return tn_module_state_dict(TN_SEQUENTIAL(scaler(5, 6), scaler(7, 8)));
}

static tn_tensor *values_of(tn_module *module) {
    return tn_stack(tn_module_state_dict(module), 0);
}

static tn_status load_with(tn_module *module, tn_list *state, bool strict, bool assign) {
    tn_load_state_dict_options options = tn_load_state_dict_defaults();
    options.strict = strict;
    options.assign = assign;
    return tn_module_load_state_dict_with(module, state, &options, NULL, NULL, NULL);
}

TEST(a_state_dict_has_every_path_and_shares_memory_without_history) {
    tn_module *shared = scaler(1, 2), *model = TN_SEQUENTIAL(shared, shared);
    tn_module_register_buffer_with(shared, "cache", SCALAR(0), false);
    tn_module_register_buffer(model, "steps", SCALAR(0));
    tn_list *state = tn_module_state_dict(model);
    EXPECT_LIST_NAMES(state, "steps 0.scale 0.shift 1.scale 1.shift");
    EXPECT_LIST_NAMES(tn_module_buffers(model), "steps 0.shift 0.cache");
    EXPECT_OK(tn_zero_(tn_list_find(state, "1.scale")));
    EXPECT_EQUAL(tn_module_get_parameter(shared, "scale"), SCALAR(0));
}

TEST(a_load_copies_across_devices_dtypes_and_strides) {
    tn_module *module = tn_nn_parameter_dict();
    tn_tensor *weight = MATRIX(2, 2, 0);
    tn_module_register_parameter(module, "weight", weight);
    tn_list *state = tn_list_new();
    tn_list_append_named(state, "weight", tn_t(tn_to_device(TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 1, 2, 3, 4), tn_cpu())));
    EXPECT_OK(tn_module_load_state_dict(module, state));
    tn_zero_(tn_list_get(state, 0));
    EXPECT_EQUAL(weight, MATRIX(2, 2, 1, 3, 2, 4));
    EXPECT(tn_is_contiguous(weight) && tn_is_leaf(weight) && tn_requires_grad(weight));
}

TEST(a_load_may_swap_the_modules_own_tensors) {
    tn_module *model = two_scalers();
    tn_module *reversed = TN_SEQUENTIAL(tn_module_child(model, 1), tn_module_child(model, 0));
    EXPECT_OK(tn_module_load_state_dict(model, tn_module_state_dict(reversed)));
    EXPECT_EQUAL(values_of(model), VECTOR(3, 4, 1, 2));
    EXPECT_OK(load_with(model, tn_module_state_dict(reversed), true, true));
    EXPECT_EQUAL(values_of(model), VECTOR(1, 2, 3, 4));
}

TEST(entries_that_view_the_modules_tensors_are_read_as_they_were) {
    tn_module *module = tn_nn_parameter_dict();
    tn_tensor *table = VECTOR(1, 2), *last = SCALAR(0);
    tn_module_register_parameter(module, "last", last);
    tn_module_register_parameter(module, "table", table);
    tn_list *state = tn_list_new();
    tn_list_append_named(state, "last", tn_select(table, 0, 1));
    tn_list_append_named(state, "table", VECTOR(3, 4));
    EXPECT_OK(tn_module_load_state_dict(module, state));
    EXPECT_EQUAL(last, SCALAR(2));
}

TEST(a_load_counts_as_a_write_to_what_the_tape_saved) {
    tn_module *model = two_scalers();
    tn_tensor *output = tn_forward(model, SCALAR(1));
    tn_module_load_state_dict(model, other_state());
    EXPECT_ERROR(tn_backward(output), TN_ERROR_AUTOGRAD, "modified");
}

/* ---- Faults ---- */

TEST(a_failed_load_lists_every_fault_and_changes_nothing) {
    tn_module *model = two_scalers();
    tn_list *state = other_state(), *missing, *unexpected, *misshapen;
    tn_list_remove(state, tn_list_index(state, "0.shift"));
    tn_list_set_named(state, "1.shift", VECTOR(1, 2));
    tn_list_append_named(state, "2.scale", SCALAR(1));
    EXPECT_ERROR(tn_module_load_state_dict_with(model, state, NULL, &missing, &unexpected, &misshapen),
                 TN_ERROR_NOT_FOUND,
                 "1 missing: \"0.shift\"; 1 unexpected: \"2.scale\"; 1 misshapen: \"1.shift\" ([2], expected [])");
    EXPECT_LIST_NAMES(missing, "0.shift");
    EXPECT_LIST_NAMES(unexpected, "2.scale");
    EXPECT_LIST_NAMES(misshapen, "1.shift");
    EXPECT_ERROR(load_with(model, state, false, false), TN_ERROR_SHAPE, "load_state_dict: 1 misshapen");
    EXPECT_EQUAL(values_of(model), VECTOR(1, 2, 3, 4));

    tn_list_set_named(state, "1.shift", SCALAR(8));
    EXPECT_OK(load_with(model, state, false, false));
    EXPECT_EQUAL(values_of(model), VECTOR(5, 2, 7, 8));
}

TEST(many_faults_of_one_kind_leave_room_for_the_others) {
    tn_module *model = tn_nn_module_list();
    for (int i = 0; i < 200; i++)
        tn_module_append(model, scaler(1, 0));
    tn_list *state = tn_list_new();
    tn_list_append_named(state, "stray", SCALAR(1));
    EXPECT_ERROR(tn_module_load_state_dict(model, state), TN_ERROR_NOT_FOUND, "400 missing: \"0.scale\", \"0.shift\"");
    EXPECT_ERROR(tn_module_load_state_dict(model, state), TN_ERROR_NOT_FOUND, " more; 1 unexpected: \"stray\"");
}

TEST(an_entry_that_cannot_be_copied_changes_nothing) {
    tn_module *model = two_scalers();
    for (int i = 0; i < 4; i += 3) {
        tn_list *state = other_state();
        tn_list_set(state, i, tn_empty(TN_NO_DIMS, TN_FLOAT32, tn_meta()));
        EXPECT_ERROR(tn_module_load_state_dict(model, state), TN_ERROR_DEVICE, "has no values");
        tn_list_set(state, i, tn_zeros(TN_NO_DIMS, TN_COMPLEX64, test_device()));
        EXPECT_ERROR(tn_module_load_state_dict(model, state), TN_ERROR_DTYPE, "is complex");
        tn_list_set(state, i, tn_zeros(TN_NO_DIMS, TN_INT64, test_device()));
        EXPECT_ERROR(load_with(model, state, true, true), TN_ERROR_DTYPE, "cannot assign int64");
    }
    EXPECT_ERROR(tn_module_load_state_dict(model, TN_LIST(SCALAR(1))), TN_ERROR_ARGUMENT, "entry 0 has no name");
    EXPECT_EQUAL(values_of(model), VECTOR(1, 2, 3, 4));
}

TEST(a_name_that_comes_twice_is_unexpected) {
    tn_list *state = other_state();
    tn_list_append_named(state, "0.scale", SCALAR(9));
    EXPECT_ERROR(tn_module_load_state_dict(two_scalers(), state), TN_ERROR_NOT_FOUND, "1 unexpected: \"0.scale\"");
}

TEST(paths_beyond_counting_are_refused) {
    tn_module *model = tn_nn_relu();
    for (int depth = 0; depth < 100; depth++)
        model = TN_SEQUENTIAL(model, model);
    EXPECT_FAILURE(tn_module_state_dict(model), NULL, TN_ERROR_ARGUMENT, "come up again more than 1048576 times");
}

/* ---- Entries that may be absent ---- */

TEST(a_tied_tensor_needs_one_name_and_takes_the_last) {
    tn_module *model = two_scalers();
    tn_module_register_parameter(tn_module_child(model, 1), "scale", tn_module_get_parameter(model, "0.scale"));
    EXPECT_OK(tn_module_load_state_dict(model, other_state()));
    EXPECT_EQUAL(values_of(model), VECTOR(7, 6, 7, 8));
    tn_list *state = tn_list_exclude_prefix(other_state(), "1.scale");
    EXPECT_OK(tn_module_load_state_dict(model, state));
    EXPECT_EQUAL(values_of(model), VECTOR(5, 6, 5, 8));
    EXPECT_ERROR(tn_module_load_state_dict(model, tn_list_exclude_prefix(state, "0.scale")), TN_ERROR_NOT_FOUND,
                 "2 missing");
}

TEST(an_entry_that_is_allowed_to_be_missing_keeps_its_value) {
    tn_module *model = two_scalers();
    tn_module_allow_missing(tn_module_child(model, 1), "shift");
    EXPECT_OK(tn_module_load_state_dict(tn_module_clone(model), tn_list_exclude_prefix(other_state(), "1.shift")));
    EXPECT_OK(tn_module_load_state_dict(model, tn_list_exclude_prefix(other_state(), "1.shift")));
    EXPECT_EQUAL(values_of(model), VECTOR(5, 6, 7, 4));
    EXPECT_ERROR(tn_module_allow_missing(model, "0"), TN_ERROR_NOT_FOUND, "no parameter or buffer named \"0\"");
}

/* ---- The meta device ---- */

TEST_LOOP(a_module_comes_back_from_the_meta_device, 2) {
    bool assign = _i;
    tn_module *model = two_scalers();
    tn_tensor *scale = tn_module_get_parameter(model, "0.scale");
    tn_list *state = other_state();
    tn_module_to_device(model, tn_meta());
    EXPECT_ERROR(tn_module_load_state_dict(model, state), TN_ERROR_DEVICE, "use `assign` or tn_module_to_empty");
    if (!assign)
        tn_module_to_empty(model, test_device());
    EXPECT_OK(load_with(model, state, true, assign));
    EXPECT((tn_data_ptr(scale) == tn_data_ptr(tn_list_get(state, 0))) == assign);
    tn_backward(tn_forward(model, SCALAR(2)));
    EXPECT_EQUAL(tn_grad(scale), SCALAR(14));
}
