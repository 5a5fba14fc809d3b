/* The steps of connectionist temporal classification, for one sample, time and state.

   A target of S labels has 2 S + 1 states: its labels, with blanks before, between and after. A path stays in a state,
   moves to the next, or skips a blank between labels that differ. Alpha is the log-probability of the paths up to and
   with a time, and beta that of the rest after it. Both are doubles: they reach thousands, and are subtracted. */
#ifndef KERNELS_MATH_CTC_H
#define KERNELS_MATH_CTC_H

#include "math/formula.h"

#include <string.h>

typedef struct ctc_problem {
    const void *log_probs;  /* [times, batch, classes] */
    const int64_t *targets; /* [batch, width] */
    const int64_t *input_lengths, *target_lengths;
    int64_t times, batch, classes, width, blank;
    bool is_double;
    double *losses, *alpha, *beta; /* the tables are [batch, times, 2 width + 1] */
    const double *upstream;
    void *gradient;
} ctc_problem;

/* A value that is not in [0, size). A size of 0 says that there is none. */
typedef struct ctc_fault {
    const char *what;
    int64_t value, size;
} ctc_fault;

static inline ctc_problem ctc_describe(const tn_kernel_call *call) {
    const tn_array *scores = call->args[0].array, *targets = call->args[1].array;
    bool backward = call->arg_count > 5;
    ctc_problem problem;
    memset(&problem, 0, sizeof problem);
    problem.log_probs = scores->data;
    problem.targets = (const int64_t *)targets->data;
    problem.input_lengths = (const int64_t *)call->args[2].array->data;
    problem.target_lengths = (const int64_t *)call->args[3].array->data;
    problem.times = scores->shape[0];
    problem.batch = scores->shape[1];
    problem.classes = scores->shape[2];
    problem.width = targets->shape[1];
    problem.blank = call->args[4].integer;
    problem.is_double = scores->dtype == TN_FLOAT64;
    problem.losses = (double *)(backward ? call->args[5].array->data : call->results[0].data);
    problem.alpha = (double *)(backward ? call->args[6].array->data : call->results[1].data);
    problem.upstream = backward ? (const double *)call->args[7].array->data : NULL;
    problem.gradient = backward ? call->results[0].data : NULL;
    return problem;
}

FORMULA ctc_fault ctc_check(const ctc_problem *p, int64_t n) {
    int64_t times = p->input_lengths[n], length = p->target_lengths[n];
    ctc_fault time_fault = {"input length", times, p->times + 1},
              length_fault = {"target length", length, p->width + 1};
    if (times < 0 || times > p->times)
        return time_fault;
    if (length < 0 || length > p->width)
        return length_fault;
    ctc_fault label_fault = {"target", 0, 0};
    for (int64_t i = 0; i < length && label_fault.size == 0; i++) {
        label_fault.value = p->targets[n * p->width + i];
        label_fault.size = label_fault.value < 0 || label_fault.value >= p->classes ? p->classes : 0;
    }
    return label_fault;
}

FORMULA int64_t ctc_states(const ctc_problem *p, int64_t n) {
    return 2 * p->target_lengths[n] + 1;
}

FORMULA int64_t ctc_row(const ctc_problem *p, int64_t n, int64_t t) {
    return (n * p->times + t) * (2 * p->width + 1);
}

FORMULA int64_t ctc_label(const ctc_problem *p, int64_t n, int64_t state) {
    return state % 2 ? p->targets[n * p->width + state / 2] : p->blank;
}

FORMULA double ctc_load(const ctc_problem *p, const void *array, int64_t at) {
    return p->is_double ? ((const double *)array)[at] : ((const float *)array)[at];
}

FORMULA void ctc_store_gradient(const ctc_problem *p, int64_t at, double value) {
    if (p->is_double)
        ((double *)p->gradient)[at] = value;
    else
        ((float *)p->gradient)[at] = (float)value;
}

FORMULA double ctc_emission(const ctc_problem *p, int64_t n, int64_t t, int64_t state) {
    return ctc_load(p, p->log_probs, (t * p->batch + n) * p->classes + ctc_label(p, n, state));
}

