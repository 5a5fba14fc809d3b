/* Models that differ, steps that fail and peers that go: every rank gets an error, and none waits for ever. */
#include "distributed/ddp/models.h"

#include <signal.h>
#include <tensor/call.h>

static const char *names_differences(tn_process_group *world, void *unused) {
    (void)unused;
    bool odd = tn_get_rank(world) == 2;
    REQUIRE_ERROR(tn_ddp(tn_nn_linear(3, odd ? 5 : 4, true), world, NULL), TN_ERROR_PEER,
                  "rank 0 has the parameter \"weight\", of float32 [4, 3], but rank 2 has the parameter \"weight\", of "
                  "float32 [5, 3]");
    REQUIRE_ERROR(tn_ddp(tn_nn_linear(3, 4, !odd), world, NULL), TN_ERROR_PEER, "but rank 2 has no more tensors");
    REQUIRE_ERROR(tn_ddp(odd ? in_double(branches()) : branches(), world, NULL), TN_ERROR_PEER, "of float64 [1]");

    tn_module *net = branches();
    tn_requires_grad_(tn_module_get_parameter(net, "b"), !odd);
    REQUIRE_ERROR(tn_ddp(net, world, NULL), TN_ERROR_PEER, "rank 2 has the frozen parameter \"b\"");
    net = branches();
    tn_module_register_buffer(net, odd ? "mask" : "table", VECTOR(0));
    REQUIRE_ERROR(tn_ddp(net, world, NULL), TN_ERROR_PEER, "rank 2 has the buffer \"mask\"");
    net = tn_nn_conv2d(2, 2, 2, 1, 0, false);
    tn_module_to_memory_format(net, odd ? TN_CHANNELS_LAST : TN_CONTIGUOUS_FORMAT);
    REQUIRE_ERROR(tn_ddp(net, world, NULL), TN_ERROR_PEER, "with strides [8, 1, 4, 2]");

    tn_ddp_options options = tn_ddp_defaults();
    options.find_unused_parameters = odd;
    REQUIRE_ERROR(tn_ddp(branches(), world, &options), TN_ERROR_PEER, "rank 2 has find_unused_parameters=1");
    REQUIRE_OK(tn_ddp(branches(), world, NULL));
    return NULL;
}

TEST(every_rank_learns_how_the_models_differ) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, names_differences, NULL));
}

static tn_tensor *break_down(tn_tensor *grad, void *unused) {
    (void)grad;
    (void)unused;
    tn_error_set(TN_ERROR_USER, "a broken layer");
    return NULL;
}

enum mishap { UNUSED_PARAMETER, IN_FORWARD, IN_LOSS, IN_BACKWARD, REPLACED_PARAMETER, MISHAP_COUNT };

static const char *suffer(tn_module *model, enum mishap mishap) {
    tn_module *net = tn_ddp_module(model);
    tn_scope step = tn_scope_begin();
    if (mishap == IN_BACKWARD)
        tn_register_hook(tn_module_get_parameter(net, "a"), break_down, NULL, NULL);
    if (mishap == REPLACED_PARAMETER)
        tn_module_register_parameter(net, "b", VECTOR(1));
    tn_tensor *output =
        tn_forward(model, mishap == IN_FORWARD ? VECTOR(1, 2) : VECTOR(mishap == UNUSED_PARAMETER ? -1 : 1));
    tn_backward(mishap == IN_LOSS ? tn_view(output, TN_DIMS(2)) : output);
    tn_scope_end(step);
    switch (mishap) {
    case UNUSED_PARAMETER:
        return test_take_error(TN_ERROR_AUTOGRAD, "1 of the parameters got no gradient, the first being \"b\"");
    case IN_BACKWARD:
        return test_take_error(TN_ERROR_USER, "a broken layer");
    case REPLACED_PARAMETER:
        return test_take_error(TN_ERROR_STATE, "\"b\" was replaced");
    default:
        return test_take_error(TN_ERROR_SHAPE, mishap == IN_LOSS ? "view" : "item");
    }
}

/* The failing rank stays, with its group open, until the other has seen an error that is no timeout. */
static const char *fails_on_one_rank(tn_process_group *world, void *unused) {
    (void)unused;
    for (enum mishap mishap = 0; mishap < MISHAP_COUNT; mishap++) {
        tn_process_group *group = tn_new_group(world, (const int[]){0, 1}, 2);
        tn_module *model = tn_ddp(branches(), group, NULL);
        REQUIRE_OK(tn_barrier(world));
        if (tn_get_rank(world) == 1) {
            REQUIRE_NO_PROBLEM(suffer(model, mishap));
        } else {
            REQUIRE_ERROR(tn_backward(tn_forward(model, VECTOR(1))), TN_ERROR_PEER, "");
            REQUIRE_ERROR(tn_optimizer_step(momentum_sgd(model)), TN_ERROR_AUTOGRAD, "incomplete");
        }
        REQUIRE_OK(tn_barrier(world));
    }
    return NULL;
}

TEST(a_step_that_fails_on_one_rank_fails_on_the_others) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, fails_on_one_rank, NULL));
}

static tn_tensor *raise_signal(tn_tensor *grad, void *number) {
    (void)grad;
    raise(*(int *)number);
    return NULL;
}

