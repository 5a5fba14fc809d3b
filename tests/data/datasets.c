/* Each kind of dataset, and collation. */
#include "data/fixtures.h"

static tn_tensor *batch_at(tn_dataset *dataset, tn_tensor *indices) {
    return next_entry(tn_loader_new(tn_subset(dataset, indices), OPTIONS(.batch_size = 100)), 0);
}

TEST(a_tensor_dataset_gives_named_rows_of_shared_tensors) {
    tn_tensor *x = MATRIX(3, 2, 1, 2, 3, 4, 5, 6);
    tn_list *tensors = tn_list_new();
    tn_list_append_named(tensors, "x", x);
    tn_list_append_named(tensors, "y", INDICES(7, 8, 9));
    tn_dataset *dataset = tn_tensor_dataset(tensors);
    tn_list_set(tensors, 1, NULL);
    tn_neg_(x);
    EXPECT(tn_dataset_size(dataset) == 3);
    EXPECT_EQUAL(tn_list_find(tn_dataset_get(dataset, 1), "x"), VECTOR(-3, -4));
    EXPECT(tn_item_int(tn_list_find(tn_dataset_get(dataset, -1), "y")) == 9);
    tn_list *batch = tn_loader_next(tn_loader_new(dataset, OPTIONS(.batch_size = 2)));
    EXPECT_EQUAL(tn_list_find(batch, "x"), MATRIX(2, 2, -1, -2, -3, -4));
    EXPECT_EQUAL(tn_list_find(batch, "y"), INDICES(7, 8));
    EXPECT(tn_device_equal(tn_tensor_device(tn_list_get(batch, 0)), test_device()));
    EXPECT_FAILURE(tn_dataset_get(dataset, 3), NULL, TN_ERROR_INDEX, "index 3 is out of range for 3 items");
    EXPECT_ERROR(tn_dataset_get(dataset, -4), TN_ERROR_INDEX, "index -4");
}

TEST(bad_tensors_are_refused) {
    EXPECT_ERROR(tn_tensor_dataset(NULL), TN_ERROR_HANDLE, "tensor_dataset: expected a list");
    EXPECT_ERROR(tn_tensor_dataset(tn_list_new()), TN_ERROR_ARGUMENT, "must start with a tensor");
    EXPECT_ERROR(tn_tensor_dataset(TN_LIST(SCALAR(1))), TN_ERROR_ARGUMENT, "one or more dimensions");
    EXPECT_ERROR(tn_tensor_dataset(TN_LIST(VECTOR(1, 2), VECTOR(1))), TN_ERROR_SHAPE, "1 has shape [1], but needs 2");
    EXPECT_FAILURE(tn_dataset_size(NULL), -1, TN_ERROR_HANDLE, "expected a dataset");
}

static tn_list *squares(tn_tensor *indices, void *calls) {
    test_count_call(calls);
    return TN_LIST(tn_to_device(tn_mul(indices, indices), test_device()));
}

TEST(a_batched_dataset_is_asked_once_a_batch_through_subsets_and_concatenations) {
    int calls = 0;
    tn_dataset *dataset = tn_dataset_new_batched(10, squares, &calls, NULL);
    tn_dataset *parts[] = {numbers(100, 2), numbers(0, 0), tn_subset(dataset, INDICES(9, 2, 5)), numbers(0, 0)};
    EXPECT_EQUAL(batch_at(tn_concat_dataset(parts, 4), INDICES(4, 0, 2, 1, 4, 3)), INDICES(25, 100, 81, 101, 25, 4));
    EXPECT(calls == 1);
    EXPECT_EQUAL(tn_list_get(tn_dataset_get(dataset, 3), 0), TENSOR(TN_INT64, TN_NO_DIMS, 9));
}

static tn_list *plain_item(int64_t index, void *unused) {
    (void)unused;
    return TN_LIST(tn_full(TN_NO_DIMS, tn_int(index), TN_INT64, test_device()));
}

