/* Worker threads: how far they run ahead, their errors, and ending them. */
#include "data/fixtures.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

struct progress {
    _Atomic int64_t started, taken;
    atomic_bool too_far;
};

static void wait_for(const _Atomic int64_t *counter, int64_t value) {
    while (*counter < value)
        sched_yield();
}

enum { WORKERS = 3, AHEAD = 2 * WORKERS };

static tn_list *watched_item(int64_t index, void *data) {
    struct progress *progress = data;
    if (index >= progress->taken + AHEAD)
        progress->too_far = true;
    progress->started++;
    return noisy_item(index, NULL);
}

TEST(workers_run_ahead_by_the_prefetch_factor_and_no_more) {
    struct progress progress = {0};
    tn_dataset *dataset = tn_dataset_new(100, watched_item, &progress, NULL);
    tn_loader *loader = tn_loader_new(dataset, OPTIONS(.batch_size = 1, .num_workers = WORKERS));
    for (int64_t i = 0; i < 10; i++) {
        progress.taken++;
        EXPECT_EQUAL(next_entry(loader, 0), INDICES((double)i));
        wait_for(&progress.started, i + 1 + AHEAD);
    }
    tn_free(loader);
    EXPECT(!progress.too_far && progress.started == 10 + AHEAD);
}

/* Each item waits for all that follow it, which only works if they all run at once. */
static tn_list *last_first(int64_t index, void *data) {
    _Atomic int64_t *finished = data;
    wait_for(finished, WORKERS - 1 - index);
    ++*finished;
    return noisy_item(index, NULL);
}

TEST(batches_come_in_order_whichever_is_done_first) {
    _Atomic int64_t finished = 0;
    tn_dataset *dataset = tn_dataset_new(WORKERS, last_first, &finished, NULL);
    tn_loader *loader = tn_loader_new(dataset, OPTIONS(.batch_size = 1, .num_workers = WORKERS));
    EXPECT_EQUAL(rest_of_epoch(loader, 0), INDICES(0, 1, 2));
}

static tn_list *flawed_item(int64_t index, void *repaired) {
    if (index == 5 || (index == 7 && !*(atomic_bool *)repaired))
        tn_error_set(TN_ERROR_IO, "cannot read %d.png", (int)index);
    return noisy_item(index, NULL);
}

TEST_LOOP(an_error_comes_when_its_batch_is_due_and_the_loader_goes_on, 2) {
    atomic_bool repaired = false;
    tn_dataset *dataset = tn_dataset_new(10, flawed_item, &repaired, NULL);
    tn_loader *loader = tn_loader_new(dataset, OPTIONS(.batch_size = 2, .num_workers = 4 * _i));
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(0, 1));
    EXPECT_EQUAL(next_entry(loader, 0), INDICES(2, 3));
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT_FAILURE(tn_loader_next(loader), NULL, TN_ERROR_IO,
                       "loader_next: batch 2 of epoch 0: item 5: cannot read 5.png");
    tn_loader_seek(loader, 0, tn_loader_position(loader) + 1);
    EXPECT_ERROR(tn_loader_next(loader), TN_ERROR_IO, "7.png");
    repaired = true;
    EXPECT_EQUAL(rest_of_epoch(loader, 0), INDICES(6, 7, 8, 9));
}

TEST_LOOP(a_batch_that_ran_out_of_memory_is_not_lost, 2) {
    tn_tensor *rows = tn_expand(TENSOR(TN_FLOAT64, TN_DIMS(2, 1), 3, 4), TN_DIMS(2, 3 << 20));
    tn_loader *loader = tn_loader_new(tn_tensor_dataset(TN_LIST(rows)), OPTIONS(.batch_size = 1, .num_workers = _i));
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    EXPECT_FAILURE(tn_loader_next(loader), NULL, TN_ERROR_MEMORY, "batch 0 of epoch 0");
    tn_memory_set_limit(test_device(), TN_NONE);
    EXPECT(tn_loader_position(loader) == 0);
    if (test_device().type == TN_DEVICE_CPU) /* the emulator would take seconds */
        EXPECT_EQUAL(tn_narrow(next_entry(loader, 0), 1, 0, 1), TENSOR(TN_FLOAT64, TN_DIMS(1, 1), 3));
}

TEST(an_order_too_large_for_memory_is_an_error) {
    tn_loader *loader = tn_loader_new(noisy_numbers(INT64_C(1) << 50), NULL);
    tn_memory_set_limit(tn_cpu(), INT64_C(1) << 30);
    EXPECT_FAILURE(tn_loader_next(loader), NULL, TN_ERROR_MEMORY, "loader_next");
}

/* The fixture finds any batch that is left behind. */
TEST_LOOP(a_loader_can_be_freed_in_mid_epoch, 20) {
    tn_loader *loader =
        tn_loader_new(noisy_numbers(2000), OPTIONS(.batch_size = 1 + 10 * _i, .num_workers = 1 + _i % 4));
    tn_tensor *kept = next_entry(loader, 0);
    tn_free(loader);
    EXPECT_EQUAL(kept, tn_arange(0, 1 + 10 * _i, 1, TN_INT64, tn_cpu()));
}

TEST_LOOP(a_forked_child_goes_on_from_the_same_batch, 10) {
    tn_loader_options *options = OPTIONS(.batch_size = 8, .shuffle = true, .num_workers = 2);
    tn_tensor *expected = tn_narrow(rest_of_epoch(tn_loader_new(noisy_numbers(64), options), 1), 0, 8, 56);
    tn_loader *loader = tn_loader_new(noisy_numbers(64), options), *unused = tn_loader_new(noisy_numbers(64), options);
    tn_loader_next(loader);
    tn_loader_next(unused);
    pid_t child = test_fork();
    if (child == 0)
        _exit(tn_free(unused) == TN_OK && tn_equal(rest_of_epoch(loader, 1), expected) ? 0 : 1);
    EXPECT_EQUAL(rest_of_epoch(loader, 1), expected);
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}
