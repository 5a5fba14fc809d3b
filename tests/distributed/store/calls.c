/* The calls that every kind of store answers alike. */
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { TCP, IN_FILE, PREFIXED, KIND_COUNT };

static tn_store *open_store(int kind) {
    if (kind == IN_FILE)
        return tn_file_store(fresh_path().text, 1, PATIENT);
    tn_store *store = tn_tcp_store(LOOPBACK, 0, true, PATIENT);
    return kind == PREFIXED ? tn_prefix_store("inner", tn_prefix_store("outer", store)) : store;
}

TEST_LOOP(values_are_set_replaced_and_deleted, KIND_COUNT) {
    tn_store *store = open_store(_i);
    EXPECT_OK(tn_store_set(store, "bytes", "a\0\xff", 3));
    EXPECT_EQUAL(tn_store_get(store, "bytes"), VECTOR_OF(TN_UINT8, 'a', 0, 255));
    EXPECT_OK(tn_store_set(store, "bytes", NULL, 0));
    EXPECT(is_text(tn_store_get(store, "bytes"), ""));
    EXPECT_OK(set_text(store, "", "of the empty key"));
    EXPECT(is_text(tn_store_get(store, ""), "of the empty key"));

    EXPECT(tn_store_check(store, KEYS("bytes", "")) && tn_store_check(store, NULL, 0));
    EXPECT(!tn_store_check(store, KEYS("bytes", "other")));
    EXPECT(tn_store_delete_key(store, "bytes") && !tn_store_delete_key(store, "bytes"));
    EXPECT(!tn_store_check(store, KEYS("bytes")));
}

TEST_LOOP(counters_are_decimal_text, KIND_COUNT) {
    tn_store *store = open_store(_i);
    int64_t total = 0;
    EXPECT(tn_store_add(store, "n", 5, NULL) == TN_OK && tn_store_add(store, "n", -7, &total) == TN_OK && total == -2);
    EXPECT(is_text(tn_store_get(store, "n"), "-2"));

    tn_status refusal = _i == IN_FILE ? TN_ERROR_ARGUMENT : TN_ERROR_PEER;
    EXPECT_ERROR(tn_store_add(store, "n", INT64_MIN, &total), refusal, "n\"");
    set_text(store, "word", "12 monkeys");
    EXPECT_ERROR(tn_store_add(store, "word", 1, &total), refusal, "word\"");
    EXPECT(total == -2 && is_text(tn_store_get(store, "n"), "-2") &&
           is_text(tn_store_get(store, "word"), "12 monkeys"));
}

TEST_LOOP(compare_set_changes_only_what_is_expected, KIND_COUNT) {
    tn_store *store = open_store(_i);
    EXPECT(is_text(tn_store_compare_set(store, "k", "old", 3, "new", 3), "old") && !tn_store_check(store, KEYS("k")));
    EXPECT(is_text(tn_store_compare_set(store, "k", NULL, 0, "one", 3), "one"));
    EXPECT(is_text(tn_store_compare_set(store, "k", NULL, 0, "two", 3), "one"));
    EXPECT(is_text(tn_store_compare_set(store, "k", "one", 3, "three", 5), "three"));
}

TEST_LOOP(a_wait_times_out_and_the_store_goes_on, KIND_COUNT) {
    tn_store *store = open_store(_i);
    set_text(store, "here", "1");
    double start = seconds_now();
    EXPECT_ERROR(tn_store_wait(store, KEYS("absent", "here"), BRIEF), TN_ERROR_TIMEOUT, "absent");
    EXPECT(seconds_now() - start >= BRIEF);
    set_text(store, "absent", "2");
    EXPECT_OK(tn_store_wait(store, KEYS("absent", "here"), INFINITY));
    /* The reply to a wait that ends as it is cancelled must not be left for the next call. */
    for (int i = 0; i < 20; i++)
        EXPECT(tn_store_wait(store, KEYS("here"), 1e-9) == TN_OK && is_text(tn_store_get(store, "absent"), "2"));
}

enum { THREADS = 6, LAPS = 10 };

/* A token goes round the threads, so all but one are waiting on the store at any time. */
static const char *pass_token(int thread, void *store) {
    tn_scope scope = tn_scope_begin();
    for (int turn = thread; turn < THREADS * LAPS; turn += THREADS) {
        char key[16], next[16];
        snprintf(key, sizeof key, "%d", turn);
        snprintf(next, sizeof next, "%d", turn + 1);
        tn_store_add(store, "turns", 1, NULL);
        if (!is_text(tn_store_get(store, key), key))
            return "the token is wrong";
        set_text(store, next, next);
    }
    tn_scope_end(scope);
    return NULL;
}

TEST_LOOP(waiting_threads_hold_up_no_others, KIND_COUNT) {
    tn_store *store = open_store(_i);
    set_text(store, "0", "0");
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, pass_token, store));
    int64_t turns = 0;
    EXPECT(tn_store_add(store, "turns", 0, &turns) == TN_OK && turns == THREADS * LAPS);
}