FORMULA bool ctc_can_skip_to(const ctc_problem *p, int64_t n, int64_t state) {
    return state >= 2 && state < ctc_states(p, n) && ctc_label(p, n, state) != ctc_label(p, n, state - 2);
}

FORMULA double ctc_log_sum(double a, double b, double c) {
    double top = fmax(a, fmax(b, c));
    top = isinf(top) ? 0 : top;
    return top + log(exp(a - top) + exp(b - top) + exp(c - top));
}

/* It reads the time before. States and times that the sample lacks get -inf. */
FORMULA void ctc_set_alpha(const ctc_problem *p, int64_t n, int64_t t, int64_t state) {
    double *here = p->alpha + ctc_row(p, n, t) + state;
    *here = -INFINITY;
    if (t >= p->input_lengths[n] || state >= ctc_states(p, n) || (t == 0 && state > 1))
        return;
    const double *before = t > 0 ? p->alpha + ctc_row(p, n, t - 1) + state : NULL;
    double reach = before ? ctc_log_sum(before[0], state > 0 ? before[-1] : -INFINITY,
                                        ctc_can_skip_to(p, n, state) ? before[-2] : -INFINITY)
                          : 0;
    *here = reach + ctc_emission(p, n, t, state);
}

FORMULA double ctc_loss(const ctc_problem *p, int64_t n) {
    int64_t times = p->input_lengths[n], last = ctc_states(p, n) - 1;
    if (times == 0)
        return last == 0 ? 0 : INFINITY;
    const double *end = p->alpha + ctc_row(p, n, times - 1) + last;
    return -ctc_log_sum(end[0], last > 0 ? end[-1] : -INFINITY, -INFINITY);
}

FORMULA double ctc_onward(const ctc_problem *p, int64_t n, int64_t t, int64_t state) {
    return p->beta[ctc_row(p, n, t) + state] + ctc_emission(p, n, t, state);
}

/* It reads the time after, and is only for the sample's own states and times. */
FORMULA void ctc_set_beta(const ctc_problem *p, int64_t n, int64_t t, int64_t state) {
    int64_t last = ctc_states(p, n) - 1;
    double rest = state >= last - 1 ? 0 : -INFINITY;
    if (t + 1 < p->input_lengths[n])
        rest =
            ctc_log_sum(ctc_onward(p, n, t + 1, state), state < last ? ctc_onward(p, n, t + 1, state + 1) : -INFINITY,
                        ctc_can_skip_to(p, n, state + 2) ? ctc_onward(p, n, t + 1, state + 2) : -INFINITY);
    p->beta[ctc_row(p, n, t) + state] = rest;
}

/* The gradient of a class is upstream * (its probability - the share of the paths that take it then). This writes the
   first term. It is NaN for a target that no path spells, unless that sample's loss was not used. */
FORMULA void ctc_start_gradient(const ctc_problem *p, int64_t n, int64_t t, int64_t label) {
    int64_t at = (t * p->batch + n) * p->classes + label;
    double value = 0;
    if (t < p->input_lengths[n] && p->upstream[n] != 0)
        value = isinf(p->losses[n]) ? NAN : p->upstream[n] * exp(ctc_load(p, p->log_probs, at));
    ctc_store_gradient(p, at, value);
}

FORMULA void ctc_subtract(const ctc_problem *p, int64_t n, int64_t t, int64_t label, double share) {
    int64_t at = (t * p->batch + n) * p->classes + label;
    ctc_store_gradient(p, at, ctc_load(p, p->gradient, at) - p->upstream[n] * share);
}

/* The second term, for all classes at one time. */
FORMULA void ctc_finish_gradient(const ctc_problem *p, int64_t n, int64_t t) {
    if (t >= p->input_lengths[n] || isinf(p->losses[n]))
        return;
    int64_t row = ctc_row(p, n, t);
    double blanks = 0;
    for (int64_t state = 0; state < ctc_states(p, n); state++) {
        double share = exp(p->alpha[row + state] + p->beta[row + state] + p->losses[n]);
        if (state % 2)
            ctc_subtract(p, n, t, ctc_label(p, n, state), share);
        else
            blanks += share;
    }
    ctc_subtract(p, n, t, p->blank, blanks);
}

#endif
