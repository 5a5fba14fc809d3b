/* The part of a layer that must run step by step, in one direction, as one step of the tape.

   The input's product comes in for all steps at once, and each weight's gradient is one product at the end. Where no
   kernel takes the whole sequence, a loop here runs a product and a fused step for each time. */
#include "ops/recurrent/recurrent.h"

/* The gradient's op has what corresponds to each argument in the same place. */
enum { ROWS, BATCH_SIZES, HIDDEN, CELL_STATE, WEIGHT, PROJECTION, CELL, REVERSE };
enum { BIAS = REVERSE + 1, KEEP };
enum { GRAD_OUTPUT = REVERSE + 1, GRAD_SAVED, GRAD_PREVIOUS };

enum { OUTPUT, LAST_HIDDEN, LAST_CELL_STATE, SAVED, PREVIOUS, RESULTS };
enum { OF_GATES, OF_HIDDEN, OF_CELL_STATE, OF_HIDDEN_GATES, OF_PROJECTED };

struct recurrence {
    enum cell cell;
    struct schedule schedule;
    int64_t rows, units, width; /* `width` is that of the hidden state, after any projection */
    bool reverse;
    tn_tensor *weight, *projection;
};

/* ---- Shape rules ---- */

static bool read_recurrence(tn_op_call *call, int64_t (*columns_for)(enum cell), struct recurrence *recurrence) {
    int cell = arg_choice(call, CELL, cell_names);
    int64_t units = cell < 0 ? -1 : arg_units(call, columns_for(cell));
    const tn_array *hidden = tn_arg_array(call, HIDDEN);
    if (units >= 0 && hidden->ndim != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a state of [batch, hidden], but got %s",
                     array_shape_text(hidden).text);
    if (units < 0 || hidden->ndim != 2)
        return false;
    tn_tensor *projection = tn_arg_tensor(call, PROJECTION);
    *recurrence = (struct recurrence){
        .cell = cell,
        .rows = tn_arg_array(call, ROWS)->shape[0],
        .units = units,
        .width = projection ? hidden->shape[1] : units,
        .reverse = tn_arg_int(call, REVERSE),
        .weight = tn_arg_tensor(call, WEIGHT),
        .projection = projection,
    };
    return read_schedule(call, tn_arg_tensor(call, BATCH_SIZES), recurrence->rows, hidden->shape[0],
                         &recurrence->schedule);
}

static void define_matrix(tn_op_call *call, int result, int64_t rows, int64_t columns) {
    tn_define_result(call, result, tn_arg_array(call, ROWS)->dtype, TN_DIMS(rows, columns), TN_CONTIGUOUS_FORMAT);
}

/* Checks the arguments that both ops have, and defines their results 1 and 2. */
static bool define_states(tn_op_call *call, const struct recurrence *r) {
    bool is_lstm = r->cell == CELL_LSTM;
    int64_t batch = r->schedule.batch;
    tn_require_arg(call, ROWS, tn_arg_array(call, ROWS)->dtype, TN_CONTIGUOUS_FORMAT);
    tn_require_arg(call, BATCH_SIZES, TN_INT64, TN_CONTIGUOUS_FORMAT);
    define_matrix(call, LAST_HIDDEN, batch, r->width);
    define_matrix(call, LAST_CELL_STATE, batch, is_lstm ? r->units : 0);
    return check_presence(call, CELL_STATE, "a cell state", is_lstm) &&
           (is_lstm || check_presence(call, PROJECTION, "a projection", false)) &&
           take_operand(call, HIDDEN, "a hidden state", TN_DIMS(batch, r->width)) &&
           take_operand(call, CELL_STATE, "a cell state", TN_DIMS(batch, r->units)) &&
           take_operand(call, WEIGHT, "a weight", TN_DIMS(gate_count(r->cell) * r->units, r->width)) &&
           take_operand(call, PROJECTION, "a projection", TN_DIMS(r->width, r->units));
}

static void recurrence_shape(tn_op_call *call) {
    struct recurrence r;
    if (!read_recurrence(call, gate_count, &r) || !define_states(call, &r) ||
        !take_operand(call, BIAS, "a bias", TN_DIMS(gate_count(r.cell) * r.units)))
        return;
    int64_t kept = tn_arg_int(call, KEEP) ? r.rows : 0;
    define_matrix(call, OUTPUT, r.rows, r.width);
    define_matrix(call, SAVED, kept, saved_count(r.cell) * r.units);
    define_matrix(call, PREVIOUS, kept, r.width);
}

