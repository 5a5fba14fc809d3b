/* Connectionist temporal classification. Threads share out the samples. */
#include "math/ctc.h"
#include "cpu/cpu.h"

/* A state costs three exponentials and a logarithm. */
#define STATE_COST 64

static tn_kernel_result run_samples(const tn_kernel_call *call, ctc_problem *problem, tn_range_function function) {
    for (int64_t n = 0; n < problem->batch; n++) {
        ctc_fault fault = ctc_check(problem, n);
        if (fault.size > 0)
            return tn_kernel_fail(call, TN_ERROR_INDEX, "the %s %lld of sample %lld is not from 0 to %lld", fault.what,
                                  (long long)fault.value, (long long)n, (long long)fault.size - 1);
    }
    tn_parallel_for(problem->batch, grain_for(ctc_row(problem, 1, 0) * STATE_COST), function, problem);
    return TN_KERNEL_DONE;
}

static void forward_samples(int64_t begin, int64_t end, void *data) {
    const ctc_problem *problem = data;
    for (int64_t n = begin; n < end; n++) {
        for (int64_t t = 0; t < problem->times; t++)
            for (int64_t state = 0; state <= 2 * problem->width; state++)
                ctc_set_alpha(problem, n, t, state);
        problem->losses[n] = ctc_loss(problem, n);
    }
}

static tn_kernel_result forward(const tn_kernel_call *call) {
    ctc_problem problem = ctc_describe(call);
    return run_samples(call, &problem, forward_samples);
}

static void backward_samples(int64_t begin, int64_t end, void *data) {
    const ctc_problem *problem = data;
    for (int64_t n = begin; n < end; n++) {
        for (int64_t t = problem->times - 1; t >= 0; t--) {
            for (int64_t state = 0; t < problem->input_lengths[n] && state < ctc_states(problem, n); state++)
                ctc_set_beta(problem, n, t, state);
            for (int64_t label = 0; label < problem->classes; label++)
                ctc_start_gradient(problem, n, t, label);
            ctc_finish_gradient(problem, n, t);
        }
    }
}

static tn_kernel_result backward(const tn_kernel_call *call) {
    ctc_problem problem = ctc_describe(call);
    problem.beta = tn_kernel_scratch(call, (size_t)call->args[6].array->numel * sizeof(double));
    return problem.beta ? run_samples(call, &problem, backward_samples) : TN_KERNEL_FAILED;
}

const cpu_kernel cpu_ctc_kernels[] = {
    {"_ctc_loss", forward, NULL},
    {"_ctc_loss_backward", backward, NULL},
    {0},
};
