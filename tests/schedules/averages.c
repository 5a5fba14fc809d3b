/* Weight averages, and the update of batch-norm statistics. */
#include "support/test.h"

/* A parameter "w", and the buffers "b" and "n". */
static tn_module *model_at(double value) {
    tn_module *model = tn_nn_parameter_dict();
    tn_module_register_parameter(model, "w", VECTOR(value, -value));
    tn_module_register_buffer(model, "b", VECTOR(value));
    tn_module_register_buffer(model, "n", VECTOR_OF(TN_INT64, value));
    return model;
}

static tn_average *after_updates(tn_average *average, const double *values, int count) {
    for (int i = 0; i < count; i++)
        EXPECT_OK(tn_average_update_parameters(average, model_at(values[i])));
    return average;
}

static void expect_average(tn_average *average, double w, double b, double n) {
    tn_module *module = tn_average_module(average);
    EXPECT_CLOSE(tn_module_get_parameter(module, "w"), VECTOR(w, -w));
    EXPECT_CLOSE(tn_module_get_buffer(module, "b"), VECTOR(b));
    EXPECT_EQUAL(tn_module_get_buffer(module, "n"), VECTOR_OF(TN_INT64, n));
}

TEST(swa_weighs_updates_equally_and_copies_buffers) {
    tn_module *model = model_at(100);
    tn_average *average = tn_swa_model(model, NULL);
    expect_average(average, 100, 100, 100);
    expect_average(after_updates(average, TEST_VALUES(1, 2, 9)), 4, 9, 9);
    EXPECT(tn_average_update_count(average) == 3);
    EXPECT_EQUAL(tn_module_get_parameter(model, "w"), VECTOR(100, -100));
}

TEST(ema_starts_from_the_first_update_and_can_average_buffers) {
    tn_average_options options = tn_average_defaults();
    options.use_buffers = true;
    expect_average(after_updates(tn_ema_model(model_at(99), 0.75, &options), TEST_VALUES(4, 8, 7)), 5.5, 5.5, 5);
    expect_average(after_updates(tn_ema_model(model_at(0), 0.3, &options), TEST_VALUES(3, 3, 3)), 3, 3, 3);
}

static tn_tensor *weighted_sum(tn_tensor *averaged, tn_tensor *current, int64_t n_averaged, void *data) {
    (void)data;
    return n_averaged < 3 ? tn_add(averaged, tn_mul(current, tn_int(n_averaged))) : NULL;
}

TEST(a_function_gives_the_next_average) {
    int destroyed = 0;
    tn_average *average = tn_averaged_model(model_at(0), weighted_sum, &destroyed, test_count_call, NULL);
    expect_average(after_updates(average, TEST_VALUES(1, 10, 100)), 211, 100, 100);
    EXPECT_ERROR(tn_average_update_parameters(average, model_at(1)), TN_ERROR_USER, "returned NULL");
    EXPECT(tn_average_update_count(average) == 3);
    tn_free(average);
    EXPECT_ERROR(tn_averaged_model(NULL, weighted_sum, &destroyed, test_count_call, NULL), TN_ERROR_HANDLE, "module");
    EXPECT_ERROR(tn_averaged_model(model_at(0), NULL, &destroyed, test_count_call, NULL), TN_ERROR_ARGUMENT, "NULL");
    EXPECT(destroyed == 3);
}

TEST(a_twin_on_the_cpu_keeps_updates_that_bfloat16_would_lose) {
    tn_module *twin = model_at(0), *model = model_at(1);
    tn_module_to_device(twin, tn_cpu());
    tn_module_to_dtype(model, TN_BFLOAT16);
    tn_average_options options = tn_average_defaults();
    options.clone = false;
    tn_average *average = tn_ema_model(twin, 0.999, &options);
    tn_average_update_parameters(average, model);
    tn_module_load_state_dict(model, tn_module_state_dict(model_at(2)));
    tn_average_update_parameters(average, model);
    EXPECT_WITHIN(tn_module_get_parameter(twin, "w"), VECTOR(1.001, -1.001), 1e-7);
    EXPECT_ERROR(tn_average_update_parameters(average, twin), TN_ERROR_ARGUMENT, "own module");
}

TEST(a_tied_weight_is_averaged_once) {
    tn_module *model = model_at(0);
    tn_tensor *weight = tn_module_get_parameter(model, "w");
    tn_module_register_parameter(model, "tied", weight);
    tn_average *average = tn_ema_model(model, 0.5, NULL);
    tn_average_update_parameters(average, model);
    tn_copy_(tn_detach(weight), VECTOR(8, -8));
    tn_average_update_parameters(average, model);
    expect_average(average, 4, 0, 0);
}

TEST(a_model_that_does_not_match_changes_nothing) {
    tn_average *average = after_updates(tn_swa_model(model_at(0), NULL), TEST_VALUES(1));
    tn_module *model = model_at(5);
    tn_module_register_buffer(model, "b", VECTOR(1, 2));
    EXPECT_ERROR(tn_average_update_parameters(average, model), TN_ERROR_SHAPE, "average_update_parameters");
    EXPECT_ERROR(tn_average_update_parameters(average, tn_nn_linear(1, 1, true)), TN_ERROR_NOT_FOUND, "weight");
    EXPECT_ERROR(tn_average_update_parameters(average, NULL), TN_ERROR_HANDLE, "expected a module");
    EXPECT_ERROR(tn_ema_model(model, 1.5, NULL), TN_ERROR_ARGUMENT, "`decay`");
    expect_average(after_updates(average, TEST_VALUES(3)), 2, 3, 3);
}

