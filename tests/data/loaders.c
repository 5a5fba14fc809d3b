/* Batches, epochs and random numbers. Each looped test runs without workers, and then with them. */
#include "data/fixtures.h"

TEST_LOOP(an_epoch_ends_with_one_null, 3) {
    tn_loader *loader = tn_loader_new(numbers(0, 5), OPTIONS(.batch_size = 2, .num_workers = _i * _i));
    for (int epoch = 0; epoch < 2; epoch++) {
        EXPECT(tn_loader_epoch(loader) == epoch && tn_loader_position(loader) == 0 &&
               tn_loader_batch_count(loader) == 3);
        EXPECT_EQUAL(next_entry(loader, 0), INDICES(0, 1));
        EXPECT_EQUAL(next_entry(loader, 0), INDICES(2, 3));
        EXPECT_EQUAL(next_entry(loader, 0), INDICES(4));
        EXPECT(tn_loader_position(loader) == 3 && !tn_loader_next(loader) && !tn_error());
    }
}

TEST_LOOP(a_short_batch_can_be_dropped, 2) {
    tn_loader_options *options = OPTIONS(.batch_size = 2, .drop_last = true, .num_workers = _i);
    EXPECT_EQUAL(rest_of_epoch(tn_loader_new(numbers(0, 5), options), 0), INDICES(0, 1, 2, 3));
    for (int length = 0; length < 2; length++) {
        tn_loader *loader = tn_loader_new(numbers(0, length), options);
        EXPECT(!tn_loader_next(loader) && !tn_error() && tn_loader_epoch(loader) == 1);
    }
    EXPECT_EQUAL(next_entry(tn_loader_new(numbers(0, 2), OPTIONS(.batch_size = INT64_MAX)), 0), INDICES(0, 1));
}

TEST(each_epoch_has_a_new_shuffle) {
    tn_loader *loader = tn_loader_new(numbers(0, 30), OPTIONS(.batch_size = 7, .shuffle = true));
    tn_tensor *first = rest_of_epoch(loader, 0), *second = rest_of_epoch(loader, 0);
    EXPECT_EQUAL(sorted(first), all_items(numbers(0, 30)));
    EXPECT_EQUAL(sorted(second), sorted(first));
    EXPECT(!tn_equal(first, second));
}

static tn_tensor *two_epochs_of_draws(tn_dataset *dataset, const tn_loader_options *options) {
    tn_loader *loader = tn_loader_new(dataset, options);
    tn_tensor *first = rest_of_epoch(loader, 1);
    return tn_cat(TN_LIST(first, rest_of_epoch(loader, 1)), 0);
}

static tn_list *noisy_batch(tn_tensor *indices, void *unused) {
    (void)unused;
    return TN_LIST(indices, tn_rand(tn_shape(indices), TN_FLOAT64, tn_cpu()));
}

TEST_LOOP(draws_all_differ_and_repeat_for_any_number_of_workers, 2) {
    tn_dataset *dataset = _i ? tn_dataset_new_batched(20, noisy_batch, NULL, NULL) : noisy_numbers(20);
    tn_loader_options *options = OPTIONS(.batch_size = 3, .shuffle = true, .seed = 7, .num_workers = 2);
    tn_tensor *draws = two_epochs_of_draws(dataset, options);
    EXPECT(tn_numel(draws) == 40 && equal_pairs(draws, draws) == 40);
    for (options->num_workers = 0; options->num_workers < 5; options->num_workers++) {
        tn_seed((uint64_t)options->num_workers);
        EXPECT_EQUAL(two_epochs_of_draws(dataset, options), draws);
    }
    options->seed++;
    EXPECT(equal_pairs(two_epochs_of_draws(dataset, options), draws) == 0);
}

TEST(draws_differ_for_a_repeated_item_and_between_processes) {
    tn_tensor *draws[2];
    for (int rank = 0; rank < 2; rank++) {
        tn_sampler *whole = tn_subset_random_sampler(INDICES(rank, rank, rank, rank));
        draws[rank] = two_epochs_of_draws(noisy_numbers(2), OPTIONS(.batch_size = 2, .sampler = whole));
    }
    EXPECT(equal_pairs(draws[0], draws[0]) == 8 && equal_pairs(draws[0], draws[1]) == 0);
}

TEST(the_default_generator_gives_the_seed_and_nothing_more) {
    tn_loader_options options = tn_loader_defaults();
    options.shuffle = true;
    tn_tensor *first = two_epochs_of_draws(noisy_numbers(4), &options);
    EXPECT(equal_pairs(two_epochs_of_draws(noisy_numbers(4), &options), first) == 0);
    tn_seed(0);
    tn_loader *loader = tn_loader_new(noisy_numbers(4), &options);
    uint64_t before = 0, after = 1;
    tn_generator_get_state(NULL, NULL, &before);
    EXPECT_EQUAL(rest_of_epoch(loader, 1), tn_narrow(first, 0, 0, 4));
    tn_generator_get_state(NULL, NULL, &after);
    EXPECT(before == after);
}

static tn_list *report_modes(int64_t index, void *unused) {
    (void)index, (void)unused;
    tn_list *item = TN_LIST(tn_int(tn_get_num_threads()), tn_int(tn_is_grad_enabled()));
    tn_no_grad();
    return item;
}

