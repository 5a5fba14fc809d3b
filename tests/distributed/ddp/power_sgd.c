/* PowerSGD, on a model whose gradients are its inputs. */
#include "distributed/ddp/models.h"

enum { ROWS = 12, COLUMNS = 18 };

static tn_list *weigh(tn_module *self, tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *matrix = tn_mul(tn_flatten(tn_module_get_parameter(self, "matrix"), 1, -1), tn_list_get(inputs, 0));
    tn_tensor *vector = tn_mul(tn_module_get_parameter(self, "vector"), tn_list_get(inputs, 1));
    return TN_LIST(tn_add(tn_sum(matrix), tn_sum(vector)));
}

struct trainer {
    tn_module *net, *model;
    tn_list *state;
    tn_scaler *scaler;
};

/* The matrix is a channels-last filter, and the vector has a bucket of its own. */
static struct trainer trainer_new(tn_process_group *world, tn_dtype dtype, tn_power_sgd_options options) {
    tn_module *net = tn_module_new_with_lists("Weigh", weigh, NULL, NULL);
    tn_module_register_parameter(net, "vector", tn_zeros(TN_DIMS(3), dtype, tn_cpu()));
    tn_module_register_parameter(net, "matrix", tn_zeros(TN_DIMS(ROWS, 2, 3, 3), dtype, tn_cpu()));
    tn_module_to_memory_format(net, TN_CHANNELS_LAST);
    tn_ddp_options ddp_options = tn_ddp_defaults();
    ddp_options.bucket_cap_mb = 0;
    tn_module *model = tn_ddp(net, world, &ddp_options);
    return (struct trainer){net, model, tn_ddp_register_power_sgd_hook(model, &options), options.scaler};
}

static tn_power_sgd_options of_rank(int rank) {
    tn_power_sgd_options options = tn_power_sgd_defaults();
    options.matrix_approximation_rank = rank;
    options.start_iteration = 0;
    return options;
}

/* What the hook makes of these local gradients, unscaled. */
static tn_tensor *reduced(struct trainer trainer, tn_tensor *matrix, double vector) {
    tn_module_zero_grad(trainer.model);
    tn_tensor *loss = tn_list_get(tn_module_forward(trainer.model, TN_LIST(matrix, tn_float(vector))), 0);
    tn_backward(trainer.scaler ? tn_scaler_scale(trainer.scaler, loss) : loss);
    tn_tensor *grad = tn_flatten(grad_of(trainer.net, "matrix"), 1, -1);
    return trainer.scaler ? tn_div(grad, tn_float(tn_scaler_get_scale(trainer.scaler))) : grad;
}

static tn_tensor *own_noise(tn_process_group *world, int step) {
    return noise(TN_DIMS(ROWS, COLUMNS), 10 * step + tn_get_rank(world));
}

static tn_tensor *average(tn_tensor *tensor, tn_process_group *world) {
    tn_tensor *copy = tn_clone(tensor);
    tn_all_reduce(copy, TN_COLLECTIVE_AVG, world);
    return copy;
}

static const char *recovers_low_ranks(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    tn_tensor *outer = tn_mm(noise(TN_DIMS(ROWS, 1), rank), noise(TN_DIMS(1, COLUMNS), 5 + rank));
    tn_tensor *one_row = tn_zeros_like(outer);
    tn_copy_(tn_select(one_row, 0, 3), tn_select(outer, 0, 3));
    /* Zeros, and gradients of too low a rank, must not spoil the steps after them. */
    tn_tensor *gradients[] = {tn_zeros_like(outer), one_row, outer, outer};
    for (int warm = 0; warm < 2; warm++) {
        tn_power_sgd_options options = of_rank(3);
        options.warm_start = warm;
        struct trainer trainer = trainer_new(world, TN_FLOAT64, options);
        for (int i = 0; i < COUNT_OF(gradients); i++)
            REQUIRE_WITHIN(reduced(trainer, gradients[i], rank), average(gradients[i], world), 1e-10);
        REQUIRE_WITHIN(grad_of(trainer.net, "vector"), VECTOR_OF(TN_FLOAT64, 1, 1, 1), 1e-15);
    }
    tn_power_sgd_options options = of_rank(3);
    options.use_error_feedback = false;
    struct trainer single = trainer_new(world, TN_FLOAT32, options);
    for (int exponent = -80; exponent <= 80; exponent += 80) {
        tn_tensor *size = tn_float(ldexp(1, exponent)), *got = reduced(single, tn_mul(outer, size), 0);
        REQUIRE_NO_PROBLEM(test_compare_values(tn_div(got, size), average(outer, world), 1e-3));
    }
    return NULL;
}

TEST(a_gradient_of_low_rank_comes_through_whole) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, recovers_low_ranks, NULL));
}