static void backward_shape(tn_op_call *call) {
    struct recurrence r;
    if (!read_recurrence(call, saved_count, &r) || !define_states(call, &r) ||
        !take_operand(call, GRAD_OUTPUT, "a gradient", TN_DIMS(r.rows, r.width)) ||
        !take_operand(call, GRAD_SAVED, "a gradient", tn_array_shape(tn_arg_array(call, ROWS))) ||
        !take_operand(call, GRAD_PREVIOUS, "a gradient", TN_DIMS(r.rows, r.width)))
        return;
    int64_t gates = gate_count(r.cell) * r.units;
    define_matrix(call, OF_GATES, r.rows, gates);
    define_matrix(call, OF_HIDDEN_GATES, r.rows, r.cell == CELL_GRU ? gates : 0);
    define_matrix(call, OF_PROJECTED, r.rows, r.projection ? r.width : 0);
    if (!arg_is_none(call, GRAD_SAVED) || !arg_is_none(call, GRAD_PREVIOUS))
        tn_skip_kernels(call);
}

/* ---- The loops ---- */

/* The states of the whole batch. A step changes those of its own sequences, which come first. */
struct states {
    tn_tensor *hidden, *cell;
};

static struct states first_states(tn_op_call *call) {
    return (struct states){tn_ref(tn_arg_tensor(call, HIDDEN)), tn_ref(tn_arg_tensor(call, CELL_STATE))};
}

static void set_last_states(tn_op_call *call, struct states states) {
    tn_set_result(call, LAST_HIDDEN, tn_clone_with(states.hidden, TN_CONTIGUOUS_FORMAT));
    tn_set_result(call, LAST_CELL_STATE,
                  states.cell ? tn_clone_with(states.cell, TN_CONTIGUOUS_FORMAT)
                              : tn_empty_result(call, LAST_CELL_STATE));
}

static tn_tensor *first_rows(tn_tensor *state, int64_t rows) {
    return state && tn_size(state, 0) > rows ? tn_narrow(state, 0, 0, rows) : state;
}

static void replace_first_rows(tn_tensor *state, tn_tensor *next) {
    if (!state || !next)
        return;
    int64_t rows = tn_size(next, 0);
    tn_assign(state, tn_size(state, 0) > rows ? tn_cat(TN_LIST(next, tn_slice(state, 0, rows, TN_NONE, 1)), 0) : next);
}

static tn_tensor *at_time(tn_list *steps, int64_t time) {
    return steps ? tn_list_get(steps, time) : NULL;
}

static tn_tensor *add_at_time(tn_tensor *grad, tn_list *steps, int64_t time) {
    return steps ? tn_add(grad, tn_list_get(steps, time)) : grad;
}

/* Each list has a view for each time. The last two are NULL if nothing is kept. */
struct forward_views {
    tn_list *gates, *output, *saved, *previous;
};

/* The tape never records this, so it writes straight into the results. */
static void step_forward(const struct recurrence *r, tn_tensor *bias, struct forward_views views, int64_t time,
                         struct states states) {
    int64_t rows = step_rows(&r->schedule, time);
    tn_tensor *hidden = first_rows(states.hidden, rows), *output = tn_list_get(views.output, time);
    tn_dtype dtype = tn_tensor_dtype(hidden);
    tn_device device = tn_tensor_device(hidden);
    tn_tensor *results[] = {
        r->projection ? tn_empty(TN_DIMS(rows, r->units), dtype, device) : output,
        tn_empty(TN_DIMS(rows, states.cell ? r->units : 0), dtype, device),
        views.saved ? tn_list_get(views.saved, time)
                    : tn_empty(TN_DIMS(rows, saved_count(r->cell) * r->units), dtype, device),
    };
    if (views.previous)
        tn_copy_(tn_list_get(views.previous, time), hidden);
    tn_call_into(&recurrent_step_op,
                 TN_ARGS(TENSOR(tn_list_get(views.gates, time)), TENSOR(tn_linear(hidden, r->weight, bias)),
                         TENSOR(r->cell == CELL_GRU ? hidden : first_rows(states.cell, rows)),
                         STRING(cell_names[r->cell])),
                 results, 3);
    if (r->projection)
        tn_call_into(&linear_op, TN_ARGS(TENSOR(results[0]), TENSOR(r->projection)), &output, 1);
    replace_first_rows(states.hidden, output);
    replace_first_rows(states.cell, results[1]);
}

