/* Streams and events: work is queued, and runs in the order that waits give it. */
#include "cuda/gpu.h"

#include <pthread.h>

/* Queues x = value on the stream, behind a delay. */
static void fill_late(tn_stream *stream, tn_tensor *x, double value) {
    tn_scope scope = tn_scope_begin();
    hold_back(stream);
    tn_set_stream(stream);
    tn_fill_(x, tn_float(value));
    tn_scope_end(scope);
}

TEST(the_current_stream_is_a_mode_of_the_scope) {
    tn_stream *side = tn_stream_new(test_device(), -1);
    void *usual = tn_stream_native(tn_default_stream(test_device()));
    EXPECT(usual != NULL && tn_stream_native(side) != usual);
    EXPECT(tn_device_equal(tn_stream_device(side), test_device()));
    tn_scope scope = tn_scope_begin();
    tn_set_stream(side);
    EXPECT(tn_stream_native(tn_current_stream(test_device())) == tn_stream_native(side));
    tn_scope_end(scope);
    EXPECT(tn_stream_native(tn_current_stream(test_device())) == usual);
}

TEST(the_host_waits_for_a_stream_or_for_the_device) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    tn_tensor *x = VECTOR(0);
    fill_late(side, x, 1);
    is_still_busy(side);
    tn_stream_synchronize(side);
    EXPECT(tn_stream_query(side) && tn_item(x) == 1);
    fill_late(side, x, 2);
    tn_synchronize(test_device());
    EXPECT(tn_stream_query(side) && tn_item(x) == 2);
    fill_late(side, x, 3);
    while (!tn_stream_query(side) && !tn_error())
        continue;
    EXPECT(tn_item(x) == 3);
}

TEST(a_stream_waits_for_another) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    tn_tensor *x = VECTOR(0);
    fill_late(side, x, 1);
    tn_stream_wait_stream(tn_current_stream(test_device()), side);
    EXPECT(tn_item(tn_add(x, x)) == 2);
}

TEST(a_stream_waits_for_an_event_as_it_was_last_recorded) {
    tn_stream *first = tn_stream_new(test_device(), 0), *second = tn_stream_new(test_device(), 0);
    tn_event *event = tn_event_new(test_device(), false);
    tn_tensor *x = VECTOR(0);
    fill_late(first, x, 1);
    tn_event_record(event, first);
    tn_stream_wait_event(tn_current_stream(test_device()), event);
    tn_event_record(event, second);
    tn_free(event);
    EXPECT(tn_item(tn_add(x, x)) == 2);
}

TEST(the_host_waits_for_an_event) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    tn_event *event = tn_event_new(test_device(), false);
    tn_tensor *x = VECTOR(0);
    EXPECT(tn_event_query(event));
    fill_late(side, x, 1);
    tn_event_record(event, side);
    EXPECT(!is_emulated() || !tn_event_query(event));
    tn_event_synchronize(event);
    EXPECT(tn_event_query(event) && tn_item(x) == 1);
}

TEST(events_give_the_time_between_them) {
    tn_event *start = tn_event_new(test_device(), true), *end = tn_event_new(test_device(), true);
    tn_event *untimed = tn_event_new(test_device(), false);
    tn_event_record(untimed, NULL);
    tn_event_record(start, NULL);
    tn_exp(tn_zeros(TN_DIMS(10000), TN_FLOAT32, test_device()));
    EXPECT_ERROR(tn_event_elapsed_time(start, end), TN_ERROR_STATE, "recorded");
    tn_event_record(end, NULL);
    if (is_emulated())
        EXPECT_ERROR(tn_event_elapsed_time(start, end), TN_ERROR_STATE, "synchronize first");
    tn_event_synchronize(end);
    EXPECT(tn_event_elapsed_time(start, end) > 0);
    EXPECT_ERROR(tn_event_elapsed_time(untimed, end), TN_ERROR_STATE, "timing");
}

TEST(vendor_libraries_follow_the_current_stream) {
    tn_stream *streams[] = {tn_default_stream(test_device()), tn_stream_new(test_device(), 0)};
    tn_tensor *x = MATRIX(8, CUBLAS_DEPTH, 0), *ones = MATRIX(8, CUBLAS_DEPTH, 1);
    for (int i = 0; i < 4; i++) {
        fill_late(streams[i % 2], x, i + 1);
        tn_set_stream(streams[i % 2]);
        tn_tensor *product = i < 2 ? linear_by_cublas(x, ones) : linear_by_cudnn(x, ones);
        EXPECT_CLOSE(product, MATRIX(8, 8, CUBLAS_DEPTH * (i + 1)));
    }
}

/* The gradient comes from the caller's stream, passes through the other, and is read on the caller's again. */
TEST(backward_orders_its_steps_across_streams) {
    tn_stream *usual = tn_default_stream(test_device()), *side = tn_stream_new(test_device(), 0);
    tn_tensor *x = test_leaf(VECTOR(1, 2, 3)), *upstream = VECTOR(0, 0, 0);
    tn_scope scope = tn_scope_begin();
    tn_set_stream(side);
    tn_tensor *square = tn_scope_end_with(scope, tn_mul(x, x));
    tn_stream_wait_stream(usual, side);
    tn_tensor *y = tn_mul(square, tn_int(5));
    fill_late(usual, upstream, 2);
    tn_backward_with(TN_LIST(y), TN_LIST(upstream), NULL);
    float grad[3] = {0};
    EXPECT_OK(tn_read(tn_grad(x), TN_FLOAT32, grad, 3));
    EXPECT(grad[0] == 20 && grad[1] == 40 && grad[2] == 60);
}

enum { THREADS = 4, ROUNDS = 20 };

static void *multiply_on_own_stream(void *total) {
    tn_scope scope = tn_scope_begin();
    tn_set_stream(tn_stream_new(tn_cuda(0), 0));
    tn_tensor *x = tn_ones(TN_DIMS(8, CUBLAS_DEPTH), TN_FLOAT32, tn_cuda(0));
    for (int round = 0; round < ROUNDS; round++)
        *(double *)total += tn_item(tn_mean(tn_add(linear_by_cublas(x, x), linear_by_cudnn(x, x))));
    tn_scope_end(scope);
    return NULL;
}

TEST(threads_share_a_device) {
    pthread_t threads[THREADS];
    double totals[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, multiply_on_own_stream, &totals[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        ck_assert_double_eq_tol(totals[i], ROUNDS * 2 * CUBLAS_DEPTH, 0.5);
}
