/* What the profiler records. */
#include "profiler/profile.h"

#include <sched.h>
#include <stdatomic.h>
#include <tensor/call.h>
#include <unistd.h>

static bool has_parent(tn_profiler *profiler, const char *child, const char *parent) {
    return strcmp(event_at(profiler, event_named(profiler, child).parent).name, parent) == 0;
}

static int64_t device_memory(tn_profiler_cost cost) {
    return test_device().type == TN_DEVICE_CUDA ? cost.gpu_memory : cost.cpu_memory;
}

TEST(a_step_is_a_tree_of_ranges_ops_and_backward_steps) {
    tn_profiler *profiler = profile_step("step", NULL);
    tn_profiler_event step = event_at(profiler, 0);
    EXPECT(strcmp(step.name, "step") == 0 && step.kind == TN_PROFILER_RANGE && step.parent == -1);
    EXPECT(step.thread == gettid() && tn_profiler_dropped_count(profiler) == 0);
    EXPECT(has_parent(profiler, "linear", "step") && has_parent(profiler, "_matmul", "linear"));
    EXPECT(has_parent(profiler, "backward", "step") && has_parent(profiler, "tanh backward", "backward"));
    EXPECT(has_parent(profiler, "tanh_backward", "tanh backward"));
    EXPECT(event_named(profiler, "tanh").kind == TN_PROFILER_OP && count_named(profiler, "_matmul") == 2);
    EXPECT(event_named(profiler, "linear backward (_matmul)").kind == TN_PROFILER_BACKWARD);
}

TEST(self_costs_add_up_to_the_total) {
    tn_profiler *profiler = profile_step("step", NULL);
    tn_profiler_cost sum = {0}, total = event_at(profiler, 0).total;
    for (int64_t i = 0; i < tn_profiler_event_count(profiler); i++) {
        tn_profiler_event event = event_at(profiler, i), parent = event_at(profiler, i ? event.parent : 0);
        EXPECT(event.self.cpu_time >= 0 && event.self.gpu_time >= 0 && event.start >= parent.start);
        EXPECT(event.start + event.total.cpu_time <= parent.start + parent.total.cpu_time);
        sum.cpu_time += event.self.cpu_time;
        sum.gpu_time += event.self.gpu_time;
        sum.cpu_memory += event.self.cpu_memory;
        sum.gpu_memory += event.self.gpu_memory;
    }
    EXPECT(memcmp(&sum, &total, sizeof sum) == 0 && total.cpu_time > 0);
    EXPECT((total.gpu_time > 0) == (test_device().type == TN_DEVICE_CUDA));
}

TEST(shapes_are_those_of_the_tensor_arguments) {
    tn_tensor *x = MATRIX(2, 3, 1), *single = SCALAR(1);
    tn_list *many = tn_list_new();
    for (int i = 0; i < 20; i++)
        tn_list_append(many, x);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_mul_(x, tn_float(2));
    tn_sub(x, single);
    tn_cat(many, 0);
    tn_profiler_stop(profiler);
    tn_profiler_event scaled = event_named(profiler, "mul_"), shifted = event_named(profiler, "sub");
    EXPECT(scaled.input_count == 1 && scaled.inputs[0].dtype == TN_FLOAT32);
    EXPECT_DIMS(tn_dims_from(scaled.inputs[0].shape, scaled.inputs[0].ndim), TN_DIMS(2, 3));
    EXPECT(shifted.input_count == 2 && shifted.inputs[1].ndim == 0);
    EXPECT(event_named(profiler, "cat").input_count == TN_PROFILER_MAX_INPUTS);
    tn_profiler_event backward = event_named(profile_step("step", NULL), "tanh backward");
    EXPECT(backward.input_count == 1 && backward.inputs[0].shape[1] == 256);
}

TEST(memory_is_what_was_taken_less_what_was_freed) {
    tn_profiler *profiler = profile_step("step", NULL);
    tn_profiler_event linear = event_named(profiler, "linear");
    EXPECT(device_memory(linear.total) == 2 * 256 * 4 && device_memory(linear.self) == 0);
    EXPECT(device_memory(event_named(profiler, "_matmul").self) == 2 * 256 * 4);
    /* Only the weight's gradient outlasts the step. */
    EXPECT(device_memory(event_at(profiler, 0).total) == 256 * 3 * 4 && device_memory(event_at(profiler, 0).self) < 0);
}

TEST(options_leave_measurements_out) {
    tn_profiler_options options = tn_profiler_defaults();
    options.record_shapes = options.profile_memory = options.time_gpu = false;
    tn_profiler_event linear = event_named(profile_step("step", &options), "linear");
    EXPECT(linear.input_count == 0 && device_memory(linear.total) == 0 && linear.total.gpu_time == 0);
}

