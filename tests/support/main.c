/* The main function of every test program, and the fixture around each test. */
#include "support/test.h"

#include <stdlib.h>
#include <string.h>

enum { SETTING_COUNT = TN_SETTING_CONV_WINOGRAD + 1, DEFAULT_OVERSIZE = 200 << 20, TIMEOUT_SECONDS = 300 };

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* In a forked child, LLVM's OpenMP drops its tables and starts afresh. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libomp.so";
}
#endif

tn_device test_device(void) {
    static tn_device device;
    static bool parsed;
    const char *name = getenv("TN_TEST_DEVICE");
    if (name && !parsed) {
        device = tn_device_parse(name);
        EXPECT_NO_PROBLEM(tn_error());
        parsed = true;
    }
    return device;
}

/* ---- The fixture ---- */

static struct {
    bool open;
    tn_scope scope;
    int64_t handles, host_bytes, device_bytes;
    int64_t settings[SETTING_COUNT];
    int threads;
} before;

static void restore_allocator(tn_device device) {
    tn_synchronize(device);
    tn_memory_set_limit(device, TN_NONE);
    tn_memory_set_oversize(device, DEFAULT_OVERSIZE);
}

static void restore_state(void) {
    before.open = false;
    tn_scope_end(before.scope);
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        tn_set_setting((tn_setting)setting, before.settings[setting]);
    tn_set_num_threads(before.threads);
    restore_allocator(tn_cpu());
    restore_allocator(test_device());
}

static void set_up(void) {
    /* With CK_FORK=no, a failed test jumps past its teardown. */
    if (before.open) {
        tn_error_clear();
        restore_state();
        tn_error_clear();
    }
    before.device_bytes = tn_memory_allocated(test_device());
    before.host_bytes = tn_memory_allocated(tn_cpu());
    before.handles = tn_live_handles();
    before.threads = tn_get_num_threads();
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        before.settings[setting] = tn_get_setting((tn_setting)setting);
    before.scope = tn_scope_begin();
    before.open = true;

    const char *plain = getenv("TN_TEST_PLAIN");
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, !plain || strcmp(plain, "1") != 0);
    tn_set_setting(TN_SETTING_CONV_TF32, 0);
    tn_seed(0);
}

static void expect_no_leak(const char *what, int64_t now, int64_t earlier) {
    if (now != earlier)
        ck_abort_msg("the test leaked %lld %s", (long long)(now - earlier), what);
}

static void tear_down(void) {
    if (tn_error())
        ck_abort_msg("the test left an error pending: %s", tn_error());
    restore_state();
    EXPECT_NO_PROBLEM(tn_error());
    expect_no_leak("handles", tn_live_handles(), before.handles);
    expect_no_leak("bytes on the CPU", tn_memory_allocated(tn_cpu()), before.host_bytes);
    expect_no_leak("bytes on the device", tn_memory_allocated(test_device()), before.device_bytes);
}

/* ---- Collecting and running tests ---- */

static SRunner *runner;

/* The tests of one file are added one after another. Check borrows a suite's name, so the names stay in a table. */
static Suite *suite_of(const char *file) {
    static char names[256][48];
    static int count;
    static Suite *suite;
    const char *slash = strrchr(file, '/');
    const char *base = slash ? slash + 1 : file;
    if (count == COUNT_OF(names))
        abort();
    snprintf(names[count], sizeof names[count], "%.*s", (int)strcspn(base, "."), base);
    if (count == 0 || strcmp(names[count], names[count - 1]) != 0) {
        suite = suite_create(names[count++]);
        runner = runner ? runner : srunner_create(NULL);
        srunner_add_suite(runner, suite);
    }
    return suite;
}

void test_add(const TTest *test, const char *name, int begin, int end) {
    TCase *test_case = tcase_create(name);
    tcase_add_checked_fixture(test_case, set_up, tear_down);
    tcase_set_timeout(test_case, TIMEOUT_SECONDS);
    tcase_add_loop_test(test_case, test, begin, end);
    suite_add_tcase(suite_of(test->file), test_case);
}

int main(void) {
    /* A forked child computes on one thread, which would leave the parallel paths untested. */
    if (!getenv("CK_FORK"))
        srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