static const char *loses_a_peer(tn_process_group *world, void *number) {
    tn_ddp_options options = small_buckets();
    tn_module *net = perceptron(), *model = tn_ddp(net, world, &options);
    tn_tensor *x = noise(TN_DIMS(1, WIDTH), 0);
    REQUIRE_OK(tn_backward(loss_of(model, x)));
    if (tn_get_rank(world) == 1)
        tn_register_hook(tn_module_get_parameter(net, "0.weight"), raise_signal, number, NULL);
    tn_status status = tn_backward(loss_of(model, x));
    REQUIRE(status == TN_ERROR_PEER || (status == TN_ERROR_TIMEOUT && *(int *)number == SIGSTOP));
    tn_error_clear();
    REQUIRE(!tn_grad_is_complete(tn_module_get_parameter(net, "4.bias")));
    return NULL;
}

TEST(a_peer_that_is_killed_during_backward_gives_an_error) {
    EXPECT_NO_PROBLEM(test_on_job((test_job){.world_size = 3, .casualties = 1 << 1}, loses_a_peer, &(int){SIGKILL}));
}

TEST(a_peer_that_freezes_during_backward_gives_an_error) {
    test_job job = {.world_size = 2, .timeout = 3, .casualties = 1 << 1};
    EXPECT_NO_PROBLEM(test_on_job(job, loses_a_peer, &(int){SIGSTOP}));
}

static void use_every_feature(tn_module *net, tn_process_group *group) {
    tn_ddp_options options = small_buckets();
    options.find_unused_parameters = true;
    tn_power_sgd_options compression = tn_power_sgd_defaults();
    compression.start_iteration = 0;
    tn_convert_sync_batchnorm(net, group);
    tn_module *model = tn_ddp(net, group, &options);
    tn_ddp_register_power_sgd_hook(model, &compression);
    tn_join *join = tn_join_begin(group, NULL);
    tn_join_add_ddp(join, model);
    tn_backward(loss_of(model, noise(TN_DIMS(2, WIDTH), 0)));
    tn_join_end(join);
}

static void refuse_when_due(tn_op_call *call, void *calls_left) {
    if ((*(int *)calls_left)-- == 0)
        tn_error_set(TN_ERROR_MEMORY, "out of memory");
    else
        tn_call_next(call);
}

/* Each failure costs a new group, so not every op is tried. The harness looks for leaks. */
static const char *runs_out_of_memory(tn_process_group *world, void *unused) {
    (void)unused;
    enum { LEVEL = 1, STRIDE = 5 };
    int failures = 0, calls_left;
    tn_register_interceptor(LEVEL, false, refuse_when_due, &calls_left, NULL);
    for (bool failed = true; failed; failures += failed) {
        tn_scope scope = tn_scope_begin();
        tn_process_group *group = tn_new_group(world, (const int[]){0}, 1);
        tn_module *net = in_double(TN_SEQUENTIAL(tn_nn_linear(WIDTH, WIDTH, true), tn_nn_batch_norm1d(WIDTH)));
        calls_left = STRIDE * failures;
        REQUIRE_OK(tn_set_interceptor_enabled(LEVEL, true));
        use_every_feature(net, group);
        failed = calls_left < 0;
        REQUIRE(tn_error_code() == (failed ? TN_ERROR_MEMORY : TN_OK));
        tn_error_clear();
        tn_scope_end(scope);
    }
    tn_unregister_interceptor(LEVEL);
    REQUIRE(failures > 20);
    return NULL;
}

TEST(an_op_may_fail_anywhere_in_a_step) {
    EXPECT_NO_PROBLEM(test_on_ranks(1, runs_out_of_memory, NULL));
}

static const char *refuses_bad_arguments(tn_process_group *world, void *unused) {
    (void)unused;
    int destroyed = 0;
    tn_module *net = branches(), *model = tn_ddp(net, world, NULL);
    REQUIRE(tn_module_id(tn_ddp_module(model)) == tn_module_id(net) && tn_module_contains(model, "module.a"));
    REQUIRE_ERROR(tn_ddp_module(net), TN_ERROR_ARGUMENT, "the module is a Branches");
    REQUIRE_ERROR(tn_ddp_register_comm_hook(net, tn_allreduce_hook, &destroyed, test_count_call), TN_ERROR_ARGUMENT,
                  "ddp_register_comm_hook");
    REQUIRE(destroyed == 1);
    REQUIRE_ERROR(tn_module_clone(model), TN_ERROR_UNSUPPORTED, "DistributedDataParallel");
    REQUIRE_ERROR(tn_grad_bucket_buffer(NULL), TN_ERROR_ARGUMENT, "`bucket` is NULL");
    REQUIRE_ERROR(tn_ddp(net, NULL, NULL), TN_ERROR_HANDLE, "NULL");
    REQUIRE_ERROR(tn_ddp(NULL, world, NULL), TN_ERROR_HANDLE, "NULL");
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = NAN;
    REQUIRE_ERROR(tn_ddp(net, world, &options), TN_ERROR_ARGUMENT, "`bucket_cap_mb`");
    return NULL;
}

TEST(bad_arguments_are_refused) {
    EXPECT_NO_PROBLEM(test_on_ranks(1, refuses_bad_arguments, NULL));
}