TEST_LOOP(callbacks_run_on_one_thread_in_fresh_modes, 2) {
    tn_dataset *dataset = tn_dataset_new(2, report_modes, NULL, NULL);
    tn_set_num_threads(3);
    tn_no_grad();
    tn_list *batch = tn_loader_next(tn_loader_new(dataset, OPTIONS(.batch_size = 2, .num_workers = _i)));
    EXPECT_EQUAL(tn_list_get(batch, 0), INDICES(1, 1));
    EXPECT_EQUAL(tn_list_get(batch, 1), INDICES(1, 1));
    EXPECT(tn_get_num_threads() == 3 && !tn_is_grad_enabled());
}

static tn_list *collate_by_sum(tn_list *const *items, int64_t count, void *unused) {
    (void)unused;
    return count == 1 ? NULL : TN_LIST(tn_sum_dim(tn_list_get(tn_default_collate(items, count), 0), TN_DIMS(0), true));
}

TEST_LOOP(your_own_collation_takes_effect_at_the_next_batch, 2) {
    int destroyed = 0;
    tn_loader *loader = tn_loader_new(numbers(0, 7), OPTIONS(.batch_size = 2, .num_workers = 2 * _i));
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(0, 1));
    tn_loader_set_collate(loader, collate_by_sum, &destroyed, test_count_call);
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(5));
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(9));
    EXPECT_ERROR(tn_loader_next(loader), TN_ERROR_USER, "the collate function gave NULL");
    tn_loader_set_collate(loader, NULL, &destroyed, test_count_call);
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(6));
    EXPECT(destroyed == 1);
    tn_free(loader);
    EXPECT_ERROR(tn_loader_set_collate(loader, collate_by_sum, &destroyed, test_count_call), TN_ERROR_HANDLE, "stale");
    EXPECT(destroyed == 3);
}

TEST_LOOP(batches_are_pinned_if_there_is_a_gpu, 2) {
    if (test_device().type != TN_DEVICE_CUDA && tn_device_count(TN_DEVICE_CUDA) > 0)
        return; /* the run on the GPU covers it */
    tn_dataset *dataset = tn_tensor_dataset(TN_LIST(tn_arange(0, 4, 1, TN_INT64, tn_cpu()), INDICES(4, 5, 6, 7), NULL));
    tn_list *batch =
        tn_loader_next(tn_loader_new(dataset, OPTIONS(.batch_size = 2, .pin_memory = true, .num_workers = _i)));
    EXPECT(tn_is_pinned(tn_list_get(batch, 0)) == (test_device().type == TN_DEVICE_CUDA));
    EXPECT_EQUAL(tn_list_get(batch, 0), INDICES(0, 1));
    EXPECT_EQUAL(tn_list_get(batch, 1), INDICES(4, 5));
    EXPECT(!tn_is_pinned(next_entry(tn_loader_new(dataset, NULL), 0)));
}

TEST_LOOP(a_batch_on_the_device_is_ready_on_any_stream_without_a_wait, 2) {
    tn_loader *loader = tn_loader_new(numbers(0, 4), OPTIONS(.batch_size = 2, .num_workers = _i));
    tn_set_stream(tn_stream_new(test_device(), 0));
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    tn_tensor *negated = tn_neg(rest_of_epoch(loader, 0));
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF);
    EXPECT_EQUAL(negated, INDICES(0, -1, -2, -3));
}

TEST(a_cuda_graph_cannot_capture_a_loader) {
    if (test_device().type != TN_DEVICE_CUDA)
        return;
    tn_loader *loader = tn_loader_new(numbers(0, 4), NULL);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_loader_next(loader);
    EXPECT_ERROR(tn_cuda_graph_end(graph), TN_ERROR_STATE, "loader_next: a CUDA graph cannot capture it");
}

TEST(bad_options_are_refused) {
    tn_dataset *dataset = numbers(0, 3);
    EXPECT_ERROR(tn_loader_new(NULL, NULL), TN_ERROR_HANDLE, "loader_new: expected a dataset");
    EXPECT_ERROR(tn_loader_new(dataset, &(tn_loader_options){0}), TN_ERROR_ARGUMENT, "size is 0");
    EXPECT_ERROR(tn_loader_new(dataset, OPTIONS(.batch_size = 0)), TN_ERROR_ARGUMENT, "`batch_size`");
    tn_loader_options options = tn_loader_defaults();
    options.num_workers = 1025;
    EXPECT_ERROR(tn_loader_new(dataset, &options), TN_ERROR_ARGUMENT, "`num_workers` must be from 0 to 1024");
    options = tn_loader_defaults();
    options.prefetch_factor = 0;
    EXPECT_ERROR(tn_loader_new(dataset, &options), TN_ERROR_ARGUMENT, "`prefetch_factor`");
    EXPECT_ERROR(tn_loader_new(dataset, OPTIONS(.batch_size = 1, .shuffle = true, .sampler = tn_random_sampler(3))),
                 TN_ERROR_ARGUMENT, "not both");
}

TEST(nothing_moves_while_an_error_is_pending) {
    tn_loader *loader = tn_loader_new(numbers(0, 1), NULL);
    tn_loader_next(loader);
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(!tn_loader_next(loader) && tn_loader_seek(loader, 3, 0) == TN_ERROR_USER && !tn_loader_state_dict(loader));
    EXPECT(tn_loader_epoch(loader) == 0 && tn_loader_position(loader) == 1);
    EXPECT_ERROR(tn_random_sampler(3), TN_ERROR_USER, "earlier");
}
