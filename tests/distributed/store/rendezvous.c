/* Rendezvous, with threads for ranks. tensor-run.sh does it with processes. */
#include "support.h"

#include <stdlib.h>

static void clear_environment(void) {
    static const char *const names[] = {"RANK",
                                        "WORLD_SIZE",
                                        "LOCAL_RANK",
                                        "MASTER_ADDR",
                                        "MASTER_PORT",
                                        "TORCHELASTIC_USE_AGENT_STORE",
                                        "TORCHELASTIC_RUN_ID"};
    for (int i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
}

static tn_text url_for(int port) {
    tn_text url;
    char text[16];
    snprintf(text, sizeof text, "%d", port);
    clear_environment();
    setenv("MASTER_ADDR", LOOPBACK, true);
    setenv("MASTER_PORT", text, true);
    snprintf(url.text, sizeof url.text, "tcp://" LOOPBACK ":%d", port);
    return url;
}

static tn_store *meet(const char *url, int rank, int world_size, double timeout) {
    return tn_rendezvous(url, &rank, &world_size, timeout);
}

enum { WORLD = 3, ROUNDS = 5 };

/* Each round must find an empty store, and the same one as the other ranks do. */
static const char *meet_repeatedly(int rank, void *url) {
    for (int round = 0; round < ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_store *store = meet(url, rank, WORLD, PATIENT);
        int64_t arrived = 0;
        tn_store_add(store, "arrived", 1, &arrived);
        if (arrived == WORLD)
            set_text(store, "all", "");
        tn_store_wait(store, KEYS("all"), PATIENT);
        tn_scope_end(scope);
        if (arrived > WORLD)
            return "a key of an earlier round is visible";
    }
    return NULL;
}

TEST(ranks_meet_by_each_kind_of_url) {
    int port, holder = reserve_port(&port);
    EXPECT_NO_PROBLEM(test_on_threads(WORLD, meet_repeatedly, url_for(port).text));
    EXPECT_NO_PROBLEM(test_on_threads(WORLD, meet_repeatedly, NULL));
    close(holder);
    char url[400];
    tn_text path = fresh_path();
    snprintf(url, sizeof url, "file://%s", path.text);
    EXPECT_NO_PROBLEM(test_on_threads(WORLD, meet_repeatedly, url));
    EXPECT(access(path.text, F_OK) != 0);
}

TEST(a_launchers_store_may_hold_the_remains_of_failed_attempts) {
    tn_text url = url_for(tn_store_port(tn_tcp_store(LOOPBACK, 0, true, PATIENT)));
    setenv("TORCHELASTIC_USE_AGENT_STORE", "True", true);
    EXPECT_ERROR(meet(url.text, 1, WORLD, 0.3), TN_ERROR_TIMEOUT, "rank 1 had no answer");
    EXPECT_ERROR(meet(url.text, 0, WORLD, 0.3), TN_ERROR_TIMEOUT, "rank 1 did not come");
    EXPECT_NO_PROBLEM(test_on_threads(WORLD, meet_repeatedly, url.text));
    clear_environment();
}

TEST(rank_0_serves_unless_the_launcher_does_on_that_port) {
    int port, holder = reserve_port(&port);
    tn_text url = url_for(port);
    setenv("TORCHELASTIC_USE_AGENT_STORE", "True", true);
    EXPECT_ERROR(meet(url.text, 0, 1, BRIEF), TN_ERROR_TIMEOUT, "cannot reach");
    EXPECT_ERROR(meet("env://", 0, 1, BRIEF), TN_ERROR_TIMEOUT, "cannot reach");
    EXPECT_OK(meet("tcp://" LOOPBACK ":0", 0, 1, PATIENT));
    setenv("TORCHELASTIC_USE_AGENT_STORE", "False", true);
    EXPECT(tn_store_port(meet("env://", 0, 1, PATIENT)) == port);
    clear_environment();
    close(holder);
}

static const char *disagree(int rank, void *url) {
    meet(url, rank, 2 + rank, PATIENT);
    bool named = tn_error_code() == TN_ERROR_ARGUMENT && strstr(tn_error(), "3 for rank 1");
    tn_error_clear();
    return named ? NULL : "the disagreement was not reported";
}

TEST(ranks_that_disagree_on_the_world_size_are_both_told) {
    tn_text url = url_for(tn_store_port(tn_tcp_store(LOOPBACK, 0, true, PATIENT)));
    EXPECT_NO_PROBLEM(test_on_threads(2, disagree, url.text));
    clear_environment();
}

TEST(rank_and_world_size_come_from_the_query_and_then_the_environment) {
    url_for(0);
    setenv("RANK", "0", true);
    setenv("WORLD_SIZE", "7", true);
    int rank = -1, world_size = -1;
    EXPECT(tn_rendezvous("env://?world_size=1&use_libuv=0", &rank, &world_size, PATIENT));
    EXPECT(rank == 0 && world_size == 1);

    EXPECT(!tn_is_torchelastic_launched() && tn_get_local_rank() == 0);
    setenv("TORCHELASTIC_RUN_ID", "none", true);
    setenv("LOCAL_RANK", "3", true);
    EXPECT(tn_is_torchelastic_launched() && tn_get_local_rank() == 3);
    setenv("LOCAL_RANK", "three", true);
    EXPECT_FAILURE(tn_get_local_rank(), -1, TN_ERROR_ARGUMENT, "three");
    clear_environment();
}

TEST(bad_urls_and_ranks_are_errors) {
    static const struct {
        const char *url;
        int rank, world_size;
        const char *fragment;
    } cases[] = {
        {NULL, 0, 1, "MASTER_ADDR is not set"},
        {"", 0, 1, "expected env://"},
        {"zeus://here", 0, 1, "zeus://here"},
        {"tcp://", 0, 1, "HOST:PORT"},
        {"tcp://:0", 0, 1, "HOST:PORT"},
        {"tcp://::1:0", 0, 1, "[IPV6]:PORT"},
        {"tcp://[::1]", 0, 1, "[IPV6]:PORT"},
        {"tcp://[]:0", 0, 1, "host"},
        {"tcp://127.0.0.1:http", 0, 1, "\"http\""},
        {"tcp://127.0.0.1:70000", 0, 1, "70000"},
        {"tcp://127.0.0.1:0", 0, 2, "port 0"},
        {"tcp://127.0.0.1:0", -1, 1, "RANK is not set"},
        {"tcp://127.0.0.1:0", 1, 1, "no rank 1"},
        {"tcp://127.0.0.1:0", -2, 1, "no rank -2"},
        {"tcp://127.0.0.1:0?rank=1", 0, 1, "both 0 and 1"},
        {"tcp://127.0.0.1:0?rank", -1, 1, "whole number"},
        {"tcp://127.0.0.1:0?rnak=0", 0, 1, "rnak"},
        {"file://", 0, 1, "path"},
    };
    clear_environment();
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_FAILURE(meet(cases[i].url, cases[i].rank, cases[i].world_size, BRIEF), NULL, TN_ERROR_ARGUMENT,
                       cases[i].fragment);
    EXPECT_FAILURE(tn_rendezvous(NULL, NULL, NULL, 1), NULL, TN_ERROR_ARGUMENT, "NULL");
}