TEST(running_out_of_memory_makes_no_average) {
    tn_module *model = model_at(0);
    tn_module_register_buffer(model, "large", tn_empty(TN_DIMS(6 << 20), TN_FLOAT32, test_device()));
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    EXPECT_FAILURE(tn_swa_model(model, NULL), NULL, TN_ERROR_MEMORY, "out of memory");
}

TEST(a_loaded_average_goes_on_counting) {
    tn_list *state = tn_average_state_dict(after_updates(tn_swa_model(model_at(0), NULL), TEST_VALUES(1, 2)));
    EXPECT(tn_item_int(tn_list_find(state, "n_averaged")) == 2);
    EXPECT_EQUAL(tn_list_find(state, "module.w"), VECTOR(1.5, -1.5));

    tn_average *average = tn_swa_model(model_at(7), NULL);
    tn_list *negative = tn_list_copy(state);
    tn_list_set_named(negative, "n_averaged", tn_int(-1));
    EXPECT_ERROR(tn_average_load_state_dict(average, negative), TN_ERROR_ARGUMENT, "`n_averaged`");
    EXPECT_ERROR(tn_average_load_state_dict(average, tn_list_exclude_prefix(state, "n_")), TN_ERROR_NOT_FOUND,
                 "n_averaged");
    EXPECT_ERROR(tn_average_load_state_dict(average, tn_list_exclude_prefix(state, "module.n")), TN_ERROR_NOT_FOUND,
                 "missing");
    expect_average(average, 7, 7, 7);
    EXPECT(tn_average_update_count(average) == 0);
    tn_average_load_state_dict(average, state);
    expect_average(after_updates(average, TEST_VALUES(9)), 4, 9, 9);
}

/* ---- Batch norm ---- */

/* In eval mode but for its second child, and with statistics that are not the first ones. */
static tn_module *used_norm(void) {
    tn_module *model = TN_SEQUENTIAL(tn_nn_batch_norm1d(1), tn_nn_relu());
    tn_module_to_device(model, test_device());
    tn_forward(model, MATRIX(2, 1, 90, 110));
    tn_module_eval(model);
    tn_module_train(tn_module_child(model, 1), true);
    return model;
}

static void expect_statistics(tn_module *model, double mean, double variance, int64_t batches) {
    EXPECT_CLOSE(tn_module_get_buffer(model, "0.running_mean"), VECTOR(mean));
    EXPECT_CLOSE(tn_module_get_buffer(model, "0.running_var"), VECTOR(variance));
    EXPECT(tn_item_int(tn_module_get_buffer(model, "0.num_batches_tracked")) == batches);
    EXPECT(tn_nn_batch_norm_get_momentum(tn_module_child(model, 0)) == 0.1);
    EXPECT(!tn_module_is_training(model) && !tn_module_is_training(tn_module_child(model, 0)));
    EXPECT(tn_module_is_training(tn_module_child(model, 1)));
}

static tn_loader *in_pairs(tn_tensor *rows, bool drop_last) {
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 2;
    options.drop_last = drop_last;
    return tn_loader_new(tn_tensor_dataset(TN_LIST(tn_to_device(rows, tn_cpu()), rows)), &options);
}

TEST(statistics_become_the_mean_over_a_whole_epoch) {
    tn_module *model = used_norm();
    tn_loader *loader = in_pairs(MATRIX(4, 1, 0, 2, 3, 7), false);
    tn_loader_next(loader);
    EXPECT_OK(tn_update_bn(loader, model));
    expect_statistics(model, 3, 5, 2);
}

TEST(a_failure_puts_the_statistics_back) {
    tn_module *model = used_norm();
    EXPECT(tn_update_bn(in_pairs(MATRIX(3, 1, 0, 2, 3), false), model) != TN_OK);
    tn_error_clear();
    EXPECT_ERROR(tn_update_bn(in_pairs(MATRIX(1, 1, 0), true), model), TN_ERROR_ARGUMENT, "no batches");
    EXPECT_ERROR(tn_update_bn(NULL, model), TN_ERROR_HANDLE, "expected a loader");
    EXPECT_ERROR(tn_update_bn_with(model, NULL, NULL), TN_ERROR_ARGUMENT, "`run`");
    expect_statistics(model, 10, 20.9, 1);
}

static void run_one_batch(tn_module *model, void *calls) {
    test_count_call(calls);
    EXPECT(!tn_requires_grad(tn_forward(model, MATRIX(2, 1, 0, 2))));
}

TEST(a_function_can_feed_the_model) {
    int calls = 0;
    tn_module *model = used_norm();
    tn_update_bn_with(model, run_one_batch, &calls);
    expect_statistics(model, 1, 2, 1);
    tn_update_bn_with(tn_nn_relu(), run_one_batch, &calls);
    EXPECT(calls == 1);
}
