/* Making groups and subgroups. */
#include "distributed/group/ranks.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *subgroups(tn_process_group *world, void *data) {
    (void)data;
    int rank = tn_get_rank(world);
    tn_process_group *reversed = tn_new_group(world, (int[]){3, 2, 1}, 3),
                     *ends = tn_new_group(world, (int[]){0, 3}, 2);
    REQUIRE(!tn_error() && !reversed == (rank == 0) && !ends == (rank == 1 || rank == 2));
    if (reversed) {
        tn_tensor *all = VECTOR(0, 0, 0);
        REQUIRE(tn_get_rank(reversed) == 3 - rank && tn_get_world_size(reversed) == 3);
        tn_all_gather(all, VECTOR(rank), reversed);
        REQUIRE_EQUAL(all, VECTOR(3, 2, 1));
        tn_process_group *inner = tn_new_group(reversed, (int[]){2}, 1);
        REQUIRE(!tn_error() && !inner == (rank != 1));
        tn_process_group_abort(reversed);
    }
    if (ends) {
        tn_tensor *x = VECTOR(rank + 1);
        tn_all_reduce(x, TN_COLLECTIVE_SUM, ends);
        REQUIRE_EQUAL(x, VECTOR(5));
    }
    REQUIRE_OK(tn_barrier(world));
    return NULL;
}

TEST(subgroups_have_their_own_ranks_and_fail_alone) {
    EXPECT_NO_PROBLEM(test_on_ranks(4, subgroups, NULL));
}

static const char *other_members(tn_process_group *world, void *data) {
    bool odd = tn_get_rank(world) == 1, repeats = *(const int *)data;
    tn_new_group(world, (int[]){0, !odd ? 1 : repeats ? 0 : 2}, 2);
    if (odd && repeats)
        return test_take_error(TN_ERROR_ARGUMENT, "rank 0 is listed twice");
    return test_take_error(TN_ERROR_PEER, repeats ? "rank 1 has an error" : "rank 1 has the ranks 0 2");
}

TEST_LOOP(ranks_must_list_the_same_members, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, other_members, &_i));
}

static const char *meet_in_a_file(tn_process_group *world, void *url) {
    tn_process_group_options options = tn_process_group_defaults();
    options.init_method = url;
    options.rank = 1 - tn_get_rank(world);
    options.world_size = 2;
    tn_tensor *x = VECTOR(tn_get_rank(world));
    tn_broadcast(x, 0, tn_init_process_group(&options));
    REQUIRE_EQUAL(x, VECTOR(1));
    return NULL;
}

TEST(a_group_can_meet_by_url) {
    char folder[] = P_tmpdir "/tensor-group-XXXXXX", url[sizeof folder + 16];
    EXPECT(mkdtemp(folder));
    snprintf(url, sizeof url, "file://%s/store", folder);
    EXPECT_NO_PROBLEM(test_on_ranks(2, meet_in_a_file, url));
    EXPECT(rmdir(folder) == 0);
}

static const char *choose_interface(tn_process_group *world, void *data) {
    (void)data;
    setenv("GLOO_SOCKET_IFNAME", "lo", true);
    REQUIRE_OK(tn_barrier(tn_new_group(world, (int[]){0, 1}, 2)));
    setenv("GLOO_SOCKET_IFNAME", "missing0", true);
    REQUIRE_ERROR(tn_new_group(world, (int[]){0, 1}, 2), TN_ERROR_IO, "missing0");
    return NULL;
}

TEST(the_environment_can_name_the_interface) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, choose_interface, NULL));
}

static const char *use_in_a_child(tn_process_group *world, void *data) {
    (void)data;
    int status = -1;
    pid_t child = test_fork();
    if (child == 0) {
        tn_barrier(world);
        _exit(test_take_error(TN_ERROR_STATE, "forked") || tn_free(world) != TN_OK);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    REQUIRE_OK(tn_barrier(world));
    return NULL;
}

TEST(a_forked_child_is_refused_and_does_no_harm) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, use_in_a_child, NULL));
}
