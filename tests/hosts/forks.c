/* Forking while other threads are inside the library. */
#include "hosts/training.h"
#include "io/scratch.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <tensor/op.h>
#include <unistd.h>

enum { CHILD_SECONDS = 60, PAUSING_LEVEL = 45 };

typedef const char *(*job)(void *data);

/* The child flushes its streams, as exit would. */
static const char *in_child(job function, void *data) {
    fflush(stdout);
    pid_t child = test_fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        const char *problem = function(data);
        problem = tn_error() ? tn_error() : problem;
        if (problem)
            fprintf(stderr, "in the child: %s\n", problem);
        fflush(NULL);
        _exit(problem != NULL);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return "there was no child";
    return status == 0                                          ? NULL
           : WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "the child hung"
                                                                : "the child failed";
}

/* ---- Another thread is paused inside an op, under a lock that the child needs ---- */

struct pause {
    const char *op;
    int skipped; /* calls of it that go by first */
    job function;
    void *data;
    sem_t reached, released;
};

static void pause_at_op(tn_op_call *call, void *data) {
    struct pause *pause = data;
    if (strcmp(tn_op_name(tn_call_op(call)), pause->op) == 0 && pause->skipped-- == 0) {
        sem_post(&pause->reached);
        sem_wait(&pause->released);
    }
    tn_call_next(call);
}

static const char *pause_or_fork(int thread, void *data) {
    struct pause *pause = data;
    tn_scope_begin();
    if (thread == 1) {
        sem_wait(&pause->reached);
        const char *problem = in_child(pause->function, pause->data);
        sem_post(&pause->released);
        return problem;
    }
    tn_set_interceptor_enabled(PAUSING_LEVEL, true);
    const char *problem = pause->function(pause->data);
    if (pause->skipped < 0)
        return problem;
    sem_post(&pause->reached);
    return "the thread never came to the op";
}

/* The thread and the child both run `function`. */
static const char *fork_during(const char *op, int skipped, job function, void *data) {
    struct pause pause = {.op = op, .skipped = skipped, .function = function, .data = data};
    sem_init(&pause.reached, 0, 0);
    sem_init(&pause.released, 0, 0);
    EXPECT_OK(tn_register_interceptor(PAUSING_LEVEL, false, pause_at_op, &pause, NULL));
    const char *problem = test_on_threads(2, pause_or_fork, &pause);
    tn_unregister_interceptor(PAUSING_LEVEL);
    return problem;
}

static const char *add_gradient(void *leaf) {
    tn_backward(tn_sum(leaf));
    return tn_item(tn_grad(leaf)) == 6 ? NULL : "the gradient is wrong";
}

TEST(a_child_adds_to_a_gradient_that_a_thread_was_adding_to) {
    tn_tensor *leaf = test_leaf(VECTOR(1));
    tn_set_grad(leaf, VECTOR(5));
    EXPECT_NO_PROBLEM(fork_during("add.Tensor", 0, add_gradient, leaf));
}

static const char *classify(void *model) {
    return tn_numel(tn_forward(model, random_inputs(1))) == CLASSES ? NULL : "it gave no scores";
}

TEST(a_child_runs_a_layer_whose_weight_a_thread_was_packing) {
    tn_module *model = tn_nn_sequential();
    tn_module_append(model, tn_nn_linear(FEATURES, CLASSES, true));
    tn_module_quantize_dynamic(model, NULL);
    EXPECT_NO_PROBLEM(fork_during("detach", 0, classify, model));
}

static const char *save_pair(void *tensors) {
    char path[40];
    snprintf(path, sizeof path, "%d.safetensors", (int)getpid());
    tn_save_safetensors(tensors, path, NULL);
    return compare_lists(tn_load(path), tensors);
}

TEST(a_child_does_not_write_to_a_file_that_a_thread_was_saving) {
    scratch_begin();
    EXPECT_NO_PROBLEM(fork_during("detach", 1, save_pair, NAMED("a", VECTOR(1, 2), "b", VECTOR(3))));
}

/* ---- Other threads are busy, so a fork may come at any instruction. A sanitizer's malloc would not survive that. ----
 */

#if !TEST_SANITIZED
enum { FORKS = 60 };
enum { FORKING, TRAINING, DIFFERENTIATING, CALLING_KERNELS, READING_ZIPS, WRITING_ZIPS, PROFILING, ROLES };

struct bustle {
    tn_module *shared;
    tn_grad_table *table;
    atomic_bool over;
};

static void differentiate(const struct bustle *bustle, int round) {
    tn_set_grad_table(round % 2 ? bustle->table : NULL);
    tn_tensor *scores = tn_forward(bustle->shared, random_inputs(2)), *view = tn_select(scores, 0, 0);
    /* Each write leaves the view's history to be brought up to date. */
    for (int i = 0; i < 10; i++) {
        tn_neg_(scores);
        tn_requires_grad(view);
    }
    tn_backward(tn_sum(view));
}

static const char *train_save_and_load(void *bustle) {
    tn_training_state run = training_new(1);
    if (!isfinite(train(&run, 3)))
        return "it did not train";
    differentiate(bustle, 0);
    differentiate(bustle, 1);
    tn_set_grad_table(NULL);
    const char *problem = use_kernels(0);
    return problem ? problem : save_and_load(&run, "child");
}

static const char *also_fork_again(void *bustle) {
    const char *problem = train_save_and_load(bustle);
    return problem ? problem : in_child(train_save_and_load, bustle);
}

static const char *take_turn(struct bustle *bustle, int role, int round, tn_training_state *run) {
    tn_profiler_options options = tn_profiler_defaults();
    options.this_context_only = true;
    switch (role) {
    case FORKING:
        if (round + 1 == FORKS)
            bustle->over = true;
        return in_child(round ? train_save_and_load : also_fork_again, bustle);
    case TRAINING:
        return isfinite(train(run, 1)) ? NULL : "it did not train";
    case DIFFERENTIATING:
        differentiate(bustle, round);
        return NULL;
    case CALLING_KERNELS:
        return use_kernels(round);
    case READING_ZIPS:
        return tn_load("first.npz") ? NULL : "it did not load";
    case WRITING_ZIPS:
        return save_and_load(run, "parent");
    default:
        tn_profiler_start(&options);
        tn_add(random_inputs(1000), tn_int(1));
        tn_memory_trim(tn_cpu());
        return NULL;
    }
}

static const char *play_role(int role, void *data) {
    struct bustle *bustle = data;
    tn_scope_begin();
    tn_training_state run = training_new(role == TRAINING ? 2 : 0);
    const char *problem = NULL;
    for (int round = 0; !bustle->over && !problem && !tn_error(); round++) {
        tn_scope scope = tn_scope_begin();
        problem = take_turn(bustle, role, round, &run);
        tn_scope_end(scope);
    }
    bustle->over = true;
    return problem;
}

TEST(children_train_save_and_load_while_the_parent_is_busy) {
    scratch_begin();
    struct bustle bustle = {classifier_new(), tn_grad_table_new(), false};
    tn_module_eval(bustle.shared);
    EXPECT_OK(tn_save_npz(tn_module_state_dict(bustle.shared), "first.npz"));
    EXPECT_NO_PROBLEM(test_on_threads(ROLES, play_role, &bustle));
}
#endif
