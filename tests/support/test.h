/* What every test program shares: tests that register themselves, a fixture, and assertions about tensors.

       TEST(relu_keeps_nan) {
           EXPECT_CLOSE(tn_relu(VECTOR(-3, NAN, 3)), VECTOR(0, NAN, 3));
           EXPECT_ERROR(tn_relu(NULL), TN_ERROR_HANDLE, "relu");
       }

   Each file is a Check suite and each test a case, so CK_RUN_SUITE=scopes or CK_RUN_CASE=relu_keeps_nan picks one.
   A test runs in a scope of its own, from seed 0, with TF32 off. It fails if it leaves an error pending, or a handle or
   a byte allocated. Settings and memory limits are put back afterwards. Tests share one process; to find one that
   crashes, set CK_FORK=yes.

   TN_TEST_DEVICE names the device under test, and TN_TEST_PLAIN=1 turns the vendor's kernels off. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <check.h>
#include <math.h>
#include <sys/types.h>
#include <tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* ---- Defining tests ---- */

/* Adds a test that runs with _i from `begin` up to `end`, as the case `name`. Call it before main. */
void test_add(const TTest *test, const char *name, int begin, int end);

/* The body runs `count` times, with _i from 0. */
#define TEST_LOOP(name, count)                                                                                         \
    static void name(int _i __attribute__((unused)));                                                                  \
    __attribute__((constructor)) static void add_##name(void) {                                                        \
        static const TTest test = {#name, name, __FILE__, __LINE__};                                                   \
        test_add(&test, #name, 0, count);                                                                              \
    }                                                                                                                  \
    static void name(int _i __attribute__((unused)))
#define TEST(name) TEST_LOOP(name, 1)

/* TN_TEST_DEVICE, or the CPU. */
tn_device test_device(void);

/* ---- Making tensors, on test_device() ---- */

tn_tensor *test_tensor(tn_dtype dtype, tn_dims shape, const double *values, int64_t count);
/* Uniform in [low, high), and the same on every device. A complex tensor has both parts in that range. */
tn_tensor *test_uniform(tn_dtype dtype, tn_dims shape, double low, double high);
/* Sets a leaf to require a gradient, and returns it. */
tn_tensor *test_leaf(tn_tensor *tensor);

#ifndef __cplusplus
#define TEST_VALUES(...) (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))
/* Row-major values, which repeat if the shape has more elements. */
#define TENSOR(dtype, shape, ...) test_tensor(dtype, shape, TEST_VALUES(__VA_ARGS__))
#define VECTOR_OF(dtype, ...) TENSOR(dtype, TN_DIMS(COUNT_OF(((const double[]){__VA_ARGS__}))), __VA_ARGS__)
/* These three are float32. */
#define SCALAR(value) TENSOR(TN_FLOAT32, TN_NO_DIMS, value)
#define VECTOR(...) VECTOR_OF(TN_FLOAT32, __VA_ARGS__)
#define MATRIX(rows, columns, ...) TENSOR(TN_FLOAT32, TN_DIMS(rows, columns), __VA_ARGS__)
#endif

/* A destructor that adds 1 to an int. */
void test_count_call(void *counter);
/* Runs `function` on `count` threads at once, at most 8, and waits for them. Each gives NULL or a problem's text, which
   must outlive the thread; one that leaves an error pending has a problem too. */
const char *test_on_threads(int count, const char *(*function)(int thread, void *data), void *data);
/* fork, with a child that is killed if it hangs. Unlike glibc's malloc, a sanitizer's leaves a lock that another thread
   holds locked in the child, so a sanitized build first waits until the other threads sleep. */
pid_t test_fork(void);

/* ---- Checks. Each gives NULL, or text about the first thing that is wrong; a pending error is one. ---- */

/* Values match if |actual - expected| <= tolerance * (1 + |expected|), or both are NaN or the same infinity.
   The tolerance of bool and the integers is 0. */
double test_tolerance(tn_dtype dtype);
/* Shapes and values, whatever the dtypes and devices. */
const char *test_compare_values(tn_tensor *actual, tn_tensor *expected, double tolerance);
/* The dtypes too. A negative tolerance means that of the dtype. */
const char *test_compare(tn_tensor *actual, tn_tensor *expected, double tolerance);
const char *test_compare_dims(tn_dims actual, tn_dims expected);
/* That the pending error has this code, and `fragment` in its message. It clears the error. */
const char *test_take_error(tn_status code, const char *fragment);

/* ---- Assertions. Unlike ck_assert, they cost no system call when they hold. ---- */

#define EXPECT_NO_PROBLEM(check)                                                                                       \
    do {                                                                                                               \
        const char *found_problem = (check);                                                                           \
        if (found_problem)                                                                                             \
            ck_abort_msg("%s", found_problem);                                                                         \
    } while (0)

#define EXPECT(condition)                                                                                              \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            ck_abort_msg("expected %s (pending error: %s)", #condition, tn_error() ? tn_error() : "none");             \
    } while (0)

#define EXPECT_OK(call) EXPECT_NO_PROBLEM(((void)(call), tn_error()))
#define EXPECT_ERROR(call, code, fragment) EXPECT_NO_PROBLEM(((void)(call), test_take_error(code, fragment)))
#define EXPECT_EQUAL(actual, expected) EXPECT_NO_PROBLEM(test_compare(actual, expected, 0))
#define EXPECT_CLOSE(actual, expected) EXPECT_NO_PROBLEM(test_compare(actual, expected, -1))
#define EXPECT_WITHIN(actual, expected, tolerance) EXPECT_NO_PROBLEM(test_compare(actual, expected, tolerance))
/* For a call that must also give `failure`, such as NULL or -1. */
#define EXPECT_FAILURE(call, failure, code, fragment)                                                                  \
    EXPECT_NO_PROBLEM((call) == (failure) ? test_take_error(code, fragment) : "expected " #call " to give " #failure)
#define EXPECT_DIMS(actual, expected) EXPECT_NO_PROBLEM(test_compare_dims(actual, expected))

#ifdef __cplusplus
}
#endif

#endif
