/* Each kind of sampler. */
#include "data/fixtures.h"

static tn_tensor *range(int64_t count) {
    return tn_arange(0, count, 1, TN_INT64, tn_cpu());
}

static tn_tensor *draw(tn_sampler *sampler) {
    return tn_sampler_indices(sampler, 0);
}

static int64_t count_of(tn_tensor *indices, int64_t index) {
    return tn_item_int(tn_sum(tn_eq(indices, tn_int(index))));
}

TEST(sequential_and_random_samplers_give_each_index_once) {
    EXPECT_EQUAL(draw(tn_sequential_sampler(4)), INDICES(0, 1, 2, 3));
    tn_sampler *sampler = tn_random_sampler(30);
    tn_tensor *first = draw(sampler);
    EXPECT_EQUAL(sorted(first), range(30));
    EXPECT(!tn_equal(first, range(30)) && !tn_equal(first, draw(sampler)));
    EXPECT(tn_numel(draw(tn_random_sampler(0))) == 0 && tn_numel(draw(tn_random_sampler_with(0, true, 0))) == 0);
}

TEST(more_samples_than_items_come_from_one_shuffle_after_another) {
    tn_tensor *indices = draw(tn_random_sampler_with(10, false, 24)), *last = tn_narrow(indices, 0, 20, 4);
    EXPECT_EQUAL(sorted(tn_narrow(indices, 0, 0, 10)), range(10));
    EXPECT_EQUAL(sorted(tn_narrow(indices, 0, 10, 10)), range(10));
    EXPECT(tn_numel(indices) == 24 && equal_pairs(last, last) == 4 && equal_pairs(last, range(10)) == 4);
}

TEST(samples_with_replacement_repeat) {
    tn_tensor *indices = draw(tn_random_sampler_with(50, true, TN_NONE));
    EXPECT(equal_pairs(indices, range(50)) == 50 && equal_pairs(indices, indices) > 50);
}

TEST(a_subset_sampler_shuffles_its_indices) {
    tn_tensor *given = tn_arange(100, 160, 3, TN_INT64, test_device());
    tn_tensor *indices = tn_to_device(draw(tn_subset_random_sampler(given)), test_device());
    EXPECT_EQUAL(sorted(indices), given);
    EXPECT(!tn_equal(indices, given));
}

TEST(a_weighted_sampler_follows_its_weights) {
    tn_tensor *indices = draw(tn_weighted_random_sampler(INDICES(1, 0, 3), 4000, true));
    EXPECT(count_of(indices, 1) == 0 && count_of(indices, 0) + count_of(indices, 2) == 4000);
    EXPECT(count_of(indices, 0) > 890 && count_of(indices, 0) < 1110); /* four deviations */
    EXPECT_EQUAL(sorted(draw(tn_weighted_random_sampler(test_leaf(VECTOR(9, 0, 0.1)), 2, false))), INDICES(0, 2));
}

static tn_tensor *share(int64_t length, int64_t replicas, int64_t rank, bool drop_last) {
    return draw(tn_distributed_sampler(tn_sequential_sampler(length), replicas, rank, 0, drop_last));
}

TEST(shares_are_padded_or_cut_to_one_length) {
    EXPECT_EQUAL(share(7, 3, 0, false), INDICES(0, 3, 6));
    EXPECT_EQUAL(share(7, 3, 2, false), INDICES(2, 5, 1));
    EXPECT_EQUAL(share(7, 3, 0, true), INDICES(0, 3));
    EXPECT_EQUAL(share(2, 8, 7, false), INDICES(1));
    EXPECT(tn_numel(share(2, 8, 0, true)) == 0 && tn_numel(share(0, 2, 1, false)) == 0);
}

TEST(processes_agree_on_a_shuffle_whatever_their_loaders_seeds) {
    tn_tensor *shares[2][2];
    for (int rank = 0; rank < 2; rank++) {
        tn_sampler *sampler = tn_distributed_sampler(tn_random_sampler(40), 2, rank, 5, false);
        tn_loader *loader = tn_loader_new(numbers(0, 40), OPTIONS(.batch_size = 8, .sampler = sampler, .seed = rank));
        for (int epoch = 0; epoch < 2; epoch++)
            shares[epoch][rank] = rest_of_epoch(loader, 0);
    }
    for (int epoch = 0; epoch < 2; epoch++)
        EXPECT_EQUAL(sorted(tn_cat(tn_list_from(shares[epoch], 2), 0)), range(40));
    EXPECT(!tn_equal(shares[0][0], shares[1][0]));
}

static tn_tensor *from_the_epoch(int64_t epoch, void *unused) {
    (void)unused;
    return tn_arange(epoch, epoch + 2, 1, TN_INT32, test_device());
}

