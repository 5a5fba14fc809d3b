/* Copies between the host and devices, pinned memory, and the errors for mixing devices. */
#include "cuda/gpu.h"

#include <string.h>

static tn_tensor *counting(int64_t count) {
    return tn_arange(0, count, 1, TN_FLOAT32, tn_cpu());
}

static tn_tensor *send_without_waiting(tn_tensor *tensor, tn_device device) {
    return tn_to(tensor, device, TN_DTYPE_AUTO, true, TN_PRESERVE_FORMAT);
}

TEST(copies_convert_broadcast_and_follow_strides) {
    tn_tensor *host = tn_view(counting(24), TN_DIMS(4, 6)), *device = tn_zeros(TN_DIMS(6, 8), TN_INT32, test_device());
    tn_tensor *expected = on_cpu(device);
    tn_tensor *targets[] = {device, expected};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        tn_copy_(tn_slice(targets[i], 1, 0, 8, 2), tn_t(host));
        tn_copy_(tn_slice(targets[i], 1, 1, 8, 2), tn_select(host, 1, 5));
    }
    EXPECT_SAME_AS_CPU(device, expected);
    tn_tensor *back = tn_zeros(TN_DIMS(8, 12), TN_FLOAT64, tn_cpu());
    tn_copy_(tn_slice(back, 1, 0, 12, 2), tn_t(device));
    EXPECT_EQUAL(tn_slice(back, 1, 0, 12, 2), tn_to_dtype(tn_t(expected), TN_FLOAT64));
    EXPECT(tn_item(tn_max(tn_slice(back, 1, 1, 12, 2))) == 0);
    EXPECT_DIMS(tn_shape(on_cpu(tn_narrow(device, 0, 0, 0))), TN_DIMS(0, 8));
}

TEST_LOOP(a_plain_copy_is_done_with_the_host_memory_on_return, 2) {
    tn_tensor *host = _i ? tn_pin_memory(counting(1000)) : counting(1000);
    EXPECT(tn_is_pinned(host) == _i);
    hold_back(tn_current_stream(test_device()));
    tn_tensor *device = _i ? tn_to_device(host, test_device()) : send_without_waiting(host, test_device());
    tn_zero_(host);
    EXPECT_SAME_AS_CPU(device, counting(1000));
}

TEST(pinned_copies_do_not_wait) {
    tn_stream *stream = tn_current_stream(test_device());
    tn_tensor *pinned = tn_pin_memory(counting(1000));
    hold_back(stream);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    tn_tensor *back = send_without_waiting(tn_neg(send_without_waiting(pinned, test_device())), tn_cpu());
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_OFF);
    is_still_busy(stream);
    tn_stream_synchronize(stream);
    EXPECT(tn_is_pinned(back));
    EXPECT_EQUAL(back, tn_neg(counting(1000)));
}

TEST(pinned_memory_is_not_reused_while_a_copy_reads_it) {
    tn_tensor *pinned = tn_pin_memory(counting(1000)), *zeros = tn_zeros(TN_DIMS(1000), TN_FLOAT32, tn_cpu());
    hold_back(tn_current_stream(test_device()));
    tn_tensor *device = send_without_waiting(pinned, test_device());
    tn_free(pinned);
    tn_pin_memory(zeros);
    EXPECT_SAME_AS_CPU(device, counting(1000));
}

TEST(gradients_flow_back_through_a_transfer) {
    tn_tensor *x = test_leaf(counting(5)), *moved = tn_to_device(x, test_device());
    tn_backward(tn_to_device(tn_sum(tn_mul(moved, moved)), tn_cpu()));
    EXPECT(tn_device_equal(tn_tensor_device(tn_grad(x)), tn_cpu()));
    EXPECT_EQUAL(tn_grad(x), tn_mul(counting(5), tn_int(2)));
}

static void expect_error_naming(const char *first, const char *second) {
    EXPECT(tn_error() && strstr(tn_error(), first));
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_DEVICE, second));
}

static void expect_no_mixing(tn_device other) {
    tn_tensor *here = MATRIX(2, 2, 1), *there = tn_to_device(here, other);
    tn_tensor *index = tn_zeros(TN_DIMS(2), TN_INT64, other);
    tn_text name = tn_device_text(other);
    tn_add(here, there);
    expect_error_naming("cuda:0", name.text);
    tn_mul_(there, here);
    expect_error_naming("cuda:0", name.text);
    tn_matmul(there, here);
    expect_error_naming("cuda:0", name.text);
    tn_cat(TN_LIST(here, there), 0);
    expect_error_naming("cuda:0", name.text);
    tn_cross_entropy(here, index, TN_REDUCE_MEAN);
    expect_error_naming("cuda:0", name.text);
}

