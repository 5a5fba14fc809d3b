/* Many threads in the library at once. The results are checked here, and `.ci/run threads` looks for races. */
#include "hosts/training.h"
#include "io/scratch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <tensor/op.h>

enum { THREADS = 8, ROUNDS = 10 };

/* ---- Each thread has its own model ---- */

/* Threads leave their scopes open, for their ends to close. */
static const char *train_from_own_seed(int thread, void *results) {
    tn_scope_begin();
    tn_set_default_generator(tn_generator_new((uint64_t)thread % 2));
    tn_training_state run = training_new(thread % 3);
    train(&run, STEPS_IN_EPOCH + 5);
    ((tn_tensor **)results)[thread] = tn_keep(weights_of(run.model));
    char stem[20];
    snprintf(stem, sizeof stem, "run-%d", thread);
    return save_and_load(&run, stem);
}

TEST(threads_train_their_own_models_to_the_bits_of_a_lone_run) {
    scratch_begin();
    tn_tensor *alone[2], *together[THREADS];
    EXPECT_NO_PROBLEM(test_on_threads(1, train_from_own_seed, alone));
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, train_from_own_seed, together));
    EXPECT(!tn_equal(together[0], together[1]));
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQUAL(together[i], i % 2 ? together[1] : alone[0]);
    for (int i = 0; i < THREADS; i++)
        tn_free(together[i]);
    tn_free(alone[0]);
}

/* ---- One model for all ---- */

struct shared {
    tn_module *model;
    tn_tensor *input, *expected;
    tn_program *program;
    tn_runner *runner;
    tn_grad_table *table;
    bool autocast;
};

enum { CLASSIFIER, TRANSFORMER, LSTM, QUANTIZED, AUTOCAST, MODEL_KINDS };

static tn_tensor *first_output(const struct shared *shared, tn_module *model) {
    if (shared->autocast)
        tn_autocast(TN_DEVICE_CPU, TN_BFLOAT16);
    return tn_list_get(tn_module_forward(model, TN_LIST(shared->input)), 0);
}

/* The expected result comes from a copy, so that the threads are the first to run the model. */
static struct shared shared_new(int kind) {
    tn_nn_transformer_options options = tn_nn_transformer_defaults();
    options.dim_feedforward = 8;
    struct shared shared = {.input = random_inputs(3), .autocast = kind == AUTOCAST};
    shared.model = kind == TRANSFORMER ? tn_nn_transformer_encoder_layer(FEATURES, 2, &options)
                   : kind == LSTM      ? tn_nn_lstm(FEATURES, 4, NULL)
                                       : classifier_new();
    tn_module_eval(shared.model);
    if (kind == QUANTIZED)
        tn_module_quantize_dynamic(shared.model, NULL);
    tn_scope scope = tn_scope_begin();
    shared.expected = tn_scope_end_with(scope, tn_detach(first_output(&shared, tn_module_clone(shared.model))));
    return shared;
}

static const char *infer(int thread, void *data) {
    const struct shared *shared = data;
    bool right = true;
    for (int round = 0; round < ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_set_grad_enabled(thread % 2);
        right &= tn_item(tn_max(tn_abs(tn_sub(first_output(shared, shared->model), shared->expected)))) < 1e-5;
        tn_scope_end(scope);
    }
    return right ? NULL : "a thread got another result";
}

TEST_LOOP(threads_share_a_model_in_eval_mode, MODEL_KINDS) {
    struct shared shared = shared_new(_i);
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, infer, &shared));
}

static const char *differentiate(int thread, void *data) {
    (void)thread;
    const struct shared *shared = data;
    for (int round = 0; round < ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_set_grad_table(shared->table);
        tn_backward(tn_sum(tn_select(first_output(shared, shared->model), 1, 0)));
        tn_scope_end(scope);
    }
    return NULL;
}

/* In the leaves, and in a table. */
TEST_LOOP(gradients_of_shared_parameters_add_up, 2 * QUANTIZED) {
    struct shared shared = shared_new(_i / 2);
    shared.table = _i % 2 ? tn_grad_table_new() : NULL;
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, differentiate, &shared));
    tn_set_grad_table(shared.table);
    tn_list *parameters = tn_module_parameters(shared.model);
    tn_tensor *loss = tn_sum(tn_select(first_output(&shared, shared.model), 1, 0));
    tn_list *once = tn_autograd_grad(TN_LIST(loss), parameters, NULL, NULL);
    EXPECT(tn_list_size(once) > 0);
    for (int64_t i = 0; i < tn_list_size(once); i++)
        EXPECT_CLOSE(tn_div(tn_grad(tn_list_get(parameters, i)), tn_int((int64_t)THREADS * ROUNDS)),
                     tn_list_get(once, i));
}