TEST_LOOP(a_forked_child_uses_and_frees_its_copy, KIND_COUNT) {
    tn_scope scope = tn_scope_begin();
    tn_store *store = open_store(_i);
    /* AddressSanitizer's allocator is not safe to fork while the server's thread is in it. */
    usleep(20000);
    pid_t child = test_fork();
    for (int i = 0; i < 50; i++)
        tn_store_add(store, "n", child ? 1 : 100, NULL);
    if (child == 0) {
        tn_scope_end(scope);
        _exit(tn_error_code());
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT(is_text(tn_store_get(store, "n"), "5050"));
}

static void do_nothing(int signal) {
    (void)signal;
}

TEST_LOOP(signals_do_not_cut_a_wait_short, KIND_COUNT) {
    tn_store *store = open_store(_i);
    struct sigaction before;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, &before);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    double start = seconds_now();
    tn_store_wait(store, KEYS("absent"), BRIEF);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, &before, NULL);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_TIMEOUT, "absent"));
    EXPECT(seconds_now() - start >= BRIEF);
}

TEST_LOOP(keys_and_values_may_reach_their_limits, 2) {
    tn_store *store = open_store(_i);
    static char key[TN_STORE_MAX_KEY_BYTES + 2];
    memset(key, 'k', TN_STORE_MAX_KEY_BYTES + 1);
    EXPECT_ERROR(set_text(store, key, ""), TN_ERROR_ARGUMENT, "8192 bytes");
    EXPECT_ERROR(set_text(tn_prefix_store("p", store), key + 2, ""), TN_ERROR_ARGUMENT, "8192 bytes");

    char *value = malloc(TN_STORE_MAX_VALUE_BYTES + 1);
    for (int i = 0; i <= TN_STORE_MAX_VALUE_BYTES; i++)
        value[i] = (char)(i % 251);
    EXPECT_OK(tn_store_set(store, key + 1, value, TN_STORE_MAX_VALUE_BYTES));
    EXPECT_ERROR(tn_store_set(store, key + 1, value, TN_STORE_MAX_VALUE_BYTES + 1), TN_ERROR_ARGUMENT, "8388609 bytes");
    tn_tensor *held = tn_store_get(store, key + 1);
    EXPECT(tn_numel(held) == TN_STORE_MAX_VALUE_BYTES && !memcmp(tn_data_ptr(held), value, TN_STORE_MAX_VALUE_BYTES));
    EXPECT(tn_store_delete_key(store, key + 1) && !tn_store_check(store, KEYS(key + 1)));
    free(value);
}

TEST(a_prefix_store_sees_its_own_keys_and_outlives_its_parent) {
    tn_store *whole = open_store(TCP), *a = tn_prefix_store("a", whole), *nested = tn_prefix_store("b", a);
    set_text(nested, "key", "value");
    EXPECT(is_text(tn_store_get(whole, "a/b/key"), "value") && !tn_store_check(a, KEYS("key")));
    EXPECT(tn_store_port(nested) == tn_store_port(whole) && strcmp(tn_store_local_address(nested), LOOPBACK) == 0);
    tn_free(whole);
    tn_free(a);
    EXPECT(is_text(tn_store_get(nested, "key"), "value"));
}

TEST(bad_arguments_are_errors) {
    tn_store *store = open_store(TCP);
    EXPECT_FAILURE(tn_tcp_store(NULL, 0, true, 1), NULL, TN_ERROR_ARGUMENT, "host");
    EXPECT_FAILURE(tn_tcp_store("", 0, true, 1), NULL, TN_ERROR_ARGUMENT, "host");
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, 0, false, 1), NULL, TN_ERROR_ARGUMENT, "port");
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, 65536, true, 1), NULL, TN_ERROR_ARGUMENT, "65536");
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, 0, true, NAN), NULL, TN_ERROR_ARGUMENT, "timeout");
    EXPECT_FAILURE(tn_file_store(NULL, 1, 1), NULL, TN_ERROR_ARGUMENT, "path");
    EXPECT_FAILURE(tn_file_store(fresh_path().text, 0, 1), NULL, TN_ERROR_ARGUMENT, "world size");
    EXPECT_FAILURE(tn_prefix_store(NULL, store), NULL, TN_ERROR_ARGUMENT, "prefix");
    EXPECT_FAILURE(tn_store_get((tn_store *)SCALAR(1), "k"), NULL, TN_ERROR_HANDLE, "a store");
    EXPECT_FAILURE(tn_store_get(store, NULL), NULL, TN_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(tn_store_set(store, "k", NULL, 1), TN_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(tn_store_check(store, NULL, 1), TN_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(tn_store_check(store, (const char *[]){"k"}, -1), TN_ERROR_ARGUMENT, "-1");
    EXPECT_ERROR(tn_store_wait(store, KEYS("k"), 0), TN_ERROR_ARGUMENT, "timeout");

    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(set_text(store, "k", "v") == TN_ERROR_USER && tn_store_port(store) > 0);
    tn_error_clear();
    EXPECT(!tn_store_check(store, KEYS("k")));
}