TEST(mixing_the_cpu_and_a_gpu_is_an_error_that_names_both) {
    expect_no_mixing(tn_cpu());
    EXPECT_EQUAL(tn_mul(VECTOR(1, 2), tn_sum(counting(3))), VECTOR(3, 6));
}

TEST(a_device_past_the_last_is_an_error) {
    tn_device missing = tn_cuda(tn_device_count(TN_DEVICE_CUDA));
    EXPECT_ERROR(tn_zeros(TN_DIMS(1), TN_FLOAT32, missing), TN_ERROR_DEVICE, tn_device_text(missing).text);
}

/* ---- Two devices ---- */

TEST(mixing_two_gpus_is_an_error_that_names_both) {
    SKIP_UNLESS(tn_device_count(TN_DEVICE_CUDA) > 1, "two GPUs");
    expect_no_mixing(tn_cuda(1));
    tn_event_record(tn_event_new(tn_cuda(0), false), tn_default_stream(tn_cuda(1)));
    expect_error_naming("cuda:0", "cuda:1");
}

TEST(a_peer_copy_follows_earlier_work_on_both_devices) {
    SKIP_UNLESS(tn_device_count(TN_DEVICE_CUDA) > 1, "two GPUs");
    tn_tensor *source = tn_to_device(counting(1000), tn_cuda(0)), *target = tn_to_device(counting(1000), tn_cuda(1));
    hold_back(tn_current_stream(tn_cuda(0)));
    hold_back(tn_current_stream(tn_cuda(1)));
    tn_tensor *earlier = tn_clone(target);
    tn_neg_(source);
    tn_copy_(target, source);
    tn_zero_(source);
    EXPECT_EQUAL(target, tn_neg(counting(1000)));
    EXPECT_EQUAL(earlier, counting(1000));
}

static tn_tensor *gradient_through(tn_tensor *x, tn_device device) {
    tn_tensor *moved = tn_to_device(x, device);
    tn_tensor *loss = tn_sum(tn_mul(linear_by_cublas(moved, moved), linear_by_cudnn(moved, moved)));
    return tn_list_get(tn_autograd_grad(TN_LIST(loss), TN_LIST(x), NULL, NULL), 0);
}

TEST(each_device_runs_its_own_kernels_and_libraries) {
    SKIP_UNLESS(tn_device_count(TN_DEVICE_CUDA) > 1, "two GPUs");
    tn_tensor *x = test_leaf(whole_numbers(TN_FLOAT64, TN_DIMS(8, CUBLAS_DEPTH), 2));
    tn_tensor *expected = gradient_through(x, tn_cpu());
    for (int device = 0; device < 3; device++)
        EXPECT_LIKE_CPU(gradient_through(x, tn_cuda(device % 2)), expected);
}

/* ---- The debug mode for waits ---- */

static void count_warning(const char *message, void *count) {
    *(int *)count += strstr(message, "makes the host wait for cuda:0") != NULL;
}

TEST(the_debug_mode_warns_of_each_wait) {
    static int warnings;
    tn_tensor *x = VECTOR(4);
    tn_set_warning_handler(count_warning, &warnings, NULL);
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_WARN);
    double value = tn_item(tn_sqrt(x));
    tn_to_device(x, tn_cpu());
    tn_synchronize(test_device());
    tn_set_warning_handler(NULL, NULL, NULL);
    EXPECT(value == 2 && warnings == 2);
}

TEST(the_debug_mode_refuses_each_wait) {
    tn_tensor *x = VECTOR(4);
    char text[64];
    float value = 0;
    tn_set_setting(TN_SETTING_SYNC_DEBUG, TN_SYNC_DEBUG_ERROR);
    EXPECT_ERROR(tn_item(x), TN_ERROR_STATE, "makes the host wait");
    EXPECT_ERROR(tn_read(x, TN_FLOAT32, &value, 1), TN_ERROR_STATE, "makes the host wait");
    EXPECT_ERROR(tn_format(x, text, sizeof text), TN_ERROR_STATE, "makes the host wait");
    EXPECT_ERROR(tn_to_device(x, tn_cpu()), TN_ERROR_STATE, "makes the host wait");
    EXPECT_ERROR(tn_copy_(x, counting(1)), TN_ERROR_STATE, "makes the host wait");
    EXPECT_OK(tn_fill_(x, tn_float(2)));
    EXPECT_OK(tn_stream_synchronize(tn_current_stream(test_device())));
    EXPECT_OK(tn_synchronize(test_device()));
}
