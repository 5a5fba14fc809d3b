/* The caching allocator on a GPU: blocks belong to streams, and the cache gives way before memory runs out. */
#include "cuda/gpu.h"

static tn_memory_stats statistics(void) {
    tn_memory_stats stats = {.size = sizeof stats};
    EXPECT_OK(tn_memory_get_stats(test_device(), &stats));
    return stats;
}

static tn_tensor *take_bytes(int64_t bytes) {
    return tn_empty(TN_DIMS(bytes), TN_UINT8, test_device());
}

/* The address of a block that is freed at once. */
static void *next_address(int64_t bytes) {
    tn_tensor *tensor = take_bytes(bytes);
    void *address = tn_data_ptr(tensor);
    tn_free(tensor);
    return address;
}

TEST(statistics_follow_blocks_and_segments) {
    tn_memory_trim(test_device());
    tn_memory_reset_peaks(test_device());
    tn_memory_stats before = statistics();
    tn_tensor *small = take_bytes(1), *large = take_bytes(30 * MIB);
    EXPECT(statistics().allocated == before.allocated + 512 + 30 * MIB);
    EXPECT((uintptr_t)tn_data_ptr(small) % 512 == 0);
    tn_free(small);
    tn_free(large);
    EXPECT(statistics().peak_allocated == before.allocated + 512 + 30 * MIB);
    EXPECT(statistics().reserved >= before.reserved + 30 * MIB);
    tn_memory_trim(test_device());
    EXPECT(statistics().reserved == before.reserved && statistics().segments == before.segments);
}

TEST(a_block_is_reused_at_once_on_its_own_stream_and_on_no_other) {
    tn_stream *stream = tn_current_stream(test_device());
    tn_tensor *x = tn_full(TN_DIMS(1000), tn_int(1), TN_UINT8, test_device());
    void *address = tn_data_ptr(x);
    hold_back(stream);
    tn_tensor *total = tn_sum(x);
    tn_free(x);

    tn_scope scope = tn_scope_begin();
    tn_set_stream(tn_stream_new(test_device(), 0));
    EXPECT(next_address(1000) != address);
    tn_scope_end(scope);

    tn_tensor *successor = tn_zeros(TN_DIMS(1000), TN_UINT8, test_device());
    EXPECT(tn_data_ptr(successor) == address);
    EXPECT(tn_item_int(total) == 1000);
}

/* Queues the sum of a new tensor of ones on the other stream, and frees the tensor. */
static tn_tensor *sum_on(tn_stream *side, int64_t bytes, void **address) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *x = take_bytes(bytes), *start = tn_narrow(x, 0, 0, 1000);
    *address = tn_data_ptr(x);
    tn_fill_(start, tn_int(1));
    tn_stream_wait_stream(side, tn_current_stream(test_device()));
    tn_record_stream(start, side);
    tn_set_stream(side);
    hold_back(side);
    return tn_scope_end_with(scope, tn_sum(start));
}

TEST(record_stream_delays_reuse_until_the_other_stream_is_done) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    void *address = NULL;
    tn_memory_trim(test_device());
    tn_tensor *total = sum_on(side, 12 * MIB, &address), *successor = take_bytes(12 * MIB);
    tn_zero_(tn_narrow(successor, 0, 0, 1000));
    tn_stream_synchronize(tn_current_stream(test_device()));
    EXPECT(!is_still_busy(side) || tn_data_ptr(successor) != address);
    tn_stream_synchronize(side);
    EXPECT(tn_item_int(total) == 1000);
    EXPECT(tn_data_ptr(successor) == address || next_address(12 * MIB) == address);
}

TEST(a_request_that_finds_no_room_waits_for_other_streams) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    void *address = NULL;
    tn_memory_trim(test_device());
    tn_tensor *total = sum_on(side, 12 * MIB, &address);
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    tn_tensor *successor = take_bytes(12 * MIB);
    EXPECT(tn_data_ptr(successor) == address);
    tn_zero_(tn_narrow(successor, 0, 0, 1000));
    EXPECT(tn_item_int(total) == 1000);
}

TEST(the_cache_is_released_before_a_request_is_refused) {
    tn_memory_trim(test_device());
    tn_memory_stats before = statistics();
    tn_memory_set_limit(test_device(), before.reserved + 64 * MIB);
    tn_scope scope = tn_scope_begin();
    tn_set_stream(tn_stream_new(test_device(), 0));
    tn_zero_(tn_narrow(take_bytes(40 * MIB), 0, 0, 1000));
    tn_scope_end(scope);

    EXPECT_OK(take_bytes(50 * MIB));
    EXPECT(statistics().retries > before.retries && statistics().refusals == before.refusals);
    EXPECT_ERROR(take_bytes(50 * MIB), TN_ERROR_MEMORY, "out of memory on cuda:0: asked for 50.00 MiB");
    EXPECT(statistics().refusals == before.refusals + 1);
}

TEST(the_cache_gives_way_when_the_device_itself_is_full) {
    SKIP_UNLESS(is_emulated(), "a device that no other program shares");
    int64_t free_bytes = 0;
    tn_memory_trim(test_device());
    tn_memory_info(test_device(), &free_bytes, NULL);
    int64_t retries = statistics().retries;
    tn_free(take_bytes(free_bytes / 2));
    EXPECT_OK(take_bytes(free_bytes / 4 * 3));
    EXPECT(statistics().retries > retries);
}

TEST(the_device_works_on_after_it_has_refused_a_request) {
    int64_t free_bytes = 0, total_bytes = 0;
    EXPECT_OK(tn_memory_info(test_device(), &free_bytes, &total_bytes));
    EXPECT(free_bytes > 0 && free_bytes <= total_bytes);
    EXPECT_ERROR(take_bytes(2 * total_bytes), TN_ERROR_MEMORY, "out of memory on cuda:0");
    EXPECT_EQUAL(tn_neg(VECTOR(1, 2)), VECTOR(-1, -2));
}
