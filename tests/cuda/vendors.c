/* That cuBLASLt and cuDNN really run, with cached plans and the right precision, and that their fallbacks do. */
#include "cuda/gpu.h"
#include "cuda/spies.h"

#include <limits.h>

static void reset_spies(void) {
    cublas_spy = cudnn_spy = (struct spy){0};
}

static void expect_runs(const struct spy *spy, int runs, const char *what, tn_dtype dtype) {
    EXPECT(!tn_error());
    ck_assert_msg(spy->runs == runs, "%s in %s made %d vendor calls, not %d", what, tn_dtype_name(dtype), spy->runs,
                  runs);
    reset_spies();
}

/* ---- cuBLASLt ---- */

TEST_LOOP(cublas_runs_each_kind_of_product, REAL_COUNT) {
    tn_dtype dtype = dtypes[_i];
    tn_tensor *wide = whole_numbers(dtype, TN_DIMS(8, CUBLAS_DEPTH), 2), *tall = tn_contiguous(tn_t(wide));
    tn_tensor *odd = whole_numbers(dtype, TN_DIMS(3, CUBLAS_DEPTH + 1), 2);
    tn_tensor *batch = tn_view(wide, TN_DIMS(2, 4, -1));
    reset_spies();
    for (int i = 0; i < 4; i++)
        tn_mm(i & 1 ? tn_t(tall) : wide, i & 2 ? tn_t(wide) : tall);
    expect_runs(&cublas_spy, 4, "mm with each transposition", dtype);
    tn_linear(wide, wide, whole_numbers(dtype, TN_DIMS(8), 2));
    expect_runs(&cublas_spy, 1, "linear", dtype);
    tn_bmm(batch, tn_transpose(batch, 1, 2));
    expect_runs(&cublas_spy, 1, "bmm", dtype);
    tn_linear(odd, misaligned(odd), NULL);
    expect_runs(&cublas_spy, 1, "linear of odd sizes", dtype);
    tn_linear(with_gaps(wide), wide, NULL);
    expect_runs(&cublas_spy, 1, "linear with gaps", dtype);
}

TEST_LOOP(the_bias_is_an_epilogue_or_else_added_afterwards, 2) {
    tn_tensor *a = MATRIX(24 + 8 * _i, CUBLAS_DEPTH, 1), *bias = TENSOR(TN_FLOAT32, TN_DIMS(24 + 8 * _i), 1, 2);
    reset_spies();
    cublas_spy.refusals = _i;
    tn_tensor *y = tn_linear(a, a, bias);
    EXPECT(cublas_spy.searches == 1 + _i && cublas_spy.runs == 1);
    EXPECT_EQUAL(y, MATRIX(24 + 8 * _i, 24 + 8 * _i, CUBLAS_DEPTH + 1, CUBLAS_DEPTH + 2));
}

/* ---- cuDNN ---- */

TEST_LOOP(cudnn_runs_all_three_passes, REAL_COUNT) {
    for (int i = 0; i < 4; i++) {
        tn_memory_format format = i & 1 ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT;
        tn_conv_options options = tn_conv_defaults();
        options.groups = i & 2 ? 2 : 1;
        tn_tensor *input = tn_contiguous_with(whole_numbers(dtypes[_i], TN_DIMS(2, 16, 6, 6), 2), format);
        tn_tensor *weight = whole_numbers(dtypes[_i], TN_DIMS(16, 16 / options.groups, 3, 3), 2);
        reset_spies();
        tn_backward(tn_sum(tn_conv2d_with(test_leaf(input), test_leaf(weight), NULL, &options)));
        expect_runs(&cudnn_spy, 3, i & 1 ? "channels-last conv2d" : "conv2d", dtypes[_i]);
    }
}

TEST(the_benchmark_mode_tries_several_plans_once) {
    tn_set_setting(TN_SETTING_CONV_BENCHMARK, 1);
    tn_tensor *input = TENSOR(TN_FLOAT16, TN_DIMS(2, 8, 11, 11), 1),
              *weight = TENSOR(TN_FLOAT16, TN_DIMS(8, 8, 3, 3), 1);
    reset_spies();
    EXPECT_WITHIN(tn_conv2d(input, weight, NULL, 1, 0), TENSOR(TN_FLOAT16, TN_DIMS(2, 8, 9, 9), 72), 1e-2);
    ck_assert_int_gt(cudnn_spy.runs, 2);
    reset_spies();
    tn_conv2d(input, weight, NULL, 1, 0);
    expect_runs(&cudnn_spy, 1, "a second conv2d", TN_FLOAT16);
}

