/* The caching allocator, as tensors and its statistics show it. Large blocks are never touched, so they cost nothing.
 */
#include "support/test.h"

#include <stdlib.h>

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)

static tn_tensor *take(int64_t bytes) {
    return tn_empty(TN_DIMS(bytes), TN_UINT8, tn_cpu());
}

static char *address_of(tn_tensor *tensor) {
    return tn_data_ptr(tensor);
}

static tn_memory_stats stats(void) {
    tn_memory_stats found = {.size = sizeof found};
    EXPECT(tn_memory_get_stats(tn_cpu(), &found) == TN_OK);
    return found;
}

static void expect_all_returned(void) {
    tn_memory_trim(tn_cpu());
    EXPECT(stats().allocated == 0 && stats().reserved == 0 && stats().segments == 0);
}

TEST(statistics_follow_use) {
    expect_all_returned();
    tn_memory_reset_peaks(tn_cpu());
    tn_tensor *small = take(1), *large = take(30 * MIB);
    EXPECT(stats().allocated == 512 + 30 * MIB && stats().reserved == 32 * MIB && stats().segments == 2);
    tn_free(large);
    EXPECT(tn_memory_allocated(tn_cpu()) == 512 && tn_memory_reserved(tn_cpu()) == 32 * MIB);
    tn_memory_trim(tn_cpu());
    EXPECT(stats().reserved == 2 * MIB && stats().peak_allocated == 512 + 30 * MIB &&
           stats().peak_reserved == 32 * MIB);
    tn_free(small);
    expect_all_returned();
}

TEST(the_smallest_block_that_fits_is_taken) {
    expect_all_returned();
    tn_tensor *blocks[] = {take(60 * MIB), take(30 * MIB), take(40 * MIB)};
    char *best = address_of(blocks[2]);
    for (int i = 0; i < COUNT_OF(blocks); i++)
        tn_free(blocks[i]);
    EXPECT(address_of(take(35 * MIB)) == best);
}

TEST_LOOP(blocks_split_and_merge_in_any_order, 3) {
    expect_all_returned();
    tn_tensor *whole = take(90 * MIB), *parts[3];
    char *start = address_of(whole);
    tn_free(whole);
    for (int i = 0; i < 3; i++) {
        parts[i] = take(30 * MIB);
        EXPECT(address_of(parts[i]) == start + i * (30 * MIB));
    }
    for (int i = 0; i < 3; i++)
        tn_free(parts[(i + _i) % 3]);
    EXPECT(address_of(take(90 * MIB)) == start && stats().segments == 1);
}

TEST(a_small_tensor_cannot_pin_a_large_segment) {
    expect_all_returned();
    tn_free(take(50 * MIB));
    take(100);
    tn_memory_trim(tn_cpu());
    EXPECT(stats().reserved == 2 * MIB);
}

TEST(an_oversize_block_serves_only_a_close_match_and_is_not_split) {
    expect_all_returned();
    tn_tensor *huge = take(240 * MIB);
    char *start = address_of(huge);
    tn_free(huge);
    tn_tensor *far = take(210 * MIB);
    EXPECT(address_of(far) != start);
    EXPECT(address_of(take(230 * MIB)) == start && stats().allocated == (240 + 210) * MIB);
    EXPECT_ERROR(tn_memory_set_oversize(tn_cpu(), 20 * MIB), TN_ERROR_ARGUMENT, "not over 20 MiB");
}

TEST(oversize_blocks_are_released_first) {
    expect_all_returned();
    tn_tensor *huge = take(240 * MIB), *modest = take(40 * MIB);
    tn_free(huge);
    tn_free(modest);
    tn_memory_set_limit(tn_cpu(), 300 * MIB);
    int64_t retries = stats().retries;
    EXPECT(take(100 * MIB) && stats().reserved == (100 + 40) * MIB && stats().retries == retries + 1);
}

/* Each round frees a huge temporary and then keeps a small result. At most 330 MiB is ever in use. */
static bool replay_huge_and_small(void) {
    tn_memory_set_limit(tn_cpu(), 400 * MIB);
    for (int round = 0; round < 5 && !tn_error(); round++) {
        tn_free(take((250 + 10 * round) * MIB));
        take(8 * MIB);
    }
    return !tn_error();
}

TEST(the_oversize_rule_keeps_room_for_huge_requests) {
    expect_all_returned();
    tn_scope scope = tn_scope_begin();
    EXPECT(replay_huge_and_small());
    tn_scope_end(scope);

    expect_all_returned();
    tn_memory_set_oversize(tn_cpu(), TN_NONE);
    EXPECT_FAILURE(replay_huge_and_small(), false, TN_ERROR_MEMORY,
                   "asked for 260.00 MiB, with 8.00 MiB in use and 242.00 MiB cached");
}

