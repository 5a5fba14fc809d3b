/* Pipelines, against the whole model in one process. */
#include "rpc/training/models.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum { STAGES = 3 };

/* The passes of each stage, as F and B. */
static struct {
    pthread_mutex_t lock;
    char passes[STAGES][64];
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note(char *passes, char pass) {
    pthread_mutex_lock(&journal.lock);
    passes[strlen(passes)] = pass;
    pthread_mutex_unlock(&journal.lock);
}

static tn_tensor *note_backward(tn_tensor *grad, void *passes) {
    (void)grad;
    note(passes, 'B');
    return NULL;
}

static tn_tensor *note_forward(tn_module *self, tn_tensor *x, void *passes) {
    (void)self;
    note(passes, 'F');
    tn_register_hook(x, note_backward, passes, NULL);
    return x;
}

/* It writes to its input, as a stage that begins with an in-place ReLU does. */
static tn_tensor *double_in_place(tn_module *self, tn_tensor *x, void *unused) {
    (void)self, (void)unused;
    tn_mul_(x, tn_int(2));
    return x;
}

/* It gives up at a micro-batch of one row, in the way that `how` says. */
static tn_tensor *refuse_one_row(tn_module *self, tn_tensor *x, void *how) {
    (void)self;
    if (tn_size(x, 0) == 1 && how)
        raise(*(int *)how);
    if (tn_size(x, 0) == 1)
        tn_error_set(TN_ERROR_USER, "one row is too few");
    return x;
}

static _Atomic bool released;

static tn_tensor *stall(tn_module *self, tn_tensor *x, void *unused) {
    (void)self, (void)unused;
    for (int turns = 0; !released && test_keep_waiting(&turns);)
        continue;
    return x;
}

static tn_list *squared_error(tn_module *self, tn_list *inputs, void *sums) {
    (void)self;
    return TN_LIST(tn_mse_loss(tn_list_get(inputs, 0), tn_list_get(inputs, 1), sums ? TN_REDUCE_SUM : TN_REDUCE_MEAN));
}

static tn_module *stage_named(const char *kind, int64_t index, void *how) {
    if (strcmp(kind, "mean") == 0 || strcmp(kind, "sum") == 0)
        return tn_module_new_with_lists("Loss", squared_error, *kind == 's' ? "" : NULL, NULL);
    if (strcmp(kind, "noting") == 0)
        return TN_SEQUENTIAL(block(index), tn_module_new("Note", note_forward, journal.passes[index], NULL));
    if (strcmp(kind, "normalising") == 0)
        return TN_SEQUENTIAL(block(index), tn_nn_batch_norm1d(WIDTH));
    if (strcmp(kind, "stalling") == 0 && index == 1)
        return tn_module_new("Stall", stall, NULL, NULL);
    if (strcmp(kind, "refusing") == 0 && index == 1)
        return TN_SEQUENTIAL(block(index), tn_module_new("Refuse", refuse_one_row, how, NULL));
    return TN_SEQUENTIAL(tn_module_new("Double", double_in_place, NULL, NULL), block(index), tn_nn_silu());
}

static tn_rpc_values *make_stage(tn_rpc *rpc, tn_rpc_values *args, void *how) {
    (void)rpc;
    return TN_RPC_VALUES(stage_named(tn_rpc_get_string(args, 0), tn_rpc_get_int(args, 1), how));
}

struct trial {
    int signal; /* with which a stage that gives up ends its process; or 0 */
    tn_pipeline_options options;
    bool one_worker;
};

static void prepare(tn_rpc *rpc, void *data) {
    struct trial *trial = data;
    register_models(rpc, NULL);
    tn_rpc_register(rpc, "stage", make_stage, trial->signal ? &trial->signal : NULL, NULL);
}

/* A stage that held a thread while it waited would stall. */
static void use_one_thread(tn_rpc_options *options, void *data) {
    (void)data;
    options->threads = 1;
}

struct rig {
    tn_module *stages[STAGES], *loss, *twin;
    tn_pipeline *pipeline;
};

static struct rig rig_new(tn_rpc *rpc, const char *kind, const struct trial *trial) {
    struct rig rig = {.twin = tn_nn_sequential()};
    const char *owner = NULL;
    for (int i = 0; i < STAGES; i++) {
        owner = tn_rpc_worker_name(rpc, trial->one_worker ? 1 : i);
        rig.stages[i] =
            tn_remote_module(tn_rpc_remote(rpc, owner, "stage", TN_RPC_VALUES(tn_rpc_string(kind), tn_int(i))));
        tn_module_append(rig.twin, stage_named(kind, i, NULL));
    }
    tn_rpc_text *loss = tn_rpc_string(trial->options.mean_loss ? "mean" : "sum");
    rig.loss = tn_remote_module(tn_rpc_remote(rpc, owner, "stage", TN_RPC_VALUES(loss, tn_int(0))));
    rig.pipeline = tn_pipeline_new(rig.stages, STAGES, rig.loss, &trial->options);
    return rig;
}

static tn_tensor *step(const struct rig *rig, int64_t rows) {
    return tn_pipeline_step(rig->pipeline, TN_LIST(seeded(1, TN_DIMS(rows, WIDTH))),
                            TN_LIST(seeded(2, TN_DIMS(rows, WIDTH))));
}

static const char *run(const char *(*body)(tn_rpc *rpc, void *data), struct trial trial, uint64_t disorder) {
    return test_on_workers((test_workers){.count = STAGES,
                                          .configure = use_one_thread,
                                          .prepare = prepare,
                                          .first = body,
                                          .data = &trial,
                                          .disorder = disorder,
                                          .processes = trial.signal != 0,
                                          .casualties = trial.signal ? 1 << 1 : 0});
}

static const char *matches(tn_rpc *rpc, void *data) {
    const struct trial *trial = data;
    struct rig rig = rig_new(rpc, "plain", trial);
    int64_t owned = test_stats(rpc).owned_values;
    tn_scope scope = tn_scope_begin();
    tn_rpc_autograd_begin(rpc);
    /* Rows that do not divide evenly, and then fewer than there are micro-batches. */
    for (int64_t rows = 11; rows > 0; rows -= 9) {
        tn_tensor *y = tn_forward(rig.twin, seeded(1, TN_DIMS(rows, WIDTH)));
        tn_tensor *loss =
            tn_mse_loss(y, seeded(2, tn_shape(y)), trial->options.mean_loss ? TN_REDUCE_MEAN : TN_REDUCE_SUM);
        tn_backward(loss);
        REQUIRE_CLOSE(step(&rig, rows), loss);
        REQUIRE_CLOSE(tn_list_get(tn_pipeline_forward(rig.pipeline, TN_LIST(seeded(1, tn_shape(y)))), 0), y);
    }
    for (int i = 0; i < STAGES; i++)
        REQUIRE_NO_PROBLEM(compare_gradients(rig.stages[i], tn_module_child(rig.twin, i)));
    tn_scope_end(scope);
    REQUIRE_SOON(context_total(rpc) == 0 && test_stats(rpc).owned_values == owned);
    return NULL;
}

TEST_LOOP(both_schedules_match_one_process, 8) {
    struct trial trial = {.options = tn_pipeline_defaults(), .one_worker = _i == 2};
    trial.options.schedule = _i & 1 ? TN_PIPELINE_GPIPE : TN_PIPELINE_1F1B;
    trial.options.checkpoint = _i & 2;
    trial.options.mean_loss = _i != 3;
    trial.options.microbatches = 5;
    EXPECT_NO_PROBLEM(run(matches, trial, _i & 4 ? (uint64_t)_i : 0));
}

static const char *notes_passes(tn_rpc *rpc, void *trial) {
    struct rig rig = rig_new(rpc, "noting", trial);
    tn_rpc_autograd_begin(rpc);
    REQUIRE_OK(step(&rig, 8));
    return NULL;
}

TEST_LOOP(each_stage_keeps_to_its_schedule, 2) {
    static const char *const expected[2][STAGES] = {
        [TN_PIPELINE_1F1B] = {"FFFBFBBB", "FFBFBFBB", "FBFBFBFB"},
        [TN_PIPELINE_GPIPE] = {"FFFFBBBB", "FFFFBBBB", "FFFFBBBB"},
    };
    memset(journal.passes, 0, sizeof journal.passes);
    struct trial trial = {.options = tn_pipeline_defaults()};
    trial.options.schedule = (tn_pipeline_schedule)_i;
    EXPECT_NO_PROBLEM(run(notes_passes, trial, 5));
    for (int i = 0; i < STAGES; i++)
        ck_assert_str_eq(journal.passes[i], expected[_i][i]);
}

static const char *normalises(tn_rpc *rpc, void *trial) {
    struct rig rig = rig_new(rpc, "normalising", trial);
    tn_tensor *x = seeded(1, TN_DIMS(32, WIDTH));
    for (int64_t row = 0; row < 32; row += 8)
        tn_forward(rig.twin, tn_narrow(x, 0, row, 8));
    tn_rpc_autograd_begin(rpc);
    REQUIRE_OK(step(&rig, 32));
    for (int i = 0; i < STAGES; i++) {
        REQUIRE_NO_PROBLEM(compare_states(rig.stages[i], tn_module_child(rig.twin, i)));
        tn_module_eval(rig.stages[i]);
    }
    tn_module_eval(rig.twin);
    REQUIRE_CLOSE(tn_list_get(tn_pipeline_forward(rig.pipeline, TN_LIST(x)), 0), tn_forward(rig.twin, x));
    return NULL;
}

TEST_LOOP(batch_norm_counts_each_microbatch_once, 2) {
    struct trial trial = {.options = tn_pipeline_defaults()};
    trial.options.checkpoint = _i;
    EXPECT_NO_PROBLEM(run(normalises, trial, 0));
}

static const char *fails_midway(tn_rpc *rpc, void *data) {
    const struct trial *trial = data;
    struct rig rig = rig_new(rpc, "refusing", trial);
    tn_rpc_autograd_begin(rpc);
    if (trial->signal) {
        REQUIRE_ERROR(step(&rig, 6), TN_ERROR_PEER, "worker1");
    } else {
        REQUIRE_ERROR(step(&rig, 6), TN_ERROR_USER, "one row is too few");
    }
    REQUIRE_ERROR(step(&rig, 8), TN_ERROR_AUTOGRAD, "incomplete");
    tn_rpc_autograd_begin(rpc);
    if (!trial->signal)
        REQUIRE_OK(step(&rig, 8));
    return NULL;
}

TEST_LOOP(a_stage_that_fails_or_dies_stops_the_others, 4) {
    struct trial trial = {.options = tn_pipeline_defaults(), .signal = _i & 2 ? SIGKILL : 0};
    trial.options.schedule = _i & 1 ? TN_PIPELINE_GPIPE : TN_PIPELINE_1F1B;
    EXPECT_NO_PROBLEM(run(fails_midway, trial, 0));
}

static const char *fails_at_the_far_end(tn_rpc *rpc, void *trial) {
    struct rig rig = rig_new(rpc, "refusing", trial);
    tn_module *stages[32];
    for (int i = 0; i < COUNT_OF(stages); i++)
        stages[i] = rig.stages[i + 1 < COUNT_OF(stages) ? i % 2 * 2 : 1];
    tn_pipeline *pipeline = tn_pipeline_new(stages, COUNT_OF(stages), NULL, NULL);
    REQUIRE_ERROR(tn_pipeline_forward(pipeline, TN_LIST(seeded(1, TN_DIMS(1, WIDTH)))), TN_ERROR_USER,
                  "one row is too few");
    return NULL;
}

TEST(a_long_pipeline_reports_the_cause_of_a_failure) {
    EXPECT_NO_PROBLEM(run(fails_at_the_far_end, (struct trial){.options = tn_pipeline_defaults()}, 0));
}

static const char *runs_late(tn_rpc *rpc, void *trial) {
    struct rig rig = rig_new(rpc, "stalling", trial);
    tn_rpc_autograd_begin(rpc);
    step(&rig, 8);
    released = true;
    REQUIRE_NO_PROBLEM(test_take_error(TN_ERROR_TIMEOUT, "within 0.2 s"));
    return NULL;
}

TEST(a_batch_fails_at_its_deadline) {
    released = false;
    struct trial trial = {.options = tn_pipeline_defaults()};
    trial.options.timeout = 0.2;
    EXPECT_NO_PROBLEM(run(runs_late, trial, 0));
}

static const char *refuses(tn_rpc *rpc, void *data) {
    struct trial *trial = data;
    struct rig rig = rig_new(rpc, "plain", trial);
    tn_list *x = TN_LIST(seeded(1, TN_DIMS(4, WIDTH)));
    REQUIRE_ERROR(step(&rig, 4), TN_ERROR_STATE, "no autograd context");
    tn_rpc_autograd_begin(rpc);
    REQUIRE_ERROR(step(&rig, 0), TN_ERROR_SHAPE, "no rows");
    REQUIRE_ERROR(tn_pipeline_step(rig.pipeline, x, TN_LIST(VECTOR(1))), TN_ERROR_SHAPE, "target 0 has 1 rows");
    REQUIRE_ERROR(tn_pipeline_step(rig.pipeline, TN_LIST(test_leaf(VECTOR(1))), NULL), TN_ERROR_AUTOGRAD, "detach it");
    REQUIRE_ERROR(tn_pipeline_step(tn_pipeline_new(rig.stages, 2, NULL, NULL), x, x), TN_ERROR_STATE, "without a loss");
    REQUIRE_ERROR(tn_pipeline_new(rig.stages, 2, rig.loss, NULL), TN_ERROR_ARGUMENT, "the last stage is on worker1");
    REQUIRE_ERROR(tn_pipeline_new(&rig.twin, 1, NULL, NULL), TN_ERROR_ARGUMENT, "not one from tn_remote_module");
    tn_pipeline_options options = trial->options;
    options.microbatches = TN_PIPELINE_MAX_MICROBATCHES + 1;
    REQUIRE_ERROR(tn_pipeline_new(rig.stages, STAGES, NULL, &options), TN_ERROR_ARGUMENT, "from 1 to 4096");
    tn_pipeline *unreduced = tn_pipeline_new(rig.stages, STAGES, rig.stages[STAGES - 1], NULL);
    REQUIRE_ERROR(tn_pipeline_step(unreduced, x, NULL), TN_ERROR_SHAPE, "one tensor of one element");
    return NULL;
}

TEST(a_pipeline_refuses_what_does_not_fit) {
    EXPECT_NO_PROBLEM(run(refuses, (struct trial){.options = tn_pipeline_defaults()}, 0));
}
