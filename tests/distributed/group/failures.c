/* Peers that disagree, fail, die or freeze. Unless a test is about the timeout, that is a minute, and the error that it
   expects is not a timeout. */
#include "distributed/group/ranks.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static tn_tensor *zeros(int64_t count) {
    return tn_zeros(TN_DIMS(count), TN_FLOAT32, tn_cpu());
}

static void pause_for(long milliseconds) {
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

/* ---- Disagreement ---- */

static const char *const differences[] = {"of 4 float32",  "of 300000 float32",
                                          "of 4 int32",    "(max)",
                                          "calls barrier", "calls broadcast of 4 float32 with root 2"};

static const char *disagree(tn_process_group *world, void *data) {
    int way = *(const int *)data;
    bool odd = tn_get_rank(world) == 2;
    tn_tensor *x = way < 2 && odd    ? zeros(way ? 300000 : 5)
                   : way == 2 && odd ? VECTOR_OF(TN_INT32, 0, 0, 0, 0)
                                     : zeros(4);
    if (way == 5)
        tn_broadcast(x, odd ? 2 : 0, world);
    else if (way == 4 && odd)
        tn_barrier(world);
    else
        tn_all_reduce(x, way == 3 && odd ? TN_COLLECTIVE_MAX : TN_COLLECTIVE_SUM, world);
    REQUIRE_NO_PROBLEM(test_take_error(TN_ERROR_PEER, differences[way]));
    REQUIRE_ERROR(tn_barrier(world), TN_ERROR_PEER, "the group was aborted");
    return NULL;
}

TEST_LOOP(every_rank_learns_how_they_disagree, COUNT_OF(differences)) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, disagree, &_i));
}

static const char *disagree_in_pairs(tn_process_group *world, void *data) {
    int way = *(const int *)data, rank = tn_get_rank(world);
    if (way == 3)
        tn_all_to_all(zeros(2), zeros(rank ? 3 : 2), NULL, rank ? (int64_t[]){2, 1} : NULL, world);
    else if (rank == 0)
        tn_send(way == 2 ? VECTOR_OF(TN_INT32, 1, 2) : zeros(way ? 1 : 300000), 1, 0, world);
    else
        tn_work_wait(tn_recv_async(zeros(2), 0, 0, world));
    REQUIRE_NO_PROBLEM(test_take_error(TN_ERROR_PEER, "the ranks disagree"));
    return NULL;
}

TEST_LOOP(both_ends_learn_that_a_message_or_a_split_differs, 4) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, disagree_in_pairs, &_i));
}

/* ---- Aborting ---- */

static const char *one_fails(tn_process_group *world, void *data) {
    (void)data;
    tn_tensor *x = zeros(4);
    if (tn_get_rank(world) == 1)
        tn_error_set(TN_ERROR_USER, "no data");
    REQUIRE(tn_all_reduce(x, TN_COLLECTIVE_SUM, world) != TN_OK);
    if (tn_get_rank(world) != 1)
        return test_take_error(TN_ERROR_PEER, "all_reduce");
    REQUIRE_NO_PROBLEM(test_take_error(TN_ERROR_USER, "no data"));
    REQUIRE_ERROR(tn_barrier(world), TN_ERROR_STATE, "aborted: no data");
    return NULL;
}

TEST(a_pending_error_releases_the_peers) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, one_fails, NULL));
}

static void *abort_soon(void *group) {
    pause_for(20);
    tn_process_group_abort(group);
    return NULL;
}

static const char *abort_while_waiting(tn_process_group *world, void *data) {
    (void)data;
    if (tn_get_rank(world) == 1) {
        REQUIRE_ERROR(tn_recv(zeros(1), 0, 0, world), TN_ERROR_PEER, "rank 0");
        return NULL;
    }
    tn_work *first = tn_barrier_async(world), *queued = tn_barrier_async(world);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, abort_soon, world) == 0);
    tn_work_wait(queued);
    pthread_join(thread, NULL);
    REQUIRE_NO_PROBLEM(test_take_error(TN_ERROR_PEER, "aborted"));
    for (int again = 0; again < 2; again++)
        REQUIRE_ERROR(tn_work_wait(first), TN_ERROR_PEER, "aborted");
    return NULL;
}

