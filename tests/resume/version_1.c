/* version_1.safetensors holds version 1 of the format, and every release must open it. Never write it again.

   Its run took two steps on the loss sum(model(batch)). Beside it, a scheduler of each kind took three steps, and an
   optimizer of each kind two. */
#include "schedules/every_kind.h"

static tn_training_state old_run(void) {
    tn_training_state run = tn_training_state_defaults();
    run.model = tn_nn_linear(1, 2, true);
    tn_module_to_device(run.model, test_device());
    run.optimizer = tn_adamw(tn_module_parameters(run.model), NULL);
    run.scheduler = tn_cosine_annealing_lr(run.optimizer, 99, 0);
    run.scaler = tn_grad_scaler(test_device(), NULL);
    run.average = tn_swa_model(run.model, NULL);
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 3;
    options.shuffle = true;
    run.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(MATRIX(9, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9))), &options);
    run.extra = tn_list_new();
    tn_list_append_named(run.extra, "best_loss", SCALAR(0));
    return run;
}

/* Loads the part "FAMILY_KIND" alone. */
static void load_other(const char *family, int kind, void *object) {
    char name[32];
    snprintf(name, sizeof name, "%s_%d", family, kind);
    tn_training_state run = {.size = sizeof run, .others = &(tn_training_part){name, object}, .other_count = 1};
    EXPECT_OK(tn_load_training_state(&run, VERSION_1_FILE));
}

/* Gives the batch. */
static tn_tensor *take_step(const tn_training_state *run) {
    tn_tensor *batch = tn_list_get(tn_loader_next(run->loader), 0);
    tn_optimizer_zero_grad(run->optimizer);
    tn_backward(tn_scaler_scale(run->scaler, tn_sum(tn_forward(run->model, batch))));
    tn_scaler_step(run->scaler, run->optimizer);
    tn_scaler_update(run->scaler);
    tn_scheduler_step(run->scheduler);
    tn_average_update_parameters(run->average, run->model);
    return batch;
}

TEST(a_run_of_version_1_goes_on) {
    tn_training_state run = old_run();
    EXPECT_OK(tn_load_training_state(&run, VERSION_1_FILE));
    uint64_t seed = 0, offset = 0;
    tn_generator_get_state(NULL, &seed, &offset);
    EXPECT(run.step == 2 && seed == UINT64_MAX && offset == 5);
    EXPECT(tn_item(tn_list_find(run.extra, "best_loss")) == 0.25);
    EXPECT(tn_scaler_get_scale(run.scaler) == 512);

    /* These are what the run that wrote the file went on to. */
    EXPECT_EQUAL(take_step(&run), MATRIX(3, 1, 6, 8, 7));
    EXPECT_NEAR(tn_optimizer_get_lr(run.optimizer, 0), 0.0146446609406726);
    EXPECT_WITHIN(tn_module_get_parameter(run.model, "weight"), MATRIX(2, 1, -0.4321422, 0.5285406), 1e-6);
    EXPECT_WITHIN(tn_module_get_parameter(tn_average_module(run.average), "weight"),
                  MATRIX(2, 1, -0.3725595, 0.5887174), 1e-6);
}

TEST_LOOP(every_scheduler_of_version_1_goes_on, SCHEDULER_KINDS) {
    tn_scheduler *loaded = scheduler_of_kind(_i, at_rate(3), 3), *unbroken = scheduler_of_kind(_i, at_rate(1), 2);
    load_other("scheduler", _i, loaded);
    step_kind(_i, unbroken, 3);
    for (int step = 0; step < 6; step++) {
        EXPECT_NEAR(tn_scheduler_get_last_lr(loaded, 0), tn_scheduler_get_last_lr(unbroken, 0));
        step_kind(_i, loaded, 1);
        step_kind(_i, unbroken, 1);
    }
}

enum { OPTIMIZER_KINDS = 14 };

/* With the options that give it the most state. */
static tn_optimizer *optimizer_of_kind(int kind, tn_tensor *parameter) {
    tn_list *parameters = TN_LIST(parameter);
    tn_sgd_options sgd = tn_sgd_defaults();
    tn_adam_options adam = tn_adam_defaults();
    tn_rmsprop_options rmsprop = tn_rmsprop_defaults();
    tn_lbfgs_options lbfgs = tn_lbfgs_defaults();
    sgd.momentum = rmsprop.momentum = 0.5;
    adam.amsgrad = rmsprop.centered = true;
    lbfgs.max_iter = 1;
    tn_optimizer *all[OPTIMIZER_KINDS] = {
        tn_sgd(parameters, &sgd),     tn_adam(parameters, &adam),    tn_adamw(parameters, NULL),
        tn_adamax(parameters, NULL),  tn_nadam(parameters, NULL),    tn_radam(parameters, NULL),
        tn_adagrad(parameters, NULL), tn_adadelta(parameters, NULL), tn_rmsprop(parameters, &rmsprop),
        tn_rprop(parameters, NULL),   tn_asgd(parameters, NULL),     tn_adafactor(parameters, NULL),
        tn_muon(parameters, NULL),    tn_lbfgs(parameters, &lbfgs)};
    return all[kind];
}

static tn_tensor *quartic_loss(void *parameter) {
    tn_set_grad(parameter, NULL);
    tn_tensor *loss = tn_sum(tn_pow(parameter, tn_int(4)));
    tn_backward(loss);
    return loss;
}

static tn_optimizer *after_two_steps(int kind, tn_tensor **parameter) {
    *parameter = test_leaf(TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 1, -0.5, 0.25, 2));
    tn_optimizer *optimizer = optimizer_of_kind(kind, *parameter);
    for (int step = 0; step < 2; step++)
        tn_optimizer_step_with(optimizer, quartic_loss, *parameter);
    return optimizer;
}

TEST_LOOP(every_optimizer_of_version_1_goes_on, OPTIMIZER_KINDS) {
    tn_tensor *expected;
    tn_optimizer *unbroken = after_two_steps(_i, &expected);
    tn_tensor *parameter = test_leaf(tn_clone(tn_detach(expected)));
    tn_optimizer *loaded = optimizer_of_kind(_i, parameter);
    load_other("optimizer", _i, loaded);
    tn_optimizer_step_with(loaded, quartic_loss, parameter);
    tn_optimizer_step_with(unbroken, quartic_loss, expected);
    EXPECT_WITHIN(parameter, expected, 1e-9);
}
