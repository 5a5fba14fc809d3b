/* A recurrent cell's step, as the kernels of every device see it. recurrent.inc has the formulas. */
#ifndef KERNELS_MATH_RECURRENT_H
#define KERNELS_MATH_RECURRENT_H

#include "math/formula.h"

#include <string.h>

typedef enum recurrent_cell { CELL_LSTM, CELL_GRU, CELL_TANH, CELL_RELU } recurrent_cell;

/* For a name that the shape rule has checked. */
static inline recurrent_cell cell_named(const char *name) {
    if (strcmp(name, "lstm") == 0)
        return CELL_LSTM;
    return strcmp(name, "gru") == 0 ? CELL_GRU : strcmp(name, "tanh") == 0 ? CELL_TANH : CELL_RELU;
}

FORMULA int64_t gate_count(recurrent_cell cell) {
    return cell == CELL_LSTM ? 4 : cell == CELL_GRU ? 3 : 1;
}

/* The numbers that a step saves for each unit. */
FORMULA int64_t saved_count(recurrent_cell cell) {
    return gate_count(cell) > 1 ? 5 : 1;
}

/* The arrays of _recurrent_step. Each is a contiguous matrix, whose rows hold groups of `units` numbers. One that the
   cell has no use for is not touched. `cell_state` may be `state` itself. */
typedef struct recurrent_step {
    const void *input_gates, *hidden_gates, *state;
    void *hidden, *cell_state, *saved;
    int64_t units;
} recurrent_step;

/* The same for _recurrent_step_backward. `grad_state` may be the gradient of that state's new value. */
typedef struct recurrent_step_backward {
    const void *saved, *grad_hidden, *grad_cell_state;
    void *grad_input_gates, *grad_hidden_gates, *grad_state;
    int64_t units;
} recurrent_step_backward;

static inline recurrent_step step_of(const tn_kernel_call *call) {
    const tn_array *results = call->results, *state = call->args[2].array;
    recurrent_step step = {call->args[0].array->data, call->args[1].array->data, state ? state->data : NULL,
                           results[0].data,           results[1].data,           results[2].data,
                           results[0].shape[1]};
    return step;
}

static inline recurrent_step_backward step_backward_of(const tn_kernel_call *call) {
    const tn_array *results = call->results, *hidden = call->args[1].array, *cell_state = call->args[2].array;
    recurrent_step_backward step = {call->args[0].array->data, hidden->data,    cell_state ? cell_state->data : NULL,
                                    results[0].data,           results[1].data, results[2].data,
                                    hidden->shape[1]};
    return step;
}

#endif