static const char *go_back_through(int thread, void *loss) {
    (void)thread;
    tn_scope_begin();
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(loss), NULL, &options);
    return NULL;
}

TEST(threads_share_a_retained_tape) {
    tn_tensor *x = test_leaf(VECTOR(1, 2));
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, go_back_through, tn_sum(tn_mul(x, x))));
    EXPECT_EQUAL(tn_grad(x), VECTOR(2 * THREADS, 4 * THREADS));
}

static const char *use_view(int thread, void *view) {
    (void)thread;
    tn_scope_begin();
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(tn_sum(view)), NULL, &options);
    return NULL;
}

TEST(threads_share_a_view_whose_base_was_rewritten) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *base = tn_clone(x), *view = tn_narrow(base, 0, 0, 1);
    tn_mul_(base, tn_int(3));
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, use_view, view));
    EXPECT_EQUAL(tn_grad(x), VECTOR(3 * THREADS, 0));
}

static tn_list *run_model(tn_list *inputs, void *model) {
    return tn_module_forward(model, inputs);
}

static const char *serve(int thread, void *data) {
    const struct shared *shared = data;
    tn_scope_begin();
    tn_no_grad();
    tn_list *inputs = TN_LIST(shared->input);
    tn_runner *runner = thread % 3 ? tn_runner_new(shared->program, NULL) : shared->runner;
    bool right = true;
    for (int round = 0; round < ROUNDS; round++) {
        tn_list *outputs = round % 3 == 2 ? tn_program_run(shared->program, inputs) : tn_runner_run(runner, inputs);
        right &= tn_item(tn_max(tn_abs(tn_sub(tn_list_get(outputs, 0), shared->expected)))) < 1e-5;
    }
    return right ? NULL : "a thread got another result";
}

TEST_LOOP(threads_share_a_program_and_its_runners, AUTOCAST) {
    struct shared shared = shared_new(_i);
    tn_no_grad();
    tn_program *captured = tn_program_capture(run_model, TN_LIST(shared.input), shared.model, NULL);
    shared.program = tn_program_optimize(captured, NULL);
    shared.runner = tn_runner_new(shared.program, NULL);
    EXPECT_OK(0);
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, serve, &shared));
}

/* ---- What the process shares ---- */

static void double_it(tn_op_call *call) {
    tn_set_result(call, 0, tn_add(tn_arg_tensor(call, 0), tn_arg_tensor(call, 0)));
}

static const char *register_and_call(int thread, int round) {
    static char schemas[THREADS][ROUNDS][60];
    static tn_op ops[THREADS][ROUNDS];
    char name[30];
    snprintf(name, sizeof name, "hosts::op_%d_%d", thread, round);
    snprintf(schemas[thread][round], sizeof **schemas, "%s(Tensor self) -> Tensor", name);
    ops[thread][round] = (tn_op){.size = sizeof(tn_op), .schema = schemas[thread][round], .compose = double_it};
    tn_register_op(&ops[thread][round]);
    tn_tensor *result = tn_call_tensor(tn_op_find(name), TN_ARGS(tn_value_tensor(SCALAR(round))));
    return tn_item(result) == 2 * round && tn_op_at(tn_op_count() - 1) ? NULL : "a new op is wrong";
}

static const char *do_a_bit_of_everything(int thread, void *unused) {
    (void)unused;
    tn_profiler_options options = tn_profiler_defaults();
    options.this_context_only = thread > 0;
    const char *problem = NULL;
    for (int round = 0; round < ROUNDS && !problem; round++) {
        tn_scope scope = tn_scope_begin();
        tn_profiler *profiler = thread < 3 ? tn_profiler_start(&options) : NULL;
        problem = use_kernels(thread * ROUNDS + round);
        problem = problem ? problem : register_and_call(thread, round);
        if (profiler && tn_profiler_stop(profiler) == TN_OK && tn_profiler_event_count(profiler) == 0)
            problem = "a profiler saw nothing";
        if (thread == 3)
            tn_memory_trim(tn_cpu());
        if (tn_memory_reserved(tn_cpu()) <= 0 || tn_live_handles() <= 0)
            problem = "the statistics miss this thread's tensors";
        tn_scope_end(scope);
    }
    return problem;
}