static const char *feeds_back(tn_process_group *world, void *unused) {
    (void)unused;
    tn_power_sgd_options options = of_rank(1);
    options.start_iteration = 2;
    struct trainer trainer = trainer_new(world, TN_FLOAT64, options);
    tn_tensor *owed = tn_zeros(TN_DIMS(ROWS, COLUMNS), TN_FLOAT64, tn_cpu());
    for (int step = 0; step < 6; step++) {
        tn_tensor *got = reduced(trainer, own_noise(world, step), 0), *exact = average(own_noise(world, step), world);
        REQUIRE(tn_allclose(got, exact) == (step < 2));
        REQUIRE_NO_PROBLEM(compare_replicas(TN_LIST(got), world));
        tn_add_(owed, tn_sub(exact, got));
    }
    REQUIRE_WITHIN(tn_flatten(average(tn_list_find(trainer.state, "feedback.matrix"), world), 1, -1), owed, 1e-12);

    struct trainer resumed = trainer_new(world, TN_FLOAT64, options);
    for (int64_t i = 0; i < tn_list_size(trainer.state); i++)
        tn_copy_(tn_list_get(resumed.state, i), tn_list_get(trainer.state, i));
    tn_tensor *next = reduced(trainer, own_noise(world, 6), 0);
    REQUIRE_EQUAL(reduced(resumed, own_noise(world, 6), 0), next);
    return NULL;
}

TEST(what_is_left_out_is_owed_to_later_steps) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, feeds_back, NULL));
}

/* Steps that overflow, in either bucket and on one rank, and changes of scale must leave no trace. */
static const char *survives_overflows(tn_process_group *world, void *unused) {
    (void)unused;
    tn_power_sgd_options options = of_rank(2);
    struct trainer plain = trainer_new(world, TN_FLOAT32, options);
    options.scaler = tn_grad_scaler(tn_cpu(), NULL);
    struct trainer scaled = trainer_new(world, TN_FLOAT32, options);
    bool overflows = tn_get_rank(world) == 1;
    for (int step = 0; step < 4; step++) {
        tn_tensor *gradient = own_noise(world, step), *spoilt = tn_clone(gradient);
        tn_scaler_set_scale(options.scaler, ldexp(1, step % 2 ? 20 : 4));
        tn_tensor *expected = reduced(plain, gradient, 1);
        REQUIRE_WITHIN(reduced(scaled, gradient, 1), expected, 1e-6);

        tn_fill_(tn_select(tn_ravel(spoilt), 0, 7), tn_float(overflows ? INFINITY : 0));
        REQUIRE(!tn_is_nonzero(tn_all(tn_isfinite(reduced(scaled, spoilt, 1)))));
        reduced(scaled, gradient, overflows ? NAN : 1);
        REQUIRE(!tn_is_nonzero(tn_all(tn_isfinite(grad_of(scaled.net, "vector")))));
    }
    return NULL;
}

TEST(overflows_and_changes_of_scale_leave_no_trace) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, survives_overflows, NULL));
}

static const char *feeds_back_in_a_join(tn_process_group *world, void *unused) {
    (void)unused;
    struct trainer trainer = trainer_new(world, TN_FLOAT64, of_rank(1));
    tn_tensor *owed = tn_zeros(TN_DIMS(ROWS, COLUMNS), TN_FLOAT64, tn_cpu());
    tn_join_options options = tn_join_defaults();
    options.divide_by_initial_world_size = false;
    tn_join *join = tn_join_begin(world, &options);
    tn_join_add_ddp(join, trainer.model);
    for (int step = 0; step < (tn_get_rank(world) ? 4 : 1); step++)
        tn_add_(owed, tn_sub(own_noise(world, step), reduced(trainer, own_noise(world, step), 0)));
    tn_join_end(join);
    tn_tensor *feedback = tn_flatten(average(tn_list_find(trainer.state, "feedback.matrix"), world), 1, -1);
    REQUIRE_WITHIN(feedback, average(owed, world), 1e-12);
    return NULL;
}

TEST(nothing_is_lost_when_a_rank_runs_out) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, feeds_back_in_a_join, NULL));
}

static const char *checks_options(tn_process_group *world, void *unused) {
    (void)unused;
    REQUIRE_ERROR(trainer_new(world, TN_FLOAT32, of_rank(0)), TN_ERROR_ARGUMENT, "`matrix_approximation_rank`");
    tn_power_sgd_options options = of_rank(4);
    struct trainer too_small = trainer_new(world, TN_BFLOAT16, options);
    REQUIRE(tn_list_size(too_small.state) == 1);
    REQUIRE_EQUAL(reduced(too_small, own_noise(world, 0), 0), tn_to_dtype(own_noise(world, 0), TN_BFLOAT16));
    options.scaler = (tn_scaler *)world;
    REQUIRE_ERROR(trainer_new(world, TN_FLOAT32, options), TN_ERROR_HANDLE, "scaler");
    return NULL;
}

TEST(a_gradient_that_would_not_shrink_is_sent_whole_and_bad_options_are_refused) {
    EXPECT_NO_PROBLEM(test_on_ranks(1, checks_options, NULL));
}