TEST_LOOP(events_past_the_limit_are_dropped_and_counted, 3) {
    int64_t all = tn_profiler_event_count(profile_step("step", NULL));
    tn_profiler_options options = tn_profiler_defaults();
    options.max_bytes = _i * 1500;
    tn_profiler *profiler = profile_step("step", &options);
    int64_t kept = tn_profiler_event_count(profiler);
    EXPECT(kept < all && kept + tn_profiler_dropped_count(profiler) == all && (kept > 0) == (_i == 2));
    EXPECT(kept == 0 || device_memory(event_at(profiler, 0).total) == 256 * 3 * 4);
}

TEST(a_range_may_outlast_its_profiler) {
    tn_profiler *first = tn_profiler_start(NULL);
    tn_record_function("open");
    tn_tensor *x = VECTOR(1);
    tn_profiler_stop(first);
    tn_profiler_event open = event_named(first, "open");
    EXPECT(open.total.cpu_time > 0 && device_memory(open.total) == 512);
    tn_free(first);
    tn_profiler *second = tn_profiler_start(NULL);
    tn_neg(x);
    tn_profiler_stop(second);
    EXPECT(event_named(second, "neg").parent == -1);
}

TEST(nothing_is_recorded_outside_a_run) {
    int64_t handles = tn_live_handles();
    EXPECT(tn_record_function("early") == TN_OK && tn_live_handles() == handles);
    tn_profiler *profiler = tn_profiler_start(NULL);
    EXPECT(tn_is_interceptor_enabled(TN_LEVEL_PROFILER));
    tn_profiler_stop(profiler);
    tn_neg(VECTOR(1));
    EXPECT(tn_profiler_stop(profiler) == TN_OK && tn_profiler_event_count(profiler) == 0);
    tn_free(tn_profiler_start(NULL));
    EXPECT(!tn_is_interceptor_enabled(TN_LEVEL_PROFILER));
}

static tn_list *negate(tn_function_context *context, tn_list *tensors, void *data) {
    (void)context, (void)data;
    return TN_LIST(tn_neg(tn_list_get(tensors, 0)));
}

TEST(custom_functions_and_conversions_appear) {
    static const tn_function flip = {sizeof flip, "flip_sign", negate, negate};
    tn_tensor *x = test_leaf(MATRIX(1, 1, 2));
    tn_autocast(test_device().type, TN_BFLOAT16);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_backward(tn_mm(tn_list_get(tn_function_apply(&flip, TN_LIST(x), NULL, NULL), 0), x));
    tn_profiler_stop(profiler);
    EXPECT(has_parent(profiler, "neg", "flip_sign") && has_parent(profiler, "flip_sign backward", "backward"));
    EXPECT(has_parent(profiler, "_to_copy", "mm"));
}

/* ---- Threads ---- */

static const char *do_some_ops(int thread, void *data) {
    (void)thread, (void)data;
    tn_scope scope = tn_scope_begin();
    tn_record_function("worker");
    tn_tensor *x = test_leaf(tn_ones(TN_DIMS(2), TN_FLOAT32, tn_cpu()));
    for (int i = 0; i < 100; i++)
        x = tn_neg(x);
    tn_backward(tn_sum(x));
    tn_scope_end(scope);
    return NULL;
}

TEST(every_thread_is_recorded) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    EXPECT_NO_PROBLEM(test_on_threads(4, do_some_ops, NULL));
    tn_profiler_stop(profiler);
    EXPECT(count_named(profiler, "worker") == 4 && count_named(profiler, "neg backward") == 400);
    for (int64_t i = 0; i < tn_profiler_event_count(profiler); i++) {
        tn_profiler_event event = event_at(profiler, i);
        EXPECT(event.thread != gettid() && (event.parent < 0) == (strcmp(event.name, "worker") == 0));
        EXPECT(event.parent < 0 || event_at(profiler, event.parent).thread == event.thread);
    }
}

static const char *work_or_toggle(int thread, void *data) {
    atomic_int *workers = data;
    for (int i = 0; thread > 0 && i < 10; i++)
        do_some_ops(thread, NULL);
    *workers -= thread > 0;
    const char *problem = NULL;
    while (thread == 0 && *workers > 0) {
        tn_profiler *profiler = tn_profiler_start(NULL);
        sched_yield();
        tn_profiler_stop(profiler);
        for (int64_t i = 0; i < tn_profiler_event_count(profiler); i++) {
            tn_profiler_event event = {.size = sizeof event};
            tn_profiler_get_event(profiler, i, &event);
            problem = event.self.cpu_time < 0 ? "an event has a negative time" : problem;
        }
        tn_free(profiler);
    }
    return problem;
}

