/* Stores and remote calls without memory. The server and the worker are in this process, so their threads are refused
   memory too. */
#include "faults/refusals.h"
#include "faults/sweep.h"
#include "io/scratch.h"

#include <tensor/distributed.h>
#include <tensor/rpc.h>

enum { PATIENCE_SECONDS = 20 };

static tn_store *store;
static tn_tensor *value;

static void note_value(void) {
    note_tensor(value);
}

/* ---- Stores ---- */

static bool open_file_store(void) {
    store = tn_file_store("store", 1, PATIENCE_SECONDS);
    return store != NULL;
}

static bool open_tcp_store(void) {
    store = tn_tcp_store("127.0.0.1", 0, true, PATIENCE_SECONDS);
    return store != NULL;
}

static bool set(void) {
    return tn_store_set(store, "key", "first", 5) == TN_OK;
}

static bool compare_set(void) {
    return tn_store_compare_set(store, "key", "first", 5, "second", 6) != NULL;
}

static bool get(void) {
    value = tn_store_get(store, "key");
    return value != NULL;
}

TEST(a_file_store) {
    scratch_begin();
    EXPECT_SURVIVES("a file store", scratch_begin,
                    {{"opening", open_file_store}, {"setting", set}, {"replacing", compare_set}, {"getting", get}},
                    NULL, note_value);
}

TEST(a_tcp_store) {
    EXPECT_SURVIVES("a TCP store", NULL,
                    {{"opening", open_tcp_store}, {"setting", set}, {"replacing", compare_set}, {"getting", get}}, NULL,
                    note_value, .threaded = true, .has_peers = true);
}

/* ---- A remote call ---- */

static tn_rpc *rpc;
static tn_rpc_values *arguments;

static tn_rpc_values *negate(tn_rpc *worker, tn_rpc_values *args, void *data) {
    (void)worker, (void)data;
    return TN_RPC_VALUES(tn_neg(tn_rpc_get_tensor(args, 0)));
}

static void start_worker(void) {
    open_tcp_store();
    tn_rpc_options options = tn_rpc_defaults();
    options.store = store;
    options.rank = 0;
    options.world_size = 1;
    options.threads = 1;
    rpc = tn_rpc_new(&options);
    tn_rpc_register(rpc, "negate", negate, NULL, NULL);
    tn_rpc_start(rpc, "self");
    arguments = TN_RPC_VALUES(VECTOR(1, 2));
}

static bool call(void) {
    tn_scope scope = tn_scope_begin();
    /* A worker drops a message that it has no memory for, so the call may end only at its deadline. */
    tn_rpc_call_options options = tn_rpc_call_defaults();
    options.timeout = refusals_are_planned() ? 0.05 : PATIENCE_SECONDS;
    value =
        tn_scope_end_with(scope, tn_rpc_get_tensor(tn_rpc_sync_with(rpc, "self", "negate", arguments, &options), 0));
    return value != NULL;
}

TEST(a_remote_call) {
    EXPECT_SURVIVES("a remote call", start_worker, {{"calling", call}}, NULL, note_value, .threaded = true,
                    .has_peers = true);
}
