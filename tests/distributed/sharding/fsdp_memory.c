/* What a rank holds under FSDP and ZeRO, by the allocator's own count. */
#include "distributed/sharding/net.h"

/* Neither count of ranks divides the width. A layer is under the 1 MiB from which the allocator rounds blocks up. */
enum { LAYERS = 24, WIDTH = 251, LAYER_BYTES = (WIDTH + 1) * WIDTH * 4, MODEL_BYTES = LAYERS * LAYER_BYTES };

static tn_module *stack_of_layers(void) {
    tn_scope scope = tn_scope_begin();
    tn_module *model = tn_nn_sequential();
    for (int i = 0; i < LAYERS; i++)
        tn_module_append(model, tn_nn_linear(WIDTH, WIDTH, true));
    tn_module_to_device(model, test_device());
    return tn_scope_end_with(scope, model);
}

static tn_tensor *loss_of(tn_module *model) {
    return tn_sum(tn_forward(model, tn_ones(TN_DIMS(1, WIDTH), TN_FLOAT32, test_device())));
}

/* It leaves the gradients. */
static void take_step(tn_module *model, tn_optimizer *optimizer) {
    tn_scope scope = tn_scope_begin();
    tn_optimizer_zero_grad(optimizer);
    tn_backward(loss_of(model));
    tn_optimizer_step(optimizer);
    tn_scope_end(scope);
}

static int64_t allocated(void) {
    return tn_memory_allocated(test_device());
}

/* The count that the peak is measured from. */
static int64_t begin_peak(void) {
    tn_memory_trim(test_device());
    tn_memory_reset_peaks(test_device());
    return allocated();
}

static int64_t peak(void) {
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(test_device(), &stats);
    return stats.peak_allocated;
}

static const char *compare_bytes(int64_t bytes, double least, double most) {
    static char text[100];
    snprintf(text, sizeof text, "%lld bytes is not from %.0f to %.0f", (long long)bytes, least, most);
    return tn_error() ? tn_error() : (double)bytes >= least && (double)bytes <= most ? NULL : text;
}

#define REQUIRE_ABOUT(bytes, expected) REQUIRE_NO_PROBLEM(compare_bytes(bytes, 0.9 * (expected), 1.1 * (expected)))

static const char *holds_a_share(tn_process_group *world, void *data) {
    (void)data;
    int64_t start = allocated();
    double share = (double)MODEL_BYTES / tn_get_world_size(world);
    tn_fsdp_options options = tn_fsdp_defaults();
    options.min_num_params = WIDTH;
    tn_module *model = stack_of_layers();
    tn_fully_shard(model, world, &options);
    REQUIRE_ABOUT(allocated() - start, share);

    /* Parameters, gradients and Adam's two averages. */
    tn_optimizer *optimizer = tn_adam(tn_module_parameters(model), NULL);
    take_step(model, optimizer);
    REQUIRE_ABOUT(allocated() - start, 4 * share);

    /* A unit, its gradient, their messages and the next unit's; and the activations. */
    int64_t resting = begin_peak();
    take_step(model, optimizer);
    REQUIRE_ABOUT(allocated() - start, 4 * share);
    REQUIRE_NO_PROBLEM(compare_bytes(peak() - resting, 0, 6.0 * LAYER_BYTES));

    resting = begin_peak();
    tn_scope evaluation = tn_scope_begin();
    tn_no_grad();
    loss_of(model);
    tn_scope_end(evaluation);
    REQUIRE_NO_PROBLEM(compare_bytes(peak() - resting, LAYER_BYTES, 4.0 * LAYER_BYTES));
    REQUIRE_ABOUT(allocated() - start, 4 * share);
    return NULL;
}

TEST_LOOP(a_rank_under_fsdp_holds_its_share_and_a_few_units, 2) {
    EXPECT_NO_PROBLEM(on_ranks(2 + _i, holds_a_share, NULL));
}

static tn_list *note_allocated(tn_module *module, tn_list *tensors, void *bytes) {
    (void)module, (void)tensors;
    *(int64_t *)bytes = allocated();
    return NULL;
}

static tn_tensor *note_in_backward(tn_tensor *grad, void *bytes) {
    (void)grad;
    note_allocated(NULL, NULL, bytes);
    return NULL;
}

static tn_list *watch_weight(tn_module *module, tn_list *inputs, void *bytes) {
    (void)inputs;
    tn_register_hook(tn_module_get_parameter(module, "weight"), note_in_backward, bytes, NULL);
    return NULL;
}

/* The second step shows it, as the first has to learn the order. */
static const char *prefetches(tn_process_group *world, void *data) {
    (void)data;
    int64_t forward[2], backward[2];
    for (int on = 0; on < 2; on++) {
        tn_scope scope = tn_scope_begin();
        tn_fsdp_options options = tn_fsdp_defaults();
        options.unit_type = "Linear";
        options.forward_prefetch = options.backward_prefetch = on;
        tn_module *model = TN_SEQUENTIAL(tn_nn_linear(WIDTH, WIDTH, true), tn_nn_linear(WIDTH, WIDTH, true));
        tn_module_to_device(model, test_device());
        tn_fully_shard(model, world, &options);
        tn_module_register_forward_pre_hook(tn_module_child(model, 0), note_allocated, &forward[on], NULL);
        tn_module_register_forward_pre_hook(tn_module_child(model, 1), watch_weight, &backward[on], NULL);
        for (int step = 0; step < 2; step++)
            tn_backward(loss_of(model));
        tn_scope_end(scope);
    }
    REQUIRE_ABOUT(forward[1] - forward[0], LAYER_BYTES);
    REQUIRE_ABOUT(backward[1] - backward[0], LAYER_BYTES);
    return NULL;
}

TEST(a_prefetch_holds_the_next_unit_while_this_one_runs) {
    EXPECT_NO_PROBLEM(on_ranks(2, prefetches, NULL));
}

static const char *drops_an_unused_pass(tn_process_group *world, void *data) {
    (void)data;
    int64_t start = allocated();
    tn_module *model = stack_of_layers();
    tn_fully_shard(model, world, NULL);
    tn_scope scope = tn_scope_begin();
    loss_of(model);
    REQUIRE_ABOUT(allocated() - start, 1.5 * MODEL_BYTES);
    tn_scope_end(scope);
    REQUIRE_ABOUT(allocated() - start, 0.5 * MODEL_BYTES);
    return NULL;
}

TEST(parameters_that_wait_for_a_backward_pass_go_with_the_tape) {
    EXPECT_NO_PROBLEM(on_ranks(2, drops_an_unused_pass, NULL));
}

static const char *holds_a_share_of_state(tn_process_group *world, void *data) {
    (void)data;
    tn_module *model = stack_of_layers();
    tn_optimizer *optimizer = tn_adam(tn_module_parameters(model), NULL);
    tn_zero_shard_optimizer(optimizer, world);
    int64_t start = allocated();
    take_step(model, optimizer);
    tn_optimizer_zero_grad(optimizer);
    REQUIRE_ABOUT(allocated() - start, 2.0 * MODEL_BYTES / tn_get_world_size(world));
    return NULL;
}

TEST(a_rank_under_zero_holds_its_share_of_the_state) {
    EXPECT_NO_PROBLEM(on_ranks(3, holds_a_share_of_state, NULL));
}
