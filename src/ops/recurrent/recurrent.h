/* What the files of the recurrent ops share. docs/kernels/recurrent.md shows how they build on each other. */
#ifndef OPS_RECURRENT_RECURRENT_H
#define OPS_RECURRENT_RECURRENT_H

#include "ops/ops.h"

/* ---- step.c ---- */

enum cell { CELL_LSTM, CELL_GRU, CELL_TANH, CELL_RELU };

extern const char *const cell_names[];

static inline int64_t gate_count(enum cell cell) {
    return cell == CELL_LSTM ? 4 : cell == CELL_GRU ? 3 : 1;
}

/* How many numbers a step saves for each unit. */
static inline int64_t saved_count(enum cell cell) {
    return gate_count(cell) > 1 ? 5 : 1;
}

/* The units of argument 0, a matrix with `count` columns for each; or -1, with an error. It also checks that the dtype
   is one that steps compute in. */
int64_t arg_units(const tn_op_call *call, int64_t count);
/* Checks that an argument is None or has this shape and the dtype of argument 0, and makes it contiguous for kernels.
 */
bool take_operand(tn_op_call *call, int arg, const char *name, tn_dims shape);
/* Whether an argument is given if the cell takes it, and otherwise is None. */
bool check_presence(const tn_op_call *call, int arg, const char *name, bool taken);
/* The gradient of a result, or zeros of [rows, columns] in the dtype of argument 0. */
tn_tensor *grad_or_zeros(tn_backward_step *step, int result, int64_t rows, int64_t columns);
/* An LSTM's hidden state before any projection, from what its steps saved. */
tn_tensor *lstm_hidden_from(tn_tensor *saved);

/* ---- cells.c ---- */

/* Whether a tensor is NULL, or has this shape and the input's dtype. */
bool check_tensor(const tn_op_call *call, tn_tensor *tensor, const char *name, tn_dims shape, tn_dtype dtype);
/* Reads the list in an LSTM's `hx`. */
bool arg_lstm_states(const tn_op_call *call, int arg, tn_tensor **hx, tn_tensor **cx);

/* ---- packing.c ---- */

/* How the rows of a matrix fall into time steps. Each step has the first few of the batch's sequences. */
struct schedule {
    int64_t steps, batch;
    const int64_t *sizes; /* NULL if each step has the whole batch */
    int64_t stride;
};

/* Checks batch sizes against the rows and the batch, which may be TN_NONE to take the first size. Without batch sizes,
   the rows must be a multiple of the batch. */
bool read_schedule(const tn_op_call *call, tn_tensor *batch_sizes, int64_t rows, int64_t batch,
                   struct schedule *schedule);

static inline int64_t step_rows(const struct schedule *schedule, int64_t step) {
    return schedule->sizes ? schedule->sizes[step * schedule->stride] : schedule->batch;
}

/* A view of each step's rows; or NULL for NULL. */
tn_list *split_steps(const struct schedule *schedule, tn_tensor *rows);
/* These two reorder dimension `dim` by a packing's sorted_indices, and back. With NULL for either tensor, they give
   `batch` as it is. `op` is for messages. */
tn_tensor *sort_batch(const tn_op *op, tn_tensor *batch, int64_t dim, tn_tensor *sorted_indices);
tn_tensor *unsort_batch(const tn_op *op, tn_tensor *batch, int64_t dim, tn_tensor *sorted_indices);

/* Ends a typed function's scope, and hands the items of `results` to the pointers that are not NULL. */
tn_status end_with_tensors(tn_scope scope, tn_list *results, tn_tensor **const *wanted, int count);

/* ---- stack.c ---- */

/* Layers on top of each other, and their input as [rows, features]. */
struct stack {
    enum cell cell;
    bool has_biases;
    int64_t layers, directions;
    tn_tensor *input, *batch_sizes, *hx, *cx;
    tn_list *params;
};

struct stack_results {
    tn_tensor *output, *hy, *cy; /* `cy` is NULL unless the cell is an LSTM */
};

typedef struct stack_results (*stack_function)(const struct stack *stack);

bool check_stack(const tn_op_call *call, const struct stack *stack);
/* Whether running it now would be recorded on the tape. */
bool stack_is_recorded(const struct stack *stack);
/* Runs each layer as a stack of its own, with dropout between them. */
struct stack_results run_each_layer(const struct stack *stack, stack_function run, double dropout);
/* By products and recurrences, which every device has. */
struct stack_results run_portably(const struct stack *stack);

/* ---- vendor.c ---- */

/* By the device's library of recurrent layers if it has a plan, and otherwise portably. */
struct stack_results run_fastest(const struct stack *stack);

#endif
