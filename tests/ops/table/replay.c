/* A runner's replay of each op, on other values than its plan was made with. This finds an op that reads a value where
   the runner cannot see it, and a kernel that needs more of the dispatcher than a plan keeps. */
#include "ops/table/trial.h"

#include <string.h>

static tn_list *call_sample(tn_list *inputs, void *data) {
    const struct trial *trial = data;
    return trial_call(trial, inputs, trial->sample.dtype, test_device());
}

static tn_list *other_values(tn_list *inputs) {
    tn_list *others = tn_list_clone(inputs);
    for (int64_t i = 0; i < tn_list_size(others); i++) {
        tn_tensor *other = tn_list_get(others, i);
        if (dtype_in(tn_tensor_dtype(other), INEXACT))
            tn_mul_(other, tn_float(0.75));
        else
            tn_zero_(other);
    }
    return others;
}

/* The other values may be ones that the op refuses. */
static void make_plan(tn_runner *runner, tn_list *inputs) {
    tn_runner_run(runner, other_values(inputs));
    tn_synchronize(test_device());
    if (tn_error()) {
        tn_error_clear();
        tn_runner_run(runner, tn_list_clone(inputs));
    }
}

void check_replay(struct trial *trial) {
    trial->stage = "replay";
    tn_list *inputs = trial_inputs(trial, test_device());
    bool reads = (trial->row->flags & READS_VALUES) || strstr(trial->op->schema, "Tensor(cpu");
    tn_program *program = tn_program_capture(call_sample, tn_list_clone(inputs), trial, NULL);
    if (tn_error_code() == TN_ERROR_STATE && (reads || trial->row->prepare || trial->row->settle)) {
        tn_error_clear();
        return;
    }
    tn_runner *runner = tn_runner_new(program, NULL);
    trial_expect(trial, NULL);
    make_plan(runner, inputs);
    tn_seed(1);
    tn_list *expected = tn_program_run(program, tn_list_clone(inputs));
    tn_seed(1);
    tn_list *replayed = tn_runner_run(runner, inputs);
    trial_expect(trial, reads ? NULL : tn_runner_fallback_reason(runner));
    for (int64_t i = 0; i < tn_list_size(expected) && !(trial->row->flags & UNINITIALISED); i++)
        if (tn_list_get(expected, i))
            trial_expect(trial, test_compare(tn_list_get(replayed, i), tn_list_get(expected, i),
                                             test_device().type == TN_DEVICE_CPU ? 0 : -1));
}
