/* What a host does with its process: signals, exec and small stacks. */
#include "hosts/training.h"
#include "io/scratch.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* ---- Signals ---- */

struct storm {
    pthread_t target;
    atomic_bool over;
};

static atomic_int signals_caught;

static void count_signal(int number) {
    (void)number;
    signals_caught++;
}

static void *send_signals(void *data) {
    struct storm *storm = data;
    while (!storm->over && pthread_kill(storm->target, SIGUSR1) == 0)
        usleep(100);
    return NULL;
}

TEST(signals_that_interrupt_system_calls_do_no_harm) {
    scratch_begin();
    /* The handler stays, for a signal that is still on its way. */
    EXPECT(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
    struct storm storm = {pthread_self(), false};
    pthread_t sender;
    EXPECT(pthread_create(&sender, NULL, send_signals, &storm) == 0);
    tn_training_state run = training_new(2);
    const char *problem = NULL;
    while (signals_caught < 100 && !problem && !tn_error())
        problem = isfinite(train(&run, STEPS_IN_EPOCH)) ? save_and_load(&run, "run") : "it did not train";
    storm.over = true;
    pthread_join(sender, NULL);
    EXPECT_OK(0);
    EXPECT_NO_PROBLEM(problem);
}

/* ---- Descriptors ---- */

enum { WATCHING_LEVEL = 45, DESCRIPTORS = 128 };

struct census {
    int open, inherited;
};

static struct census count_descriptors(void) {
    struct census census = {0};
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++) {
        int flags = fcntl(descriptor, F_GETFD);
        census.open += flags >= 0;
        census.inherited += flags >= 0 && !(flags & FD_CLOEXEC);
    }
    return census;
}

static void keep_most(tn_op_call *call, void *data) {
    struct census *most = data, now = count_descriptors();
    most->open = now.open > most->open ? now.open : most->open;
    most->inherited = now.inherited > most->inherited ? now.inherited : most->inherited;
    tn_call_next(call);
}

/* Saves and loads call ops while their files are open. */
TEST(no_file_would_stay_open_across_exec) {
    scratch_begin();
    tn_training_state run = training_new(0);
    struct census before = count_descriptors(), most = before;
    tn_register_interceptor(WATCHING_LEVEL, true, keep_most, &most, NULL);
    const char *problem = save_and_load(&run, "run");
    tn_unregister_interceptor(WATCHING_LEVEL);
    EXPECT_NO_PROBLEM(problem);
    EXPECT(most.open > before.open && most.inherited == before.inherited);
    EXPECT(count_descriptors().open == before.open);
}

/* ---- Stacks. A sanitizer's frames are much larger. ---- */

#if !TEST_SANITIZED
enum { STACK_BYTES = 512 << 10 };

static bool differentiates(tn_module *model, tn_tensor *input) {
    tn_backward(tn_sum(tn_list_get(tn_module_forward(model, TN_LIST(input)), 0)));
    return tn_grad(tn_list_get(tn_module_parameters(model), 0)) != NULL;
}

static void *use_deep_stacks(void *succeeded) {
    tn_scope_begin();
    tn_set_thread_limit(1);
    tn_training_state run = training_new(0);
    bool right = isfinite(train(&run, 2)) && !save_and_load(&run, "run") && !use_kernels(89);
    tn_tensor *wide = tn_randn(TN_DIMS(2, 64, 20, 20), TN_FLOAT32, tn_cpu()), *matrix = random_inputs(300);
    right &= differentiates(tn_nn_conv2d(64, 64, 3, 1, 1, true), test_leaf(wide));
    right &= differentiates(tn_nn_transformer_encoder_layer(FEATURES, 2, NULL), matrix);
    right &= differentiates(tn_nn_lstm(FEATURES, 32, NULL), matrix);
    tn_tensor *square = tn_randn(TN_DIMS(100, 100), TN_FLOAT64, tn_cpu()), *values, *vectors, *more;
    tn_linalg_svd(square, false, &vectors, &values, &more);
    tn_linalg_eig(square, &values, &vectors);
    tn_linalg_inv(square);
    tn_sort(tn_reshape(wide, TN_DIMS(-1)), 0, false, &values, NULL);
    tn_cdist(matrix, matrix, 3);
    *(bool *)succeeded = right && !tn_error();
    return NULL;
}

TEST(a_thread_needs_half_a_megabyte_of_stack) {
    scratch_begin();
    pthread_attr_t attributes;
    pthread_t thread;
    bool succeeded = false;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setguardsize(&attributes, STACK_BYTES);
    EXPECT(pthread_create(&thread, &attributes, use_deep_stacks, &succeeded) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    EXPECT(succeeded);
}
#endif
