/* Using the library from several threads, and from a forked child. */
#include "support/test.h"

#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 300 };

static const char *fail_and_leave_a_scope_open(int thread, void *unused) {
    (void)unused;
    if (tn_error() || !tn_is_grad_enabled())
        return "a new thread shares an error or a mode";
    tn_scope_begin();
    tn_zeros(TN_DIMS(100), TN_FLOAT32, tn_cpu());
    tn_error_set(TN_ERROR_USER, "thread %d", thread);
    return test_take_error(TN_ERROR_USER, "thread") ? "its own error was lost" : NULL;
}

/* The fixture checks that the scopes ended with the threads. */
TEST(each_thread_has_its_own_context) {
    tn_no_grad();
    tn_error_set(TN_ERROR_IO, "the main thread's");
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, fail_and_leave_a_scope_open, NULL));
    EXPECT_ERROR(0, TN_ERROR_IO, "the main thread's");
}

static const char *read_shared_weights(int thread, void *weight) {
    bool right = true;
    for (int round = 0; round < ROUNDS && right; round++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *x = tn_full(TN_DIMS(1 + round % 40, 64), tn_int(thread), TN_FLOAT32, tn_cpu());
        right = tn_item(tn_mean(tn_relu(tn_matmul(x, tn_t(weight))))) == 64 * thread;
        tn_scope_end(scope);
    }
    return right ? NULL : "a product was wrong";
}

TEST(threads_read_one_tensor_at_once) {
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, read_shared_weights, test_leaf(MATRIX(64, 64, 1))));
}

static const char *add_gradients(int thread, void *leaf) {
    for (int round = 0; round < ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_backward(tn_sum(tn_mul(leaf, tn_int(thread))));
        tn_scope_end(scope);
    }
    return NULL;
}

TEST(threads_accumulate_into_one_leaf) {
    tn_tensor *leaf = test_leaf(MATRIX(8, 67, 1));
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, add_gradients, leaf));
    EXPECT_EQUAL(tn_grad(leaf), MATRIX(8, 67, ROUNDS * (0 + 1 + 2 + 3)));
}

struct race {
    tn_tensor *tensors[5000];
    int freed[THREADS];
};

static const char *free_them_all(int thread, void *data) {
    struct race *race = data;
    for (int i = 0; i < COUNT_OF(race->tensors); i++)
        race->freed[thread] += tn_free(race->tensors[i]) == TN_OK;
    return NULL;
}

TEST(any_thread_can_free_a_handle_and_only_one_does) {
    struct race race = {0};
    for (int i = 0; i < COUNT_OF(race.tensors); i++)
        race.tensors[i] = tn_empty(TN_DIMS(1 + i % 300), TN_FLOAT32, tn_cpu());
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, free_them_all, &race));
    EXPECT(race.freed[0] + race.freed[1] + race.freed[2] + race.freed[3] == COUNT_OF(race.tensors));
}

static const char *try_to_install(int thread, void *context) {
    (void)thread;
    tn_context_swap(context);
    return test_take_error(TN_ERROR_STATE, "another thread") ? "two threads had one context" : NULL;
}

static const char *fail_inside(int thread, void *context) {
    (void)thread;
    tn_context_swap(context);
    tn_error_set(TN_ERROR_USER, "from the other thread");
    tn_context_swap(NULL);
    return NULL;
}

TEST(a_context_moves_between_threads_but_serves_one_at_a_time) {
    tn_context *context = tn_context_new();
    EXPECT_NO_PROBLEM(test_on_threads(1, fail_inside, context));
    tn_context_swap(context);
    const char *problem = test_take_error(TN_ERROR_USER, "from the other thread");
    problem = problem ? problem : test_on_threads(1, try_to_install, context);
    tn_context_swap(NULL);
    EXPECT_NO_PROBLEM(problem);
}

static double work_in_parallel(void) {
    tn_tensor *x = tn_ones(TN_DIMS(512, 512), TN_FLOAT32, tn_cpu());
    return tn_item(tn_mean(tn_matmul(tn_add(x, x), x)));
}

TEST(a_forked_child_can_compute) {
    tn_set_num_threads(2);
    EXPECT(work_in_parallel() == 1024);
    pid_t child = test_fork();
    if (child == 0)
        _exit(work_in_parallel() == 1024 ? 0 : 1);
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}
