/* One step of a cell, from the products of its input and its hidden state, and that step's gradient.

   A step also gives what its gradient reads: (i, f, g, o, the cell state before) for an LSTM; (r, z, n, the hidden
   product of n, the hidden state before) for a GRU; and the new state for the others. The gradient is a formula in
   those values, and they have a gradient in turn, which is all that higher derivatives need. */
#include "ops/recurrent/recurrent.h"

const char *const cell_names[] = {"lstm", "gru", "tanh", "relu", NULL};

enum { MOST_PARTS = 5 };

/* A matrix as groups of columns. */
struct parts {
    tn_tensor *at[MOST_PARTS];
};

/* NULL gives NULL parts. */
static struct parts parts_of(tn_tensor *matrix, int64_t count) {
    struct parts parts = {0};
    tn_list *views = matrix ? tn_tensor_split(matrix, count, 1) : NULL;
    for (int64_t i = 0; views && i < count; i++)
        parts.at[i] = tn_list_get(views, i);
    return parts;
}

/* ---- Shape rules ---- */

int64_t arg_units(const tn_op_call *call, int64_t count) {
    const tn_array *matrix = tn_arg_array(call, 0);
    if (!check_dtype(call, matrix->dtype, INEXACT))
        return -1;
    if (compute_dtype(matrix->dtype) != matrix->dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "cannot take %s; convert it to float32", tn_dtype_name(matrix->dtype));
    else if (matrix->ndim != 2 || matrix->shape[1] % count != 0 || matrix->shape[1] > INT64_MAX / MOST_PARTS)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a matrix with %lld columns for each unit, but got %s",
                     (long long)count, array_shape_text(matrix).text);
    return tn_error() ? -1 : matrix->shape[1] / count;
}

bool take_operand(tn_op_call *call, int arg, const char *name, tn_dims shape) {
    tn_require_arg(call, arg, tn_arg_array(call, 0)->dtype, TN_CONTIGUOUS_FORMAT);
    return check_same_dtype(call, 0, arg) && check_shape(call, arg, name, shape);
}

bool check_presence(const tn_op_call *call, int arg, const char *name, bool taken) {
    if (arg_is_none(call, arg) == taken)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "this cell %s %s", taken ? "needs" : "does not take", name);
    return !tn_error();
}

/* The results are matrices with the rows of argument 0. */
static void define_matrices(tn_op_call *call, tn_dims widths) {
    const tn_array *first = tn_arg_array(call, 0);
    tn_require_arg(call, 0, first->dtype, TN_CONTIGUOUS_FORMAT);
    for (int i = 0; i < widths.count; i++)
        tn_define_result(call, i, first->dtype, TN_DIMS(first->shape[0], widths.at[i]), TN_CONTIGUOUS_FORMAT);
    if (tn_dtype_is_complex(first->dtype))
        tn_skip_kernels(call);
}

static void step_shape(tn_op_call *call) {
    int cell = arg_choice(call, 3, cell_names);
    int64_t units = cell < 0 ? -1 : arg_units(call, gate_count(cell));
    if (units < 0)
        return;
    tn_dims gates = tn_array_shape(tn_arg_array(call, 0));
    if (take_operand(call, 1, "hidden gates", gates) && check_presence(call, 2, "a state", gate_count(cell) > 1) &&
        take_operand(call, 2, "a state", TN_DIMS(gates.at[0], units)))
        define_matrices(call, TN_DIMS(units, cell == CELL_LSTM ? units : 0, saved_count(cell) * units));
}

static void step_backward_shape(tn_op_call *call) {
    int cell = arg_choice(call, 3, cell_names);
    int64_t units = cell < 0 ? -1 : arg_units(call, saved_count(cell));
    if (units < 0)
        return;
    tn_dims saved = tn_array_shape(tn_arg_array(call, 0)), state = TN_DIMS(saved.at[0], units);
    int64_t gates = gate_count(cell) * units;
    if (take_operand(call, 1, "a gradient", state) && check_presence(call, 2, "a cell state", cell == CELL_LSTM) &&
        take_operand(call, 2, "a gradient", state) && take_operand(call, 4, "a gradient", saved))
        define_matrices(call, TN_DIMS(gates, cell == CELL_GRU ? gates : 0, gate_count(cell) > 1 ? units : 0));
    if (!arg_is_none(call, 4))
        tn_skip_kernels(call);
}

