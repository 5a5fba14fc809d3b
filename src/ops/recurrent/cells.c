/* The four cells: two products and a step. */
#include "core/caller.h"
#include "ops/recurrent/recurrent.h"

enum { WEIGHT_IH = 2, WEIGHT_HH, BIAS_IH, BIAS_HH };

bool check_tensor(const tn_op_call *call, tn_tensor *tensor, const char *name, tn_dims shape, tn_dtype dtype) {
    if (tensor && tn_tensor_dtype(tensor) != dtype)
        tn_call_fail(call, TN_ERROR_DTYPE, "expected %s in %s like the input, but got %s", name, tn_dtype_name(dtype),
                     tn_dtype_name(tn_tensor_dtype(tensor)));
    else if (tensor && !tn_dims_equal(tn_shape(tensor), shape))
        tn_call_fail(call, TN_ERROR_SHAPE, "expected %s of shape %s, but got %s", name, tn_dims_text(shape).text,
                     tn_dims_text(tn_shape(tensor)).text);
    return !tn_error();
}

bool arg_lstm_states(const tn_op_call *call, int arg, tn_tensor **hx, tn_tensor **cx) {
    int64_t count = tn_arg_arrays(call, arg)->count;
    if (count != 2)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`hx` must hold 2 tensors, the hidden and the cell state, but holds %lld",
                     (long long)count);
    *hx = count == 2 ? tn_list_get(tn_arg_list(call, arg), 0) : NULL;
    *cx = count == 2 ? tn_list_get(tn_arg_list(call, arg), 1) : NULL;
    return !tn_error();
}

static bool check_cell(tn_op_call *call, enum cell cell, tn_tensor *hx, tn_tensor *cx) {
    const tn_array *input = tn_arg_array(call, 0);
    tn_dtype dtype = input->dtype;
    int64_t gates = 0;
    if (!check_dtype(call, dtype, cell == CELL_RELU ? REALS : INEXACT))
        return false;
    if (input->ndim != 2 || tn_dim(hx) != 2 || __builtin_mul_overflow(gate_count(cell), tn_size(hx, 1), &gates)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected [batch, features] and [batch, hidden], but got %s and %s",
                     array_shape_text(input).text, tn_dims_text(tn_shape(hx)).text);
        return false;
    }
    tn_dims state = TN_DIMS(input->shape[0], tn_size(hx, 1));
    return check_tensor(call, hx, "hx", state, dtype) && check_tensor(call, cx, "cx", state, dtype) &&
           check_tensor(call, tn_arg_tensor(call, WEIGHT_IH), "w_ih", TN_DIMS(gates, input->shape[1]), dtype) &&
           check_tensor(call, tn_arg_tensor(call, WEIGHT_HH), "w_hh", TN_DIMS(gates, state.at[1]), dtype) &&
           check_tensor(call, tn_arg_tensor(call, BIAS_IH), "b_ih", TN_DIMS(gates), dtype) &&
           check_tensor(call, tn_arg_tensor(call, BIAS_HH), "b_hh", TN_DIMS(gates), dtype);
}

static tn_tensor *gates_of(tn_op_call *call, tn_tensor *wide, int weight, int bias) {
    return tn_linear(wide, widened(tn_arg_tensor(call, weight)), widened(tn_arg_tensor(call, bias)));
}

static void run_cell(tn_op_call *call, enum cell cell, tn_tensor *hx, tn_tensor *cx) {
    if (!check_cell(call, cell, hx, cx))
        return;
    tn_tensor *hidden = widened(hx), *hy, *cy;
    call_for_pair(&recurrent_step_op,
                  TN_ARGS(TENSOR(gates_of(call, widened(tn_arg_tensor(call, 0)), WEIGHT_IH, BIAS_IH)),
                          TENSOR(gates_of(call, hidden, WEIGHT_HH, BIAS_HH)),
                          TENSOR(cell == CELL_GRU ? hidden : widened(cx)), STRING(cell_names[cell])),
                  &hy, &cy);
    tn_set_result(call, 0, tn_to_dtype(hy, tn_tensor_dtype(hx)));
    if (cx)
        tn_set_result(call, 1, tn_to_dtype(cy, tn_tensor_dtype(cx)));
}

static void lstm_cell_compose(tn_op_call *call) {
    tn_tensor *hx, *cx;
    if (arg_lstm_states(call, 1, &hx, &cx))
        run_cell(call, CELL_LSTM, hx, cx);
}

static void gru_cell_compose(tn_op_call *call) {
    run_cell(call, CELL_GRU, tn_arg_tensor(call, 1), NULL);
}

static void rnn_tanh_cell_compose(tn_op_call *call) {
    run_cell(call, CELL_TANH, tn_arg_tensor(call, 1), NULL);
}

static void rnn_relu_cell_compose(tn_op_call *call) {
    run_cell(call, CELL_RELU, tn_arg_tensor(call, 1), NULL);
}

#define WEIGHTS "Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None"
#define WEIGHT_VALUES TENSOR(weight_ih), TENSOR(weight_hh), TENSOR(bias_ih), TENSOR(bias_hh)

const tn_op lstm_cell_op = {
    SCHEMA("lstm_cell(Tensor input, Tensor[] hx, " WEIGHTS ") -> (Tensor, Tensor)"),
    .compose = lstm_cell_compose,
    AUTOCAST(WIDEST, LOWER),
};

const tn_op gru_cell_op = {
    SCHEMA("gru_cell(Tensor input, Tensor hx, " WEIGHTS ") -> Tensor"),
    .compose = gru_cell_compose,
    AUTOCAST(WIDEST, LOWER),
};

const tn_op rnn_tanh_cell_op = {
    SCHEMA("rnn_tanh_cell(Tensor input, Tensor hx, " WEIGHTS ") -> Tensor"),
    .compose = rnn_tanh_cell_compose,
    AUTOCAST(LOWER, LOWER),
};

const tn_op rnn_relu_cell_op = {
    SCHEMA("rnn_relu_cell(Tensor input, Tensor hx, " WEIGHTS ") -> Tensor"),
    .compose = rnn_relu_cell_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_status tn_lstm_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                       tn_tensor *bias_ih, tn_tensor *bias_hh, tn_tensor **hy, tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    tn_list *states = TN_LIST(hx, cx);
    tn_status status = call_for_pair(&lstm_cell_op, TN_ARGS(TENSOR(input), LIST(states), WEIGHT_VALUES), hy, cy);
    tn_free(states);
    return status;
}

tn_tensor *tn_gru_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh, tn_tensor *bias_ih,
                       tn_tensor *bias_hh) {
    return CALL(gru_cell_op, TENSOR(input), TENSOR(hx), WEIGHT_VALUES);
}

tn_tensor *tn_rnn_tanh_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                            tn_tensor *bias_ih, tn_tensor *bias_hh) {
    return CALL(rnn_tanh_cell_op, TENSOR(input), TENSOR(hx), WEIGHT_VALUES);
}

tn_tensor *tn_rnn_relu_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                            tn_tensor *bias_ih, tn_tensor *bias_hh) {
    return CALL(rnn_relu_cell_op, TENSOR(input), TENSOR(hx), WEIGHT_VALUES);
}