static void recurrence_compose(tn_op_call *call) {
    struct recurrence r;
    if (!read_recurrence(call, gate_count, &r))
        return;
    bool keep = tn_arg_int(call, KEEP);
    tn_tensor *output = tn_empty_result(call, OUTPUT), *bias = tn_arg_tensor(call, BIAS);
    tn_tensor *saved = tn_empty_result(call, SAVED), *previous = tn_empty_result(call, PREVIOUS);
    struct forward_views views = {
        split_steps(&r.schedule, tn_arg_tensor(call, ROWS)),
        split_steps(&r.schedule, output),
        split_steps(&r.schedule, keep ? saved : NULL),
        split_steps(&r.schedule, keep ? previous : NULL),
    };
    struct states states = first_states(call);
    for (int64_t turn = 0; turn < r.schedule.steps && !tn_error(); turn++) {
        tn_scope scope = tn_scope_begin();
        step_forward(&r, bias, views, r.reverse ? r.schedule.steps - 1 - turn : turn, states);
        tn_scope_end(scope);
    }
    tn_set_result(call, OUTPUT, output);
    tn_set_result(call, SAVED, saved);
    tn_set_result(call, PREVIOUS, previous);
    set_last_states(call, states);
}

/* The first four are views of the arguments, or NULL for None. The others collect the results in the order of the
   work, and stay empty for a result that is. */
struct backward_lists {
    tn_list *saved, *grad_output, *grad_saved, *grad_previous;
    tn_list *gates, *hidden_gates, *projected;
};

/* This one writes to nothing, since the tape records it for higher derivatives. The weights come conjugated. */
static void step_backward(const struct recurrence *r, struct backward_lists lists, int64_t time, struct states grads) {
    int64_t rows = step_rows(&r->schedule, time);
    tn_tensor *grad = add_at_time(first_rows(grads.hidden, rows), lists.grad_output, time);
    if (r->projection) {
        tn_list_append(lists.projected, grad);
        grad = tn_mm(grad, r->projection);
    }
    tn_tensor *gates, *hidden_gates, *state;
    call_for_tensors(&recurrent_step_backward_op,
                     TN_ARGS(TENSOR(tn_list_get(lists.saved, time)), TENSOR(grad), TENSOR(first_rows(grads.cell, rows)),
                             STRING(cell_names[r->cell]), TENSOR(at_time(lists.grad_saved, time))),
                     (tn_tensor * *const[]){&gates, &hidden_gates, &state}, 3);
    tn_list_append(lists.gates, gates);
    if (r->cell == CELL_GRU)
        tn_list_append(lists.hidden_gates, hidden_gates);
    grad = r->cell == CELL_GRU ? tn_add(tn_mm(hidden_gates, r->weight), state) : tn_mm(gates, r->weight);
    replace_first_rows(grads.hidden, add_at_time(grad, lists.grad_previous, time));
    replace_first_rows(grads.cell, state);
}

static void set_joined(tn_op_call *call, int result, tn_list *steps, bool in_order) {
    int64_t count = tn_list_size(steps);
    tn_list *ordered = in_order ? steps : tn_list_new();
    for (int64_t i = count - 1; i >= 0 && !in_order; i--)
        tn_list_append(ordered, tn_list_get(steps, i));
    tn_set_result(call, result, count > 0 ? tn_cat(ordered, 0) : tn_empty_result(call, result));
}

static void backward_compose(tn_op_call *call) {
    struct recurrence r;
    if (!read_recurrence(call, saved_count, &r))
        return;
    r.weight = tn_conj(r.weight);
    r.projection = r.projection ? tn_conj(r.projection) : NULL;
    struct backward_lists lists = {
        split_steps(&r.schedule, tn_arg_tensor(call, ROWS)),
        split_steps(&r.schedule, tn_arg_tensor(call, GRAD_OUTPUT)),
        split_steps(&r.schedule, tn_arg_tensor(call, GRAD_SAVED)),
        split_steps(&r.schedule, tn_arg_tensor(call, GRAD_PREVIOUS)),
        tn_list_new(),
        tn_list_new(),
        tn_list_new(),
    };
    struct states grads = first_states(call);
    for (int64_t turn = 0; turn < r.schedule.steps && !tn_error(); turn++) {
        tn_scope scope = tn_scope_begin();
        step_backward(&r, lists, r.reverse ? turn : r.schedule.steps - 1 - turn, grads);
        tn_scope_end(scope);
    }
    set_joined(call, OF_GATES, lists.gates, r.reverse);
    set_joined(call, OF_HIDDEN_GATES, lists.hidden_gates, r.reverse);
    set_joined(call, OF_PROJECTED, lists.projected, r.reverse);
    set_last_states(call, grads);
}

