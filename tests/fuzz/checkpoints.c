/* See checkpoints.h. A checkpoint's step says which kind of run it is of. */
#include "fuzz/checkpoints.h"
#include "fuzz/files.h"
#include "schedules/every_kind.h"

_Static_assert((int)CHECKPOINT_KINDS == SCHEDULER_KINDS, "each scheduler has a run");

static tn_optimizer *optimizer_of_kind(int kind, tn_list *parameters) {
    tn_lbfgs_options lbfgs = tn_lbfgs_defaults();
    lbfgs.max_iter = 2;
    switch (kind) {
    case 0:
        return tn_adamax(parameters, NULL);
    case 1:
        return tn_nadam(parameters, NULL);
    case 2:
        return tn_radam(parameters, NULL);
    case 3:
        return tn_adagrad(parameters, NULL);
    case 4:
        return tn_adadelta(parameters, NULL);
    case 5:
        return tn_rprop(parameters, NULL);
    case 6:
        return tn_asgd(parameters, NULL);
    case 7:
        return tn_adafactor(parameters, NULL);
    case 8:
        return tn_muon(parameters, NULL);
    case 9:
        return tn_lbfgs(parameters, &lbfgs);
    case 10:
        return tn_adam(parameters, NULL);
    case 11:
        return tn_rmsprop(parameters, NULL);
    case 12:
        return tn_adamw(parameters, NULL);
    default:
        return tn_sgd(parameters, NULL);
    }
}

static tn_training_state run_of_kind(int kind) {
    tn_training_state run = tn_training_state_defaults();
    run.step = kind;
    run.model = tn_nn_linear(2, 2, false);
    run.optimizer = optimizer_of_kind(kind, tn_module_parameters(run.model));
    run.scheduler = scheduler_of_kind(kind, run.optimizer, 2);
    run.scaler = tn_grad_scaler(tn_cpu(), NULL);
    run.average = tn_swa_model(run.model, NULL);
    tn_loader_options options = tn_loader_defaults();
    options.batch_size = 2;
    options.shuffle = true;
    run.loader = tn_loader_new(tn_tensor_dataset(TN_LIST(MATRIX(7, 2, 1, 2, 3))), &options);
    run.extra = NAMED("best", SCALAR(0));
    return run;
}

static tn_tensor *loss_of(void *model) {
    tn_module_zero_grad(model);
    tn_tensor *loss = tn_sum(tn_square(tn_forward(model, MATRIX(1, 2, 1, 2))));
    tn_backward(loss);
    return loss;
}

static void take_step(const tn_training_state *run, int kind) {
    tn_loader_next(run->loader);
    tn_optimizer_step_with(run->optimizer, loss_of, run->model);
    tn_average_update_parameters(run->average, run->model);
    tn_scaler_scale(run->scaler, SCALAR(1));
    step_kind(kind, run->scheduler, 1);
}

void save_checkpoint(const char *path, int kind) {
    tn_training_state run = run_of_kind(kind);
    take_step(&run, kind);
    EXPECT_OK(tn_save_training_state(&run, path));
}

static tn_list *substitute(const tn_training_part *part, const char *kind, tn_list *entries, void *tensors) {
    (void)kind, (void)entries;
    char prefix[80];
    snprintf(prefix, sizeof prefix, "%s.", part->name);
    return tn_list_select_prefix(tensors, prefix);
}

static int kind_of(tn_list *tensors) {
    int64_t step = tn_item_int(tn_list_find(tensors, "step.count"));
    tn_error_clear();
    return (int)((uint64_t)step % CHECKPOINT_KINDS);
}

void try_checkpoint(const char *path, tn_list *tensors) {
    int kind = kind_of(tensors);
    tn_training_state run = run_of_kind(kind);
    EXPECT_OK(tn_save_training_state(&run, "before"));
    tn_status status = tn_load_training_state(&run, path);
    /* Few changes get past the checksums, so the entries also go in behind those of a sound file. */
    if (expect_outcome(status == TN_OK, path) != TN_OK) {
        status = tn_load_training_state_with(&run, "before", substitute, tensors);
        expect_outcome(status == TN_OK, "load_training_state: ");
    }
    if (status == TN_OK) {
        take_step(&run, kind);
        tn_error_clear();
        return;
    }
    EXPECT_OK(tn_save_training_state(&run, "after"));
    expect_identical(tn_load("after"), tn_load("before"));
}
