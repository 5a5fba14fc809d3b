/* Running a test on several workers, named worker0, worker1 and so on, which meet on loopback.

       static void prepare(tn_rpc *rpc, void *data) {
           tn_rpc_register(rpc, "add", add, NULL, NULL);
       }
       static const char *adds(tn_rpc *rpc, void *data) {
           REQUIRE_EQUAL(tn_rpc_get_tensor(tn_rpc_sync(rpc, "worker1", "add", TN_RPC_VALUES(x, y)), 0), sum);
           return NULL;
       }
       TEST(a_worker_adds) {
           EXPECT_NO_PROBLEM(test_on_workers((test_workers){.count = 2, .prepare = prepare, .first = adds}));
       }

   A body uses the REQUIRE of ranks.h, and not EXPECT. Each worker is a thread of the test, so that the fixture finds
   its leaks; guard what they share with atomics or a lock, since ThreadSanitizer does not see the order of messages. */
#ifndef TESTS_RPC_WORKERS_H
#define TESTS_RPC_WORKERS_H

#include "distributed/group/ranks.h"

#include <tensor/rpc.h>

typedef struct test_workers {
    int count; /* at most MAX_TEST_RANKS */
    /* Each of these may be NULL. */
    void (*configure)(tn_rpc_options *options, void *data); /* the rank is set */
    void (*prepare)(tn_rpc *rpc, void *data);               /* before the start */
    const char *(*every)(tn_rpc *rpc, void *data);          /* on each worker, in a scope */
    const char *(*first)(tn_rpc *rpc, void *data);          /* then on worker0 */
    void *data;
    /* Unless it is 0, messages pass through relays that delay and reorder them, by this seed. */
    uint64_t disorder;
    /* Each worker is a process instead, with its own copy of `data`. */
    bool processes;
    unsigned casualties; /* a bit for each process that may kill or stop itself */
} test_workers;

/* Gives NULL or the text of the first problem. After their bodies, the workers shut down gracefully. */
const char *test_on_workers(test_workers job);

tn_rpc_stats test_stats(tn_rpc *rpc);
/* Sleeps for a millisecond. Gives false once `*turns`, which starts at 0, shows a wait too long for any machine. */
bool test_keep_waiting(int *turns);

/* For what another worker will soon bring about. */
#define REQUIRE_SOON(condition)                                                                                        \
    for (int turns = 0; !(condition);)                                                                                 \
    REQUIRE_NO_PROBLEM(!tn_error() && test_keep_waiting(&turns) ? NULL : "expected, in time, " #condition)

#endif
