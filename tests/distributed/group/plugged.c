/* What the front end promises to a registered back end. */
#include "distributed/group/ranks.h"

#include <string.h>
#include <tensor/distributed/backend.h>

/* Its one collective negates, when it is waited for. It notes each callback by a letter. */
static char trace[32];

static void note(char letter) {
    trace[strlen(trace)] = letter;
}

static void *spy_open(const tn_group_setup *setup, void *data) {
    note('o');
    return setup->world_size == 1 && setup->timeout > 0 ? data : NULL;
}

static void spy_close(void *state) {
    note(state == trace ? 'c' : '?');
}

static tn_status spy_start(void *state, const tn_collective *call, void **work) {
    (void)state;
    note(call->blocking ? 'S' : 's');
    if (call->kind != TN_COLLECTIVE_KIND_ALL_REDUCE || tn_dim(call->output) != 1 || !tn_is_contiguous(call->output) ||
        tn_is_grad_enabled())
        return TN_ERROR_UNSUPPORTED;
    *work = (void *)call;
    return TN_OK;
}

static tn_status spy_wait(void *state, void *work) {
    (void)state;
    note('w');
    return tn_neg_(((const tn_collective *)work)->output);
}

static bool spy_is_completed(void *state, void *work) {
    return state == work;
}

static void spy_release(void *state, void *work) {
    note(state != work ? 'r' : '?');
}

static void spy_abort(void *state) {
    note(state == trace ? 'a' : '?');
}

static const tn_collective_backend spy = {sizeof spy,       "spy",
                                          spy_open,         spy_close,
                                          spy_start,        spy_wait,
                                          spy_is_completed, spy_release,
                                          spy_abort,        .device_type = TN_DEVICE_CPU};

static const char *use_the_spy(tn_process_group *world, void *data) {
    (void)data;
    tn_tensor *x = tn_t(MATRIX(2, 2, 1, 2, 3, 4));
    tn_work *work = tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world);
    REQUIRE(tn_work_wait(work) == TN_OK && tn_work_wait(work) == TN_OK);
    REQUIRE_EQUAL(x, MATRIX(2, 2, -1, -3, -2, -4));
    tn_free(tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world));
    REQUIRE_ERROR(tn_barrier(world), TN_ERROR_UNSUPPORTED, "barrier: the back end \"spy\" failed");
    tn_process_group_abort(world);
    tn_free(world);
    REQUIRE_NO_PROBLEM(strcmp(trace, "oswrsSawrc") == 0 ? NULL : trace);
    return NULL;
}

TEST(callbacks_come_in_their_order) {
    EXPECT_OK(tn_register_collective_backend(&spy, trace, NULL));
    EXPECT_ERROR(tn_register_collective_backend(&spy, trace, NULL), TN_ERROR_STATE, "already");
    EXPECT_NO_PROBLEM(test_on_job((test_job){1, .backend = "spy"}, use_the_spy, NULL));
}

TEST(a_bad_table_is_refused_and_its_data_destroyed) {
    int destroyed = 0;
    tn_collective_backend table = spy;
    table.name = "gloo";
    EXPECT_ERROR(tn_register_collective_backend(&table, &destroyed, test_count_call), TN_ERROR_STATE, "already");
    table.release = NULL;
    EXPECT_ERROR(tn_register_collective_backend(&table, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "or none");
    table.size = 0;
    EXPECT_ERROR(tn_register_collective_backend(&table, &destroyed, test_count_call), TN_ERROR_ARGUMENT, "size is 0");
    EXPECT(destroyed == 3);
    EXPECT_ERROR(tn_register_collective_backend(NULL, NULL, NULL), TN_ERROR_ARGUMENT, "needs a name");
}