TEST(a_concatenation_mixes_kinds) {
    tn_dataset *parts[] = {numbers(0, 0), numbers(10, 2), tn_dataset_new(3, plain_item, NULL, NULL)};
    tn_dataset *joined = tn_concat_dataset(parts, 3);
    tn_free(parts[1]);
    EXPECT_EQUAL(all_items(joined), INDICES(10, 11, 0, 1, 2));
    EXPECT_EQUAL(batch_at(joined, INDICES(4, 1)), INDICES(2, 11));
    EXPECT_ERROR(tn_concat_dataset(parts, 0), TN_ERROR_ARGUMENT, "`count`");
    EXPECT_ERROR(tn_concat_dataset(NULL, 1), TN_ERROR_ARGUMENT, "`parts` is NULL");
    EXPECT_ERROR(tn_concat_dataset(parts, 3), TN_ERROR_HANDLE, "stale");
    parts[1] = noisy_numbers(INT64_MAX);
    EXPECT_ERROR(tn_concat_dataset(parts, 3), TN_ERROR_SHAPE, "overflows");
}

TEST(a_subset_copies_and_checks_its_indices) {
    tn_dataset *whole = numbers(10, 5);
    tn_tensor *indices = VECTOR_OF(TN_INT32, 4, 0, 4);
    tn_dataset *subset = tn_subset(whole, indices);
    tn_zero_(indices);
    EXPECT_EQUAL(all_items(subset), INDICES(14, 10, 14));
    EXPECT_ERROR(tn_subset(whole, INDICES(5)), TN_ERROR_INDEX, "subset: index 5 is out of range");
    EXPECT_ERROR(tn_subset(whole, INDICES(-1)), TN_ERROR_INDEX, "index -1");
    EXPECT_ERROR(tn_subset(whole, VECTOR(1)), TN_ERROR_DTYPE, "integers, but are float32");
    EXPECT_ERROR(tn_subset(whole, VECTOR_OF(TN_BOOL, 1)), TN_ERROR_DTYPE, "bool");
    EXPECT_ERROR(tn_subset(whole, tn_int(1)), TN_ERROR_SHAPE, "a vector");
    EXPECT_ERROR(tn_subset(whole, NULL), TN_ERROR_HANDLE, "subset: expected a tensor");
}

TEST(nesting_has_a_limit) {
    tn_dataset *dataset = numbers(7, 1);
    tn_tensor *first = tn_zeros(TN_DIMS(1), TN_INT64, tn_cpu());
    for (int depth = 0; depth < 256; depth++)
        dataset = depth % 2 ? tn_subset(dataset, first) : tn_concat_dataset(&dataset, 1);
    EXPECT_EQUAL(all_items(dataset), INDICES(7));
    EXPECT_ERROR(tn_subset(dataset, first), TN_ERROR_ARGUMENT, "at most 256 deep");
    EXPECT_ERROR(tn_concat_dataset(&dataset, 1), TN_ERROR_ARGUMENT, "at most 256 deep");
}

TEST(a_random_split_deals_every_item_once) {
    tn_dataset *whole = numbers(0, 20), *parts[2], *again[2];
    tn_random_split(whole, TN_FLOATS(15, 5), tn_generator_new(3), parts);
    tn_random_split(whole, TN_FLOATS(0.75, 0.25), tn_generator_new(3), again);
    tn_tensor *dealt = tn_cat(TN_LIST(all_items(parts[0]), all_items(parts[1])), 0);
    EXPECT(tn_dataset_size(parts[1]) == 5 && !tn_equal(dealt, all_items(whole)));
    EXPECT_EQUAL(sorted(dealt), all_items(whole));
    EXPECT_EQUAL(all_items(again[1]), all_items(parts[1]));
}

TEST(the_first_parts_get_what_fractions_leave_over) {
    tn_dataset *parts[3];
    tn_random_split(numbers(0, 9), TN_FLOATS(0.3, 0.3, 0.4), NULL, parts);
    EXPECT(tn_dataset_size(parts[0]) == 3 && tn_dataset_size(parts[1]) == 3 && tn_dataset_size(parts[2]) == 3);
}

TEST(a_bad_split_gives_no_parts_and_draws_nothing) {
    tn_dataset *whole = numbers(0, 10), *parts[2] = {whole, whole};
    EXPECT_ERROR(tn_random_split(whole, TN_FLOATS(4, 5), NULL, parts), TN_ERROR_ARGUMENT, "add up to 9");
    EXPECT(!parts[0] && !parts[1]);
    EXPECT_ERROR(tn_random_split(whole, TN_FLOATS(4.5, 5.5), NULL, parts), TN_ERROR_ARGUMENT, "whole lengths");
    EXPECT_ERROR(tn_random_split(whole, TN_FLOATS(11, -1), NULL, parts), TN_ERROR_ARGUMENT, "negative");
    EXPECT_ERROR(tn_random_split(whole, TN_FLOATS(NAN, 1), NULL, parts), TN_ERROR_ARGUMENT, "nan");
    EXPECT_ERROR(tn_random_split(whole, TN_NO_FLOATS, NULL, parts), TN_ERROR_ARGUMENT, "lengths.count");
    EXPECT_ERROR(tn_random_split(whole, TN_FLOATS(1), NULL, NULL), TN_ERROR_ARGUMENT, "`parts` is NULL");
    uint64_t drawn = 1;
    tn_generator_get_state(NULL, NULL, &drawn);
    EXPECT(drawn == 0);
}

