/* The thread pool, forked children, concurrent callers, and the choice of instruction set. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tensor/backend.h>
#include <unistd.h>

#include "kernels/kernels.h"

enum { ITEMS = 1000, CALLERS = 8 };

typedef struct tally {
    atomic_int visits[ITEMS];
    atomic_int ranges, short_ranges;
    int64_t grain;
} tally;

static void count_visits(int64_t begin, int64_t end, void *data) {
    tally *counts = data;
    counts->ranges++;
    counts->short_ranges += end - begin < counts->grain;
    for (int64_t i = begin; i < end; i++)
        counts->visits[i]++;
}

TEST_LOOP(parallel_for_visits_each_item_once, 5) {
    tally counts = {.grain = (const int64_t[]){0, 1, 333, 334, 1000}[_i]};
    tn_set_num_threads(3);
    tn_parallel_for(ITEMS, counts.grain, count_visits, &counts);
    tn_parallel_for(0, counts.grain, count_visits, &counts);
    EXPECT(counts.ranges == ((const int[]){3, 3, 3, 2, 1}[_i]) && counts.short_ranges == 0);
    for (int i = 0; i < ITEMS; i++)
        EXPECT(counts.visits[i] == 1);
}

static void call_again(int64_t begin, int64_t end, void *data) {
    tn_parallel_for((end - begin) * ITEMS, 1, count_visits, data);
}

TEST(a_nested_call_is_one_range) {
    tally counts = {0};
    tn_set_num_threads(3);
    tn_parallel_for(3, 1, call_again, &counts);
    EXPECT(counts.ranges == 3 && counts.visits[ITEMS - 1] == 3);
}

TEST(a_thread_limit_lasts_until_its_scope_ends) {
    tally counts = {0};
    tn_set_num_threads(3);
    tn_scope scope = tn_scope_begin();
    tn_set_thread_limit(5);
    EXPECT(tn_get_num_threads() == 3);
    tn_set_thread_limit(1);
    tn_parallel_for(ITEMS, 1, count_visits, &counts);
    EXPECT(counts.ranges == 1);
    tn_scope_end(scope);
    EXPECT(tn_get_num_threads() == 3);
    tn_set_thread_limit(2);
    tn_set_thread_limit(0);
    EXPECT(tn_get_num_threads() == 3);
}

TEST(a_bad_thread_count_is_refused) {
    EXPECT_OK(tn_set_num_threads(5));
    EXPECT_ERROR(tn_set_num_threads(0), TN_ERROR_ARGUMENT, "not 0");
    EXPECT_ERROR(tn_set_num_threads(1 << 20), TN_ERROR_ARGUMENT, "not 1048576");
    EXPECT_ERROR(tn_parallel_for(1, 1, NULL, NULL), TN_ERROR_ARGUMENT, "NULL");
    EXPECT(tn_get_num_threads() == 5);
}

TEST(random_numbers_do_not_depend_on_the_threads) {
    tn_tensor *drawn[2];
    for (int i = 0; i < 2; i++) {
        tn_set_num_threads(1 + 2 * i);
        tn_seed(7);
        drawn[i] = tn_dropout(tn_randn(TN_DIMS(100003), TN_FLOAT32, tn_cpu()), 0.3, true);
    }
    EXPECT_EQUAL(drawn[0], drawn[1]);
}

/* A float64 product goes to BLAS, and a float32 one to our own tile. */
typedef struct product_check {
    tn_tensor *a, *b, *expected;
    bool passed;
} product_check;

static product_check prepare_check(tn_dtype dtype) {
    tn_tensor *a = small_integers(TN_DIMS(190, 210), dtype), *b = small_integers(TN_DIMS(210, 230), dtype);
    return (product_check){a, b, tn_matmul(a, b), false};
}

static void *run_check(void *data) {
    product_check *check = data;
    tn_scope scope = tn_scope_begin();
    check->passed = true;
    for (int round = 0; round < 4; round++)
        check->passed &= tn_item(tn_sum(tn_ne(tn_matmul(check->a, check->b), check->expected))) == 0;
    tn_scope_end(scope);
    return NULL;
}

TEST(concurrent_callers_get_their_own_products) {
    product_check checks[CALLERS];
    pthread_t callers[CALLERS];
    tn_set_num_threads(2);
    for (int i = 0; i < CALLERS; i++)
        checks[i] = prepare_check(i % 4 ? TN_FLOAT64 : TN_FLOAT32);
    for (int i = 0; i < CALLERS; i++)
        EXPECT(pthread_create(&callers[i], NULL, run_check, &checks[i]) == 0);
    for (int i = 0; i < CALLERS; i++)
        EXPECT(pthread_join(callers[i], NULL) == 0 && checks[i].passed);
}

TEST_LOOP(a_forked_child_computes_on_one_thread, 2) {
    tn_set_num_threads(2);
    product_check check = prepare_check(_i ? TN_FLOAT64 : TN_FLOAT32);
    pid_t child = test_fork();
    if (child == 0) {
        tn_set_num_threads(2);
        run_check(&check);
        _exit(check.passed && tn_get_num_threads() == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
           WEXITSTATUS(status) == EXIT_SUCCESS);
    run_check(&check);
    EXPECT(check.passed && tn_get_num_threads() == 2);
}

TEST(the_instruction_set_is_the_one_asked_for_or_else_the_best) {
    const char *wanted = getenv("TN_CPU_ISA"), *expected = "baseline";
#ifdef __x86_64__
    bool wants_baseline = wanted && strcmp(wanted, "baseline") == 0, wants_avx2 = wanted && strcmp(wanted, "avx2") == 0;
    if (!wants_baseline && __builtin_cpu_supports("avx2"))
        expected = !wants_avx2 && __builtin_cpu_supports("avx512vl") ? "avx512" : "avx2";
#elif defined(__aarch64__)
    expected = "neon";
#endif
    ck_assert_msg(strcmp(tn_cpu_isa(), expected) == 0, "asked for %s, got %s", wanted ? wanted : "none", tn_cpu_isa());
}