TEST(a_refusal_says_why_and_the_program_carries_on) {
    expect_all_returned();
    int64_t refusals = stats().refusals;
    tn_memory_set_limit(tn_cpu(), 25 * MIB);
    tn_tensor *held = take(4 * MIB);
    EXPECT_FAILURE(take(30 * MIB), NULL, TN_ERROR_MEMORY,
                   "out of memory on cpu: asked for 30.00 MiB, with 4.00 MiB in use and 16.00 MiB cached; the limit is "
                   "25.00 MiB");
    EXPECT(stats().refusals == refusals + 1);
    tn_free(held);
    EXPECT(take(24 * MIB));
    tn_memory_set_limit(tn_cpu(), TN_NONE);
    EXPECT_FAILURE(take(INT64_C(1) << 60), NULL, TN_ERROR_MEMORY, "asked for 1.00 EiB");
    EXPECT_ERROR(tn_memory_set_limit(tn_cpu(), -1), TN_ERROR_ARGUMENT, "negative");
}

static double training_step(void) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *weight = test_leaf(tn_ones(TN_DIMS(8, 3, 3, 3), TN_FLOAT32, tn_cpu()));
    tn_tensor *head = test_leaf(tn_zeros(TN_DIMS(4, 8 * 6 * 6), TN_FLOAT32, tn_cpu()));
    tn_tensor *images = tn_ones(TN_DIMS(4, 3, 12, 12), TN_FLOAT32, tn_cpu());
    tn_tensor *features = tn_flatten(tn_max_pool2d(tn_relu(tn_conv2d(images, weight, NULL, 1, 1)), 2), 1, -1);
    tn_tensor *labels = tn_zeros(TN_DIMS(4), TN_INT64, tn_cpu());
    tn_backward(tn_cross_entropy(tn_linear(features, head, NULL), labels, TN_REDUCE_MEAN));
    double largest = tn_item(tn_max(tn_grad(head)));
    tn_scope_end(scope);
    return largest;
}

TEST(a_steady_loop_asks_the_system_for_nothing) {
    training_step();
    int64_t asked = stats().system_allocations;
    for (int i = 0; i < 20; i++)
        training_step();
    EXPECT(!tn_error() && stats().system_allocations == asked);
}

/* Raising the limit a block at a time makes one allocation after another the first to be refused. */
TEST(a_refusal_anywhere_in_a_step_leaks_nothing) {
    double expected = training_step();
    int64_t handles = tn_live_handles(), limit = 0;
    for (;; limit += 512) {
        expect_all_returned();
        tn_memory_set_limit(tn_cpu(), limit);
        double found = training_step();
        if (!tn_error()) {
            EXPECT(found == expected);
            break;
        }
        EXPECT_ERROR(0, TN_ERROR_MEMORY, "out of memory on cpu");
        EXPECT(tn_live_handles() == handles);
    }
    EXPECT(limit > 32 * KIB);
}

/* ---- A random run ---- */

enum { SLOTS = 48, STEPS = 5000 };

struct held {
    tn_tensor *tensor;
    char *start;
    int64_t bytes;
};

static void check_invariants(const struct held *slots, int64_t limit) {
    int64_t asked = 0, slack = 0;
    for (const struct held *a = slots; a < slots + SLOTS; a++) {
        if (!a->tensor)
            continue;
        asked += a->bytes;
        slack += a->bytes <= MIB ? 512 : a->bytes < 20 * MIB ? MIB + 512 : 22 * MIB;
        EXPECT((uintptr_t)a->start % 512 == 0);
        for (const struct held *b = slots; b < a; b++)
            EXPECT(!b->tensor || a->start + a->bytes <= b->start || b->start + b->bytes <= a->start);
    }
    tn_memory_stats now = stats();
    EXPECT(asked <= now.allocated && now.allocated <= asked + slack);
    EXPECT(now.allocated <= now.reserved && now.reserved <= limit);
    EXPECT(now.allocated <= now.peak_allocated && now.reserved <= now.peak_reserved);
}

static void turn_over(struct held *slot, char mark) {
    if (slot->tensor) {
        EXPECT(*slot->start == mark);
        tn_free(slot->tensor);
        slot->tensor = NULL;
        return;
    }
    /* Sizes are spread evenly over the powers of two, from 1 byte to 64 MiB. */
    slot->bytes = (int64_t)exp2(26 * drand48());
    slot->tensor = take(slot->bytes);
    if (!slot->tensor) {
        EXPECT_ERROR(0, TN_ERROR_MEMORY, "out of memory");
        return;
    }
    slot->start = address_of(slot->tensor);
    *slot->start = mark;
}

TEST_LOOP(invariants_hold_through_random_requests, 2) {
    int64_t limit = _i == 0 ? 4096 * MIB : 120 * MIB;
    struct held slots[SLOTS] = {0};
    expect_all_returned();
    int64_t refusals = stats().refusals;
    tn_memory_set_limit(tn_cpu(), limit);
    tn_memory_set_oversize(tn_cpu(), 40 * MIB);
    srand48(_i);
    tn_scope scope = tn_scope_begin();
    for (int step = 0; step < STEPS; step++) {
        int chosen = (int)(lrand48() % SLOTS);
        turn_over(&slots[chosen], (char)chosen);
        if (lrand48() % 500 == 0)
            tn_memory_trim(tn_cpu());
        check_invariants(slots, limit);
    }
    tn_scope_end(scope);
    EXPECT((stats().refusals > refusals) == (_i == 1));
    expect_all_returned();
}