TEST(your_own_sampler_gets_the_epoch_and_its_indices_are_checked) {
    int destroyed = 0;
    tn_sampler *sampler = tn_sampler_new(from_the_epoch, &destroyed, test_count_call);
    tn_loader *loader = tn_loader_new(numbers(10, 3), OPTIONS(.batch_size = 2, .sampler = sampler));
    tn_free(sampler);
    EXPECT_EQUAL(rest_of_epoch(loader, 0), INDICES(10, 11));
    EXPECT_EQUAL(rest_of_epoch(loader, 0), INDICES(11, 12));
    EXPECT_ERROR(tn_loader_next(loader), TN_ERROR_INDEX, "loader_next: the sampler's result: index 3 is out of range");
    EXPECT_FAILURE(tn_loader_batch_count(loader), -1, TN_ERROR_INDEX, "loader_batch_count");
    tn_free(loader);
    EXPECT(destroyed == 1);
    EXPECT_ERROR(tn_sampler_new(NULL, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "`sample` is NULL");
    EXPECT(destroyed == 2);
}

static tn_list *given_batches(int64_t epoch, void *batches) {
    return epoch == 0 ? batches : NULL;
}

static tn_loader *loader_of_batches(tn_list *batches) {
    tn_sampler *sampler = tn_batch_sampler_new(given_batches, batches, NULL);
    return tn_loader_new(numbers(10, 5), OPTIONS(.batch_size = 1, .sampler = sampler));
}

TEST(a_batch_sampler_chooses_the_batches) {
    tn_loader *loader = loader_of_batches(TN_LIST(INDICES(4), INDICES(0, 3, 1)));
    EXPECT(tn_loader_batch_count(loader) == 2);
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(14));
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(10, 13, 11));
    EXPECT(!tn_loader_next(loader) && !tn_error());
    EXPECT_ERROR(tn_loader_next(loader), TN_ERROR_USER, "the sampler's function gave NULL");
    EXPECT(tn_loader_batch_count(loader_of_batches(tn_list_new())) == 0);
}

TEST(bad_uses_of_a_batch_sampler_are_refused) {
    tn_tensor *none = tn_empty(TN_DIMS(0), TN_INT64, tn_cpu());
    EXPECT_ERROR(tn_loader_next(loader_of_batches(TN_LIST(INDICES(1), none))), TN_ERROR_SHAPE, "batch 1 is empty");
    EXPECT_ERROR(tn_loader_next(loader_of_batches(TN_LIST(VECTOR(1)))), TN_ERROR_DTYPE, "must be integers");
    tn_sampler *sampler = tn_batch_sampler_new(given_batches, NULL, NULL);
    EXPECT_ERROR(tn_loader_new(numbers(0, 1), OPTIONS(.batch_size = 2, .sampler = sampler)), TN_ERROR_ARGUMENT,
                 "leave out `batch_size`");
    EXPECT_ERROR(tn_distributed_sampler(sampler, 2, 0, 0, false), TN_ERROR_ARGUMENT, "a batch sampler");
}

TEST(bad_settings_are_refused) {
    tn_sampler *sampler = tn_sequential_sampler(3);
    EXPECT_ERROR(tn_sequential_sampler(-1), TN_ERROR_ARGUMENT, "`length` must be at least 0, but is -1");
    EXPECT_ERROR(tn_random_sampler_with(0, true, 1), TN_ERROR_ARGUMENT, "`length` must be at least 1");
    EXPECT_ERROR(tn_random_sampler_with(3, false, -2), TN_ERROR_ARGUMENT, "`num_samples`");
    EXPECT_ERROR(tn_subset_random_sampler(VECTOR(1)), TN_ERROR_DTYPE, "subset_random_sampler");
    EXPECT_ERROR(tn_weighted_random_sampler(VECTOR(1, -1), 1, true), TN_ERROR_ARGUMENT, "weighted_random_sampler");
    EXPECT_ERROR(tn_weighted_random_sampler(MATRIX(1, 1, 1), 1, true), TN_ERROR_SHAPE, "must be a vector");
    EXPECT_ERROR(tn_weighted_random_sampler(VECTOR(1, 1), 3, false), TN_ERROR_ARGUMENT, "from 1 to 2, but is 3");
    EXPECT_ERROR(tn_weighted_random_sampler(VECTOR(1, 1), 0, true), TN_ERROR_ARGUMENT, "`num_samples`");
    EXPECT_ERROR(tn_distributed_sampler(sampler, 0, 0, 0, false), TN_ERROR_ARGUMENT, "`num_replicas`");
    EXPECT_ERROR(tn_distributed_sampler(sampler, 2, 2, 0, false), TN_ERROR_ARGUMENT, "`rank` must be from 0 to 1");
    EXPECT_ERROR(tn_sampler_indices(sampler, -1), TN_ERROR_ARGUMENT, "`epoch`");
    for (int depth = 0; depth < 256; depth++)
        sampler = tn_distributed_sampler(sampler, 1, 0, 0, false);
    EXPECT_EQUAL(draw(sampler), INDICES(0, 1, 2));
    EXPECT_ERROR(tn_distributed_sampler(sampler, 1, 0, 0, false), TN_ERROR_ARGUMENT, "at most 256 deep");
}