/* ---- The step in other ops ---- */

/* NULL stands for a result that this cell leaves empty. */
static void set_results(tn_op_call *call, tn_tensor *first, tn_tensor *second, tn_tensor *third) {
    tn_tensor *results[] = {first, second, third};
    for (int i = 0; i < 3; i++)
        tn_set_result(call, i, results[i] ? tn_contiguous(results[i]) : tn_empty_result(call, i));
}

static tn_tensor *lstm_cell_state(tn_tensor *i, tn_tensor *f, tn_tensor *g, tn_tensor *before) {
    return tn_add(tn_mul(f, before), tn_mul(i, g));
}

tn_tensor *lstm_hidden_from(tn_tensor *saved) {
    struct parts parts = parts_of(saved, MOST_PARTS);
    return tn_mul(parts.at[3], tn_tanh(lstm_cell_state(parts.at[0], parts.at[1], parts.at[2], parts.at[4])));
}

static void lstm_step(tn_op_call *call, tn_tensor *sums, tn_tensor *before) {
    struct parts gates = parts_of(sums, 4);
    tn_tensor *i = tn_sigmoid(gates.at[0]), *f = tn_sigmoid(gates.at[1]);
    tn_tensor *g = tn_tanh(gates.at[2]), *o = tn_sigmoid(gates.at[3]);
    tn_tensor *cell = lstm_cell_state(i, f, g, before);
    set_results(call, tn_mul(o, tn_tanh(cell)), cell, tn_cat(TN_LIST(i, f, g, o, before), 1));
}

static void gru_step(tn_op_call *call, struct parts input, struct parts hidden, tn_tensor *before) {
    tn_tensor *r = tn_sigmoid(tn_add(input.at[0], hidden.at[0])), *z = tn_sigmoid(tn_add(input.at[1], hidden.at[1]));
    tn_tensor *n = tn_tanh(tn_add(input.at[2], tn_mul(r, hidden.at[2])));
    set_results(call, tn_add(n, tn_mul(z, tn_sub(before, n))), NULL, tn_cat(TN_LIST(r, z, n, hidden.at[2], before), 1));
}

static void step_compose(tn_op_call *call) {
    enum cell cell = arg_choice(call, 3, cell_names);
    tn_tensor *input = tn_arg_tensor(call, 0), *hidden = tn_arg_tensor(call, 1), *state = tn_arg_tensor(call, 2);
    if (cell == CELL_LSTM) {
        lstm_step(call, tn_add(input, hidden), state);
    } else if (cell == CELL_GRU) {
        gru_step(call, parts_of(input, 3), parts_of(hidden, 3), state);
    } else {
        tn_tensor *next = (cell == CELL_TANH ? tn_tanh : tn_relu)(tn_add(input, hidden));
        set_results(call, next, NULL, tn_clone(next));
    }
}

/* ---- Its gradient in other ops. `direct` is the gradient of the saved values themselves, if they have one. ---- */

static tn_tensor *plus(tn_tensor *grad, tn_tensor *direct) {
    return direct ? tn_add(grad, direct) : grad;
}

static tn_tensor *through_sigmoid(tn_tensor *grad, tn_tensor *y) {
    return tn_mul(grad, tn_mul(y, tn_sub(tn_int(1), y)));
}

static tn_tensor *through_tanh(tn_tensor *grad, tn_tensor *y) {
    return tn_mul(grad, tn_sub(tn_int(1), tn_mul(y, y)));
}

static void lstm_step_backward(tn_op_call *call, struct parts saved, struct parts direct) {
    tn_tensor *i = saved.at[0], *f = saved.at[1], *g = saved.at[2], *o = saved.at[3], *before = saved.at[4];
    tn_tensor *dh = tn_arg_tensor(call, 1), *squashed = tn_tanh(lstm_cell_state(i, f, g, before));
    tn_tensor *dc = tn_add(tn_arg_tensor(call, 2), through_tanh(tn_mul(dh, o), squashed));
    tn_list *gates = TN_LIST(through_sigmoid(plus(tn_mul(dc, g), direct.at[0]), i),
                             through_sigmoid(plus(tn_mul(dc, before), direct.at[1]), f),
                             through_tanh(plus(tn_mul(dc, i), direct.at[2]), g),
                             through_sigmoid(plus(tn_mul(dh, squashed), direct.at[3]), o));
    set_results(call, tn_cat(gates, 1), NULL, plus(tn_mul(dc, f), direct.at[4]));
}