TEST(threads_share_plans_profilers_the_registry_and_the_allocator) {
    int64_t ops = tn_op_count();
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, do_a_bit_of_everything, NULL));
    EXPECT(tn_op_count() == ops + (int64_t)THREADS * ROUNDS);
}

/* ---- Handles that outlive their threads ---- */

struct exchange {
    tn_tensor *_Atomic parcel, *leaf;
};

static const char *swap_tapes(int thread, void *data) {
    (void)thread;
    struct exchange *exchange = data;
    for (int round = 0; round < 10 * ROUNDS; round++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *own = tn_keep(tn_sum(tn_mul(exchange->leaf, tn_int(2))));
        tn_scope_end(scope);
        tn_tensor *other = atomic_exchange(&exchange->parcel, own);
        if (other && (tn_backward(other) != TN_OK || tn_free(other) != TN_OK))
            return "a tape did not survive its journey";
    }
    return NULL;
}

TEST(a_tape_is_made_on_one_thread_and_run_and_freed_on_another) {
    struct exchange exchange = {NULL, test_leaf(VECTOR(1))};
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, swap_tapes, &exchange));
    tn_backward(exchange.parcel);
    tn_free(exchange.parcel);
    EXPECT_EQUAL(tn_grad(exchange.leaf), VECTOR(2 * THREADS * 10 * ROUNDS));
}

static const char *leave_a_mess(int thread, void *unused) {
    (void)unused;
    tn_scope_begin();
    tn_profiler_options options = tn_profiler_defaults();
    options.this_context_only = true;
    tn_profiler_start(&options);
    tn_record_function("never ended");
    tn_autocast(TN_DEVICE_CPU, TN_BFLOAT16);
    tn_training_state run = training_new(2);
    tn_scope_begin();
    double loss = train(&run, 2);
    if (thread % 2)
        tn_context_swap(tn_context_new());
    tn_scope_begin();
    tn_forward(run.model, random_inputs(2));
    return isfinite(loss) ? NULL : "it did not train";
}

/* The fixture checks that nothing is left. */
TEST(a_thread_may_end_in_the_middle_of_everything) {
    EXPECT_NO_PROBLEM(test_on_threads(4, leave_a_mess, NULL));
    EXPECT(tn_profiler_recording() == 0);
}

static void compute_late(void *result) {
    tn_scope_begin();
    *(double *)result = tn_item(tn_sum(tn_ones(TN_DIMS(5), TN_FLOAT32, tn_cpu())));
}

struct late_call {
    pthread_key_t key;
    double result;
};

static const char *arrange_late_call(int thread, void *data) {
    (void)thread;
    struct late_call *call = data;
    tn_free(tn_ones(TN_DIMS(5), TN_FLOAT32, tn_cpu()));
    return pthread_setspecific(call->key, &call->result) == 0 ? NULL : "the key took no value";
}

TEST(a_threads_own_destructor_may_call_the_library_after_the_librarys_has_run) {
    tn_free(tn_ones(TN_DIMS(5), TN_FLOAT32, tn_cpu()));
    struct late_call call = {0};
    EXPECT(pthread_key_create(&call.key, compute_late) == 0);
    EXPECT_NO_PROBLEM(test_on_threads(1, arrange_late_call, &call));
    pthread_key_delete(call.key);
    EXPECT(call.result == 5);
}

/* ---- A crowd ---- */

enum { CROWD = THREADS * THREADS };

static const char *keep_own_error(int thread, void *everyone) {
    tn_error_set(TN_ERROR_USER, "from %d", thread);
    pthread_barrier_wait(everyone);
    char expected[20];
    snprintf(expected, sizeof expected, "from %d", thread);
    return test_take_error(TN_ERROR_USER, expected) ? "a thread lost its error" : NULL;
}

static const char *start_more(int thread, void *everyone) {
    (void)thread;
    return test_on_threads(THREADS, keep_own_error, everyone);
}

/* That is more contexts than the library has in reserve. */
TEST(each_of_72_threads_has_a_context) {
    pthread_barrier_t everyone;
    EXPECT(pthread_barrier_init(&everyone, NULL, CROWD) == 0);
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, start_more, &everyone));
    pthread_barrier_destroy(&everyone);
}