/* ---- The ops ---- */

/* For y = x @ weight^T. It is the transpose of x^H @ dy, since reading the narrower matrix by columns is faster. */
static tn_tensor *weight_grad(tn_tensor *dy, tn_tensor *x) {
    return tn_t(CALL(product_op, TENSOR(tn_conj(x)), TENSOR(dy), NONE, BOOL(true), BOOL(false)));
}

static tn_tensor *last_state_grad(tn_backward_step *step, int arg, int result) {
    const tn_array *state = tn_saved_array(step, arg);
    return state ? grad_or_zeros(step, result, state->shape[0], state->shape[1]) : NULL;
}

static void recurrence_derivative(tn_backward_step *step) {
    if (!tn_saved_int(step, KEEP)) {
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: recurrence has no derivative unless `keep` is true");
        return;
    }
    enum cell cell = saved_choice(step, CELL, cell_names);
    tn_tensor *saved = tn_saved_result(step, SAVED), *of[RESULTS];
    call_for_tensors(&recurrence_backward_op,
                     TN_ARGS(TENSOR(saved), TENSOR(tn_saved_arg(step, BATCH_SIZES)),
                             TENSOR(last_state_grad(step, HIDDEN, LAST_HIDDEN)),
                             TENSOR(last_state_grad(step, CELL_STATE, LAST_CELL_STATE)),
                             TENSOR(tn_saved_arg(step, WEIGHT)), TENSOR(tn_saved_arg(step, PROJECTION)),
                             STRING(cell_names[cell]), BOOL(tn_saved_int(step, REVERSE)),
                             TENSOR(tn_result_grad(step, OUTPUT)), TENSOR(tn_result_grad(step, SAVED)),
                             TENSOR(tn_result_grad(step, PREVIOUS))),
                     (tn_tensor * *const[]){of, of + 1, of + 2, of + 3, of + 4}, RESULTS);
    tn_tensor *of_products = of[cell == CELL_GRU ? OF_HIDDEN_GATES : OF_GATES];
    tn_set_arg_grad(step, ROWS, of[OF_GATES]);
    tn_set_arg_grad(step, HIDDEN, of[OF_HIDDEN]);
    tn_set_arg_grad(step, CELL_STATE, of[OF_CELL_STATE]);
    tn_set_arg_grad(step, BIAS, of_products);
    if (tn_needs_grad(step, WEIGHT))
        tn_set_arg_grad(step, WEIGHT, weight_grad(of_products, tn_saved_result(step, PREVIOUS)));
    if (tn_needs_grad(step, PROJECTION))
        tn_set_arg_grad(step, PROJECTION, weight_grad(of[OF_PROJECTED], lstm_hidden_from(saved)));
}

#define SETTINGS "Tensor weight, Tensor? projection, str cell, bool reverse"
#define READS (TN_SAVE_RESULT(SAVED) | TN_SAVE_ARG(BATCH_SIZES) | TN_SAVE_ARG(WEIGHT) | TN_SAVE_ARG(PROJECTION))

const tn_op recurrence_op = {
    SCHEMA("_recurrence(Tensor gates, Tensor(cpu)? batch_sizes, Tensor hx, Tensor? cx, " SETTINGS
           ", Tensor? bias, bool keep) -> (Tensor output, Tensor hy, Tensor cy, Tensor saved, Tensor previous)"),
    .shape = recurrence_shape,
    .compose = recurrence_compose,
    .derivative = recurrence_derivative,
    .saves = {[ROWS] = READS,
              [HIDDEN] = READS,
              [CELL_STATE] = READS,
              [WEIGHT] = READS | TN_SAVE_RESULT(PREVIOUS),
              [PROJECTION] = READS,
              [BIAS] = READS},
};

const tn_op recurrence_backward_op = {
    SCHEMA("_recurrence_backward(Tensor saved, Tensor(cpu)? batch_sizes, Tensor grad_hy, Tensor? grad_cy, " SETTINGS
           ", Tensor? grad_output, Tensor? grad_saved=None, Tensor? grad_previous=None) -> (Tensor grad_gates, "
           "Tensor grad_hx, Tensor grad_cx, Tensor grad_hidden_gates, Tensor grad_projected)"),
    .shape = backward_shape,
    .compose = backward_compose,
};
