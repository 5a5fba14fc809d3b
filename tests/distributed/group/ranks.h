/* Running a test on several ranks, each in a process of its own.

       static const char *sums(tn_process_group *world, void *data) {
           tn_tensor *x = VECTOR(tn_get_rank(world));
           tn_all_reduce(x, TN_COLLECTIVE_SUM, world);
           REQUIRE_EQUAL(x, VECTOR(3));
           return NULL;
       }
       TEST(three_ranks_sum) {
           EXPECT_NO_PROBLEM(test_on_ranks(3, sums, NULL));
       }

   A body must not use Check's assertions or EXPECT, since it runs outside Check's process. */
#ifndef TESTS_DISTRIBUTED_GROUP_RANKS_H
#define TESTS_DISTRIBUTED_GROUP_RANKS_H

#include "support/test.h"

#include <tensor/distributed/group.h>

enum { MAX_TEST_RANKS = 8 };

/* Forks the ranks, which meet on loopback and run `body` in a scope. Gives NULL, or the text of the first problem: what
   a body returned, an error that it left pending, a leak, a crash or a hang. Each rank sees its own copy of `data`. */
const char *test_on_ranks(int world_size, const char *(*body)(tn_process_group *world, void *data), void *data);

typedef struct test_job {
    int world_size;
    const char *backend;
    double timeout;      /* the group's; 0 is long enough for a loaded machine */
    unsigned casualties; /* a bit for each rank that may kill or stop itself */
} test_job;

const char *test_on_job(test_job job, const char *(*body)(tn_process_group *world, void *data), void *data);

/* ---- Assertions for bodies. Each returns the problem, with its place. ---- */

const char *test_place_problem(const char *file, int line, const char *problem);

#define REQUIRE_NO_PROBLEM(check)                                                                                      \
    do {                                                                                                               \
        const char *found_problem = (check);                                                                           \
        if (found_problem)                                                                                             \
            return test_place_problem(__FILE__, __LINE__, found_problem);                                              \
    } while (0)

#define REQUIRE(condition) REQUIRE_NO_PROBLEM((condition) ? NULL : "expected " #condition)
#define REQUIRE_OK(call) REQUIRE_NO_PROBLEM(((void)(call), tn_error()))
#define REQUIRE_ERROR(call, code, fragment) REQUIRE_NO_PROBLEM(((void)(call), test_take_error(code, fragment)))
#define REQUIRE_EQUAL(actual, expected) REQUIRE_NO_PROBLEM(test_compare(actual, expected, 0))

#endif
