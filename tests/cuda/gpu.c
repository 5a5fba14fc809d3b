/* Telling the emulator from a GPU, holding streams back, and making inputs that the CPU can check. */
#include "cuda/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

const tn_dtype dtypes[DTYPE_COUNT] = {TN_FLOAT32, TN_BFLOAT16, TN_FLOAT16, TN_FLOAT64, TN_INT64,     TN_INT32,
                                      TN_INT16,   TN_INT8,     TN_UINT8,   TN_BOOL,    TN_COMPLEX64, TN_COMPLEX128};

TEST(the_device_under_test_is_a_gpu) {
    ck_assert_msg(test_device().type == TN_DEVICE_CUDA, "run this program through with-gpu");
    EXPECT(tn_device_equal(tn_best_device(), tn_cuda(0)));
}

static void *find_in_plugin(const char *name) {
    void *plugin = tn_device_count(TN_DEVICE_CUDA) ? dlopen(getenv("TN_CUDA_PLUGIN"), RTLD_NOW | RTLD_NOLOAD) : NULL;
    if (!plugin)
        return NULL;
    void *function = dlsym(plugin, name);
    dlclose(plugin);
    return function;
}

bool is_emulated(void) {
    return find_in_plugin("tn_emulator_count") != NULL;
}

void *plugin_function(const char *name) {
    void *function = find_in_plugin(name);
    if (!function)
        ck_abort_msg("the plug-in has no %s", name);
    return function;
}

int64_t emulator_count(emulator_counter counter) {
    int64_t (*count)(emulator_counter) = plugin_function("tn_emulator_count");
    return count(counter);
}

static void pause_briefly(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

void hold_back(tn_stream *stream) {
    if (is_emulated())
        return;
    int (*launch_host_function)(void *, void (*)(void *), void *) = plugin_function("cudaLaunchHostFunc");
    EXPECT(launch_host_function(tn_stream_native(stream), pause_briefly, NULL) == 0);
}

bool is_still_busy(tn_stream *stream) {
    bool busy = !tn_stream_query(stream);
    EXPECT(busy || !is_emulated());
    return busy;
}

tn_tensor *linear_by_cublas(tn_tensor *x, tn_tensor *weight) {
    return tn_linear(x, weight, NULL);
}

tn_tensor *linear_by_cudnn(tn_tensor *x, tn_tensor *weight) {
    tn_tensor *image = tn_permute(tn_view(x, TN_DIMS(1, -1, 8, CUBLAS_DEPTH)), TN_DIMS(0, 3, 1, 2));
    tn_tensor *output = tn_conv2d(image, tn_view(weight, TN_DIMS(-1, CUBLAS_DEPTH, 1, 1)), NULL, 1, 0);
    return tn_reshape(tn_permute(output, TN_DIMS(0, 2, 3, 1)), TN_DIMS(tn_size(x, 0), -1));
}

tn_tensor *on_cpu(tn_tensor *tensor) {
    return tensor ? tn_to_device(tn_detach(tensor), tn_cpu()) : NULL;
}

tn_tensor *whole_numbers(tn_dtype dtype, tn_dims shape, int bound) {
    tn_scope scope = tn_scope_begin();
    int low = dtype == TN_BOOL || dtype == TN_UINT8 ? 0 : -bound, high = dtype == TN_BOOL ? 1 : bound;
    tn_tensor *values = tn_randint(low, high + 1, shape, TN_INT32, tn_cpu());
    if (tn_dtype_is_complex(dtype))
        values = tn_add(values, tn_mul(tn_randint(low, high + 1, shape, TN_INT32, tn_cpu()), tn_complex_number(0, 1)));
    return tn_scope_end_with(scope, tn_to_device(tn_to_dtype(values, dtype), test_device()));
}

/* The values are laid out on the CPU, so that no kernel under test has a part in it. */
static tn_tensor *spread(tn_tensor *tensor, int64_t offset, int64_t step) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *values = on_cpu(tensor);
    tn_dims shape = tn_shape(values), strides = tn_strides(values);
    for (int64_t dim = 0; dim < strides.count; dim++)
        strides.at[dim] *= step;
    tn_tensor *storage = tn_zeros(TN_DIMS(offset + step * tn_numel(values)), tn_tensor_dtype(values), tn_cpu());
    tn_copy_(tn_as_strided(storage, shape, strides, offset), values);
    return tn_scope_end_with(scope, tn_as_strided(tn_to_device(storage, test_device()), shape, strides, offset));
}

tn_tensor *misaligned(tn_tensor *tensor) {
    return spread(tensor, 1, 1);
}

tn_tensor *with_gaps(tn_tensor *tensor) {
    return spread(tensor, 0, 2);
}

tn_list *gradients(tn_tensor *output, tn_list *inputs, tn_tensor *upstream) {
    return tn_autograd_grad(TN_LIST(output), inputs, TN_LIST(tn_to_device(upstream, tn_tensor_device(output))), NULL);
}

const char *compare_with_cpu(tn_tensor *actual, tn_tensor *expected, double tolerance) {
    static char text[3 * TN_ERROR_MESSAGE_SIZE];
    const char *problem = test_compare(actual, expected, tolerance);
    if (!problem)
        return tn_device_equal(tn_tensor_device(actual), test_device()) ? NULL : "the result is not on the device";
    if (tn_error() || !expected)
        return problem;
    snprintf(text, sizeof text, "%s %s: %s", tn_dtype_name(tn_tensor_dtype(expected)),
             tn_dims_text(tn_shape(expected)).text, problem);
    return text;
}