TEST(the_deterministic_mode_passes_over_unrepeatable_engines) {
    SKIP_UNLESS(is_emulated(), "a cuDNN that is known to prefer such an engine");
    tn_tensor *input = TENSOR(TN_FLOAT32, TN_DIMS(1, CUDNN_CHANNELS, 5, 5), 1);
    tn_tensor *weight = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(8, CUDNN_CHANNELS, 2, 2), 1));
    for (int deterministic = 0; deterministic < 2; deterministic++) {
        tn_set_setting(TN_SETTING_DETERMINISTIC, deterministic);
        int64_t before = emulator_count(EMULATOR_UNREPEATABLE_RUNS);
        reset_spies();
        tn_backward(tn_sum(tn_conv2d(input, weight, NULL, 1, 0)));
        expect_runs(&cudnn_spy, 2, "conv2d and its weight's gradient", TN_FLOAT32);
        EXPECT(emulator_count(EMULATOR_UNREPEATABLE_RUNS) - before == !deterministic);
    }
}

/* ---- Both. A new number of rows is a new problem, for which no plan is cached. ---- */

static const struct vendor {
    struct spy *spy;
    tn_tensor *(*multiply)(tn_tensor *x, tn_tensor *weight);
    tn_setting tf32;
} vendors[] = {{&cublas_spy, linear_by_cublas, TN_SETTING_MATMUL_TF32},
               {&cudnn_spy, linear_by_cudnn, TN_SETTING_CONV_TF32}};

/* The largest difference from the exact product. */
static double error_of(const struct vendor *vendor, int64_t rows) {
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(rows, CUBLAS_DEPTH), -1, 1);
    tn_tensor *weight = test_uniform(TN_FLOAT32, TN_DIMS(16, CUBLAS_DEPTH), -1, 1);
    tn_tensor *exact = linear_by_cublas(tn_to_dtype(on_cpu(x), TN_FLOAT64), tn_to_dtype(on_cpu(weight), TN_FLOAT64));
    double error = tn_item(tn_max(tn_abs(tn_sub(on_cpu(vendor->multiply(x, weight)), exact))));
    EXPECT(!tn_error());
    return error;
}

/* Float32 leaves errors near 3e-5 here, and TF32 near 1e-2. */
static const double FLOAT32_BOUND = 5e-4, TF32_BOUND = 0.1;

TEST_LOOP(plans_are_cached, COUNT_OF(vendors)) {
    const struct vendor *vendor = &vendors[_i];
    reset_spies();
    error_of(vendor, 8);
    int searches = vendor->spy->searches;
    ck_assert_double_lt(error_of(vendor, 8), FLOAT32_BOUND);
    EXPECT(searches > 0 && vendor->spy->searches == searches && vendor->spy->runs == 2);
}

TEST_LOOP(tf32_follows_its_setting, COUNT_OF(vendors)) {
    const struct vendor *vendor = &vendors[_i];
    reset_spies();
    for (int round = 0; round < 3; round++) {
        bool allowed = round == 1;
        tn_set_setting(vendor->tf32, allowed);
        tn_set_setting(vendors[1 - _i].tf32, !allowed);
        double error = error_of(vendor, 128);
        ck_assert_double_lt(error, allowed ? TF32_BOUND : FLOAT32_BOUND);
        /* The setting allows TF32, and a real library may still choose not to use it. */
        EXPECT(!allowed || !is_emulated() || error > FLOAT32_BOUND);
    }
    EXPECT(vendor->spy->runs == 3);
}

TEST_LOOP(the_plain_kernel_runs_when_vendors_are_switched_off, COUNT_OF(vendors)) {
    const struct vendor *vendor = &vendors[_i];
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, 0);
    reset_spies();
    ck_assert_double_lt(error_of(vendor, 16), FLOAT32_BOUND);
    EXPECT(vendor->spy->searches == 0 && vendor->spy->runs == 0);
}

TEST_LOOP(the_plain_kernel_runs_when_the_vendor_has_no_algorithm, COUNT_OF(vendors)) {
    const struct vendor *vendor = &vendors[_i];
    reset_spies();
    vendor->spy->refusals = INT_MAX;
    ck_assert_double_lt(error_of(vendor, 24), FLOAT32_BOUND);
    EXPECT(vendor->spy->searches > 0 && vendor->spy->runs == 0);
}
