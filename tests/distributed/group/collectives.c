/* The results of collectives on Gloo. The counts cover calls that ride on the ranks' agreement, that fit one segment of
   the ring, and that take several rounds of its lanes. */
#include "distributed/group/cases.h"

#include <time.h>

static const int world_sizes[] = {1, 2, 3, 5};

TEST_LOOP(every_collective_is_right, COUNT_OF(world_sizes)) {
    struct trial trial = {.counts = {0, 1, 67, 20011, world_sizes[_i] <= 3 ? 900001 : -1, -1}};
    EXPECT_NO_PROBLEM(test_on_ranks(world_sizes[_i], every_collective, &trial));
}

TEST_LOOP(every_op_and_dtype_is_right, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, every_op_and_dtype, &(struct trial){.counts = {_i ? 22003 : 67}}));
}

TEST(tensors_may_be_strided_or_overlap) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, strided_and_overlapping, &(struct trial){.counts = {20011}}));
}

TEST(messages_do_not_wait_behind_collectives) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, messages_both_ways, &(struct trial){.counts = {0, 3, 900001, -1}}));
}

static const char *tagged(tn_process_group *world, void *data) {
    (void)data;
    if (tn_get_rank(world) == 0) {
        tn_send_async(VECTOR(1, 2), 1, 7, world);
        tn_send_async(VECTOR(3), 1, INT32_MAX, world);
        return NULL; /* freeing the group finishes them */
    }
    tn_tensor *pair = VECTOR(0, 0), *single = VECTOR(0);
    tn_recv(single, 0, INT32_MAX, world);
    tn_recv(pair, 0, 7, world);
    REQUIRE_EQUAL(tn_cat(TN_LIST(pair, single), 0), VECTOR(1, 2, 3));
    return NULL;
}

TEST(tags_match_messages_out_of_order) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, tagged, NULL));
}

static const char *delicate_values(tn_process_group *world, void *data) {
    int64_t count = *(const int64_t *)data;
    int rank = tn_get_rank(world);
    tn_seed((uint64_t)rank);
    tn_tensor *x = tn_randn(TN_DIMS(count), TN_FLOAT32, tn_cpu());
    tn_all_reduce(x, TN_COLLECTIVE_AVG, world);
    tn_tensor *first = tn_clone(x);
    tn_broadcast(first, 0, world);
    REQUIRE(tn_equal(x, first));

    tn_tensor *halves = TENSOR(TN_FLOAT16, TN_DIMS(count), 60000);
    tn_all_reduce(halves, TN_COLLECTIVE_AVG, world);
    REQUIRE_EQUAL(halves, TENSOR(TN_FLOAT16, TN_DIMS(count), 60000));

    for (tn_collective_op op = TN_COLLECTIVE_MIN; op <= TN_COLLECTIVE_MAX; op++) {
        tn_tensor *y = TENSOR(TN_FLOAT32, TN_DIMS(count), rank == 0 ? NAN : 1, rank == 2 ? NAN : 1, 1);
        tn_all_reduce(y, op, world);
        REQUIRE_EQUAL(y, TENSOR(TN_FLOAT32, TN_DIMS(count), NAN, NAN, 1));
    }
    return NULL;
}

TEST_LOOP(ranks_get_the_same_bits_and_keep_extreme_values, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, delicate_values, &(int64_t){_i ? 20011 : 67}));
}

static const char *works(tn_process_group *world, void *data) {
    (void)data;
    tn_tensor *x = VECTOR(1, 2), *go = VECTOR(0);
    if (tn_get_rank(world) == 1)
        tn_recv(go, 0, 0, world);
    tn_work *work = tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world);
    if (tn_get_rank(world) == 0) {
        REQUIRE(!tn_work_is_completed(work));
        tn_send(go, 1, 0, world);
    }
    while (!tn_work_is_completed(work) && !tn_error())
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    REQUIRE(tn_work_wait(work) == TN_OK && tn_work_wait(work) == TN_OK && tn_work_is_completed(work));
    REQUIRE_EQUAL(x, VECTOR(2, 4));

    /* A work and its tensor may be freed while it runs, and a later call comes after it. */
    tn_scope scope = tn_scope_begin();
    tn_all_reduce_async(tn_ones(TN_DIMS(300000), TN_FLOAT32, tn_cpu()), TN_COLLECTIVE_SUM, world);
    tn_scope_end(scope);
    tn_all_reduce(x, TN_COLLECTIVE_PRODUCT, world);
    REQUIRE_EQUAL(x, VECTOR(4, 16));

    work = tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world);
    tn_error_set(TN_ERROR_USER, "unrelated");
    REQUIRE_ERROR(tn_work_wait(work), TN_ERROR_USER, "unrelated");
    REQUIRE_EQUAL(x, VECTOR(8, 32));
    REQUIRE_OK(tn_barrier(world));
    return NULL;
}

TEST(a_work_can_be_polled_waited_for_again_or_dropped) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, works, NULL));
}

static const char *numbers(tn_process_group *world, void *data) {
    (void)data;
    tn_tensor *real = tn_float(0.5), *whole = tn_int(1);
    tn_all_reduce(real, TN_COLLECTIVE_SUM, world);
    tn_all_reduce(whole, TN_COLLECTIVE_SUM, world);
    REQUIRE(tn_item(real) == 1 && tn_item_int(whole) == 2 && tn_item_int(tn_int(1)) == 1);
    return NULL;
}

TEST(numbers_are_tensors_too) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, numbers, NULL));
}

static const char *tape(tn_process_group *world, void *data) {
    (void)data;
    tn_tensor *weight = test_leaf(VECTOR(1, 2)), *loss = tn_sum(tn_mul(weight, weight));
    REQUIRE_OK(tn_broadcast(weight, 0, world));
    REQUIRE(tn_is_leaf(weight));
    if (tn_get_rank(world) == 0)
        REQUIRE_OK(tn_backward(loss));
    else
        REQUIRE_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "modified");
    return NULL;
}

TEST(the_tape_notices_a_write_but_not_a_read) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, tape, NULL));
}