TEST(another_thread_can_abort) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, abort_while_waiting, NULL));
}

/* ---- Lost peers ---- */

struct blow {
    int signal;
    long delay;
};

static void *strike(void *data) {
    const struct blow *blow = data;
    pause_for(blow->delay);
    kill(getpid(), blow->signal);
    return NULL;
}

/* The last rank is struck in mid-transfer, while the others send to it. */
static const char *lose_a_peer(tn_process_group *world, void *data) {
    const struct blow *blow = data;
    int last = tn_get_world_size(world) - 1;
    tn_tensor *x = zeros(2 << 20);
    REQUIRE_OK(tn_barrier(world));
    time_t start = time(NULL);
    pthread_t thread;
    if (tn_get_rank(world) == last)
        pthread_create(&thread, NULL, strike, data);
    while (!tn_error()) {
        if (blow->delay % 2)
            tn_all_reduce(x, TN_COLLECTIVE_SUM, world);
        else if (tn_get_rank(world) == last)
            tn_recv(x, 0, 0, world);
        else
            tn_send(x, last, 0, world);
    }
    REQUIRE(time(NULL) - start < 15);
    /* A survivor that times out first releases the other. */
    bool timed_out = tn_error_code() == TN_ERROR_TIMEOUT;
    REQUIRE(blow->signal == SIGKILL ? !timed_out : timed_out || last > 1);
    REQUIRE_NO_PROBLEM(test_take_error(timed_out ? TN_ERROR_TIMEOUT : TN_ERROR_PEER, "rank"));
    REQUIRE(tn_barrier(world) != TN_OK);
    tn_error_clear();
    return NULL;
}

TEST_LOOP(a_killed_peer_is_an_error_at_once, 8) {
    int size = _i % 2 ? 3 : 2;
    test_job job = {size, .casualties = 1u << (size - 1)};
    EXPECT_NO_PROBLEM(test_on_job(job, lose_a_peer, &(struct blow){SIGKILL, 10 + _i}));
}

TEST_LOOP(a_frozen_peer_is_an_error_at_the_timeout, 2) {
    test_job job = {2 + _i, .timeout = 1, .casualties = 2u << _i};
    EXPECT_NO_PROBLEM(test_on_job(job, lose_a_peer, &(struct blow){SIGSTOP, 10 + _i}));
}

static const char *leave_work_behind(tn_process_group *world, void *data) {
    (void)data;
    REQUIRE_OK(tn_barrier(world));
    if (tn_get_rank(world) == 1)
        raise(SIGSTOP);
    tn_all_reduce_async(zeros(300000), TN_COLLECTIVE_SUM, world);
    tn_recv_async(zeros(1), 1, 0, world);
    return NULL;
}

TEST(a_group_can_be_freed_with_work_for_a_frozen_peer) {
    EXPECT_NO_PROBLEM(test_on_job((test_job){2, .timeout = 1, .casualties = 2}, leave_work_behind, NULL));
}

static const char *outlive_a_peer(tn_process_group *world, void *data) {
    (void)data;
    REQUIRE_OK(tn_barrier(world));
    tn_tensor *x = VECTOR(tn_get_rank(world));
    if (tn_get_rank(world) == 1) {
        pause_for(150);
        tn_send(x, 0, 0, world);
    } else if (tn_get_rank(world) == 0) {
        tn_recv(x, 1, 0, world);
        REQUIRE_EQUAL(x, VECTOR(1));
    }
    return NULL;
}

TEST(a_rank_that_has_finished_may_leave) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, outlive_a_peer, NULL));
}