static void gru_step_backward(tn_op_call *call, struct parts saved, struct parts direct) {
    tn_tensor *r = saved.at[0], *z = saved.at[1], *n = saved.at[2], *product = saved.at[3], *before = saved.at[4];
    tn_tensor *dh = tn_arg_tensor(call, 1);
    tn_tensor *dn = through_tanh(plus(tn_mul(dh, tn_sub(tn_int(1), z)), direct.at[2]), n);
    tn_tensor *dr = through_sigmoid(plus(tn_mul(dn, product), direct.at[0]), r);
    tn_tensor *dz = through_sigmoid(plus(tn_mul(dh, tn_sub(before, n)), direct.at[1]), z);
    set_results(call, tn_cat(TN_LIST(dr, dz, dn), 1), tn_cat(TN_LIST(dr, dz, plus(tn_mul(dn, r), direct.at[3])), 1),
                plus(tn_mul(dh, z), direct.at[4]));
}

/* Each slope is a real formula in the saved values, so conjugating those conjugates it. */
static void step_backward_compose(tn_op_call *call) {
    enum cell cell = arg_choice(call, 3, cell_names);
    tn_tensor *saved = tn_conj(tn_arg_tensor(call, 0)), *direct = tn_arg_tensor(call, 4);
    if (cell == CELL_LSTM) {
        lstm_step_backward(call, parts_of(saved, MOST_PARTS), parts_of(direct, MOST_PARTS));
    } else if (cell == CELL_GRU) {
        gru_step_backward(call, parts_of(saved, MOST_PARTS), parts_of(direct, MOST_PARTS));
    } else {
        tn_tensor *grad = plus(tn_arg_tensor(call, 1), direct);
        grad = cell == CELL_TANH ? through_tanh(grad, saved)
                                 : CALL(threshold_backward_op, TENSOR(grad), TENSOR(saved), INT(0));
        set_results(call, grad, NULL, NULL);
    }
}

/* ---- The ops ---- */

tn_tensor *grad_or_zeros(tn_backward_step *step, int result, int64_t rows, int64_t columns) {
    const tn_array *like = tn_saved_array(step, 0);
    tn_tensor *grad = tn_result_grad(step, result);
    return grad ? grad : tn_zeros(TN_DIMS(rows, columns), like->dtype, like->device);
}

static void step_derivative(tn_backward_step *step) {
    enum cell cell = saved_choice(step, 3, cell_names);
    const tn_array *gates = tn_saved_array(step, 0);
    int64_t rows = gates->shape[0], units = gates->shape[1] / gate_count(cell);
    tn_tensor *input_gates, *hidden_gates, *state;
    call_for_tensors(&recurrent_step_backward_op,
                     TN_ARGS(TENSOR(tn_saved_result(step, 2)), TENSOR(grad_or_zeros(step, 0, rows, units)),
                             TENSOR(cell == CELL_LSTM ? grad_or_zeros(step, 1, rows, units) : NULL),
                             STRING(cell_names[cell]), TENSOR(tn_result_grad(step, 2))),
                     (tn_tensor * *const[]){&input_gates, &hidden_gates, &state}, 3);
    tn_set_arg_grad(step, 0, input_gates);
    tn_set_arg_grad(step, 1, cell == CELL_GRU ? hidden_gates : input_gates);
    tn_set_arg_grad(step, 2, state);
}

const tn_op recurrent_step_op = {
    SCHEMA("_recurrent_step(Tensor input_gates, Tensor hidden_gates, Tensor? state, str cell) "
           "-> (Tensor hidden, Tensor cell_state, Tensor saved)"),
    .shape = step_shape,
    .compose = step_compose,
    .derivative = step_derivative,
    .saves = {TN_SAVE_RESULT(2), TN_SAVE_RESULT(2), TN_SAVE_RESULT(2)},
    .batch = batch_items,
};

const tn_op recurrent_step_backward_op = {
    SCHEMA("_recurrent_step_backward(Tensor saved, Tensor grad_hidden, Tensor? grad_cell_state, str cell, "
           "Tensor? grad_saved=None) -> (Tensor grad_input_gates, Tensor grad_hidden_gates, Tensor grad_state)"),
    .shape = step_backward_shape,
    .compose = step_backward_compose,
};