TEST(profilers_can_come_and_go_while_threads_work) {
    atomic_int workers = 2;
    EXPECT_NO_PROBLEM(test_on_threads(3, work_or_toggle, &workers));
}

/* ---- Errors ---- */

TEST(a_failed_op_is_recorded_and_the_profiler_still_stops) {
    tn_tensor *x = MATRIX(2, 3, 1);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_mm(x, x);
    EXPECT_ERROR(tn_profiler_stop(profiler), TN_ERROR_SHAPE, "cannot multiply");
    EXPECT(count_named(profiler, "mm") == 1);
}

TEST(misuse_is_an_error) {
    tn_profiler_options options = tn_profiler_defaults();
    options.max_bytes = -1;
    EXPECT_FAILURE(tn_profiler_start(&options), NULL, TN_ERROR_ARGUMENT, "`max_bytes` cannot be -1");
    tn_profiler *profiler = tn_profiler_start(NULL);
    EXPECT_FAILURE(tn_profiler_start(NULL), NULL, TN_ERROR_STATE, "another profiler is running");
    EXPECT_FAILURE(tn_profiler_event_count(profiler), -1, TN_ERROR_STATE, "still running");
    EXPECT_ERROR(tn_record_function(NULL), TN_ERROR_ARGUMENT, "`name` is NULL");
    tn_context *before = tn_context_swap(tn_context_new());
    const char *problem = (tn_record_function("unscoped"), test_take_error(TN_ERROR_STATE, "none is open"));
    tn_context_swap(before);
    EXPECT_NO_PROBLEM(problem);
    tn_profiler_stop(profiler);
    tn_profiler_event event = {.size = sizeof event};
    EXPECT_ERROR(tn_profiler_get_event(profiler, 0, &event), TN_ERROR_INDEX, "out of range for 0 events");
    EXPECT_ERROR(tn_profiler_get_event(profiler, 0, NULL), TN_ERROR_ARGUMENT, "`event` is NULL");
    EXPECT_ERROR(tn_profiler_stop(NULL), TN_ERROR_HANDLE, "profiler_stop");
}

TEST(a_profiler_of_one_context_runs_beside_another) {
    tn_tensor *x = VECTOR(1, 2);
    EXPECT(tn_profiler_recording() == 0);
    tn_profiler *whole = tn_profiler_start(NULL);
    int64_t recording = tn_profiler_recording();
    tn_profiler_options options = tn_profiler_defaults();
    options.this_context_only = true;
    tn_profiler *own = tn_profiler_start(&options);
    EXPECT(recording != 0 && tn_profiler_recording() != recording);
    tn_sin(x);
    tn_context *before = tn_context_swap(tn_context_new());
    tn_free(tn_cos(x));
    tn_context_swap(before);
    tn_profiler_stop(own);
    tn_exp(x);
    tn_profiler_stop(whole);
    EXPECT(count_named(own, "sin") == 1 && count_named(own, "cos") == 0 && count_named(own, "exp") == 0);
    EXPECT(count_named(whole, "sin") == 0 && count_named(whole, "cos") == 1 && count_named(whole, "exp") == 1);
}

TEST(events_of_another_process_are_added) {
    tn_profiler_event outer = {.size = sizeof outer, .name = "outer", .parent = -1, .process = "far"}, inner = outer;
    outer.total.cpu_time = 30;
    outer.self.cpu_time = 20;
    inner.name = "inner";
    inner.parent = 0;
    tn_profiler *profiler = tn_profiler_start(NULL);
    int64_t recording = tn_profiler_recording();
    tn_sin(VECTOR(1));
    EXPECT_ERROR(tn_profiler_add_events(recording, (const tn_profiler_event *[]){&inner}, 1), TN_ERROR_ARGUMENT,
                 "event 0 has a parent");
    tn_profiler_add_events(recording, (const tn_profiler_event *[]){&outer, &inner}, 2);
    tn_profiler_stop(profiler);
    EXPECT_OK(tn_profiler_add_events(recording, (const tn_profiler_event *[]){&outer}, 1));
    tn_profiler_event parent = event_at(profiler, event_named(profiler, "inner").parent);
    EXPECT(strcmp(parent.name, "outer") == 0 && strcmp(parent.process, "far") == 0 && parent.self.cpu_time == 20);
    EXPECT(count_named(profiler, "outer") == 1 && !event_named(profiler, "sin").process);
}