TEST(a_callbacks_data_is_destroyed_once_when_its_last_user_goes) {
    int destroyed = 0;
    tn_dataset *dataset = tn_dataset_new(3, noisy_item, &destroyed, test_count_call);
    tn_loader *loader = tn_loader_new(dataset, NULL);
    tn_free(dataset);
    EXPECT(tn_loader_next(loader) && destroyed == 0);
    tn_free(loader);
    EXPECT(destroyed == 1);
    EXPECT_ERROR(tn_dataset_new(-1, noisy_item, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "`length`");
    EXPECT_ERROR(tn_dataset_new_batched(1, NULL, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "`get` is NULL");
    EXPECT(destroyed == 3);
}

static tn_list *bad_item(int64_t index, void *unused) {
    (void)unused;
    return index == 0 ? NULL : (tn_list *)tn_int(1);
}

static tn_list *one_row(tn_tensor *indices, void *unused) {
    (void)unused;
    return TN_LIST(tn_narrow(indices, 0, 0, 1));
}

TEST(a_callbacks_bad_result_is_an_error) {
    tn_dataset *dataset = tn_dataset_new(2, bad_item, NULL, NULL);
    EXPECT_ERROR(tn_dataset_get(dataset, 0), TN_ERROR_USER, "item 0: the dataset's function gave NULL");
    EXPECT_FAILURE(tn_dataset_get(dataset, 1), NULL, TN_ERROR_HANDLE, "expected a list, but got a tensor");
    dataset = tn_dataset_new_batched(2, one_row, NULL, NULL);
    EXPECT_ERROR(batch_at(dataset, INDICES(0, 1)), TN_ERROR_SHAPE, "has shape [1], but needs 2 rows");
}

TEST(default_collation_stacks_tensors_and_numbers) {
    tn_list *items[] = {TN_LIST(VECTOR(1, 2), tn_int(3), tn_float(0.1), NULL),
                        TN_LIST(VECTOR(4, 5), tn_int(6), tn_float(0.2), NULL)};
    tn_list *batch = tn_default_collate(items, 2);
    EXPECT_EQUAL(tn_list_get(batch, 0), MATRIX(2, 2, 1, 2, 4, 5));
    EXPECT_EQUAL(tn_list_get(batch, 1), INDICES(3, 6));
    EXPECT_EQUAL(tn_list_get(batch, 2), VECTOR_OF(TN_FLOAT64, 0.1, 0.2));
    EXPECT(tn_list_size(batch) == 4 && !tn_list_get(batch, 3));
}

static tn_list *collate_two(tn_list *first, tn_list *second) {
    return tn_default_collate((tn_list *[]){first, second}, 2);
}

TEST(items_that_do_not_match_are_refused) {
    tn_list *item = TN_LIST(VECTOR(1), VECTOR(2)), *named = tn_list_new();
    tn_list_append_named(named, "x", VECTOR(1));
    EXPECT_ERROR(collate_two(item, TN_LIST(VECTOR(1), VECTOR(2, 3))), TN_ERROR_SHAPE,
                 "default_collate: entry 1: stack");
    EXPECT_ERROR(collate_two(item, named), TN_ERROR_ARGUMENT, "one item has 2 entries, but another has 1");
    EXPECT_ERROR(collate_two(TN_LIST(VECTOR(1)), named), TN_ERROR_ARGUMENT, "entry 0: its name differs");
    EXPECT_ERROR(collate_two(item, TN_LIST(VECTOR(1), NULL)), TN_ERROR_ARGUMENT, "NULL in some items");
    EXPECT_ERROR(collate_two(item, NULL), TN_ERROR_HANDLE, "expected a list");
    EXPECT_ERROR(tn_default_collate(&item, 0), TN_ERROR_ARGUMENT, "`count`");
}
