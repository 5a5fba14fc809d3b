/* ATen's recurrent layers, for padded and for packed sequences, and their typed functions. */
#include "core/caller.h"
#include "core/options.h"
#include "ops/recurrent/recurrent.h"

/* The arguments from `hx` on. They start at 1 for padded sequences, and at 2 for packed ones. */
enum { HX, PARAMS, HAS_BIASES, LAYERS, DROPOUT, TRAIN, BIDIRECTIONAL, BATCH_FIRST };

/* The padded and the packed op of each cell. */
static const tn_op *const layer_ops[][2] = {
    [CELL_LSTM] = {&lstm_op, &lstm_data_op},
    [CELL_GRU] = {&gru_op, &gru_data_op},
    [CELL_TANH] = {&rnn_tanh_op, &rnn_tanh_data_op},
    [CELL_RELU] = {&rnn_relu_op, &rnn_relu_data_op},
};

static enum cell cell_of(const tn_op_call *call) {
    enum cell cell = CELL_LSTM;
    while (cell < CELL_RELU && layer_ops[cell][0] != tn_call_op(call) && layer_ops[cell][1] != tn_call_op(call))
        cell++;
    return cell;
}

/* All but the input. */
static struct stack arg_stack(tn_op_call *call, int first) {
    struct stack stack = {
        .cell = cell_of(call),
        .has_biases = tn_arg_int(call, first + HAS_BIASES),
        .layers = tn_arg_int(call, first + LAYERS),
        .directions = 1 + tn_arg_int(call, first + BIDIRECTIONAL),
        .params = tn_arg_list(call, first + PARAMS),
    };
    if (stack.cell == CELL_LSTM)
        arg_lstm_states(call, first + HX, &stack.hx, &stack.cx);
    else
        stack.hx = tn_arg_tensor(call, first + HX);
    return stack;
}

/* Sets the last states as results, and gives the output. */
static tn_tensor *run(tn_op_call *call, int first, const struct stack *stack) {
    if (!check_stack(call, stack) || !check_probability(call, first + DROPOUT))
        return NULL;
    double dropout = tn_arg_int(call, first + TRAIN) ? tn_arg_float(call, first + DROPOUT) : 0;
    struct stack_results results = dropout > 0 ? run_each_layer(stack, run_fastest, dropout) : run_fastest(stack);
    tn_set_result(call, 1, results.hy);
    if (stack->cx)
        tn_set_result(call, 2, results.cy);
    return results.output;
}

static void packed_compose(tn_op_call *call) {
    struct stack stack = arg_stack(call, 2);
    stack.input = tn_arg_tensor(call, 0);
    stack.batch_sizes = tn_arg_tensor(call, 1);
    tn_set_result(call, 0, run(call, 2, &stack));
}

static void padded_compose(tn_op_call *call) {
    const tn_array *input = tn_arg_array(call, 0);
    bool batch_first = tn_arg_int(call, 1 + BATCH_FIRST);
    struct stack stack = arg_stack(call, 1);
    if (input->ndim != 3 || input->shape[batch_first] == 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of [%s, features] with at least one step, but got %s",
                     batch_first ? "batch, steps" : "steps, batch", array_shape_text(input).text);
    if (tn_error())
        return;
    int64_t steps = input->shape[batch_first], batch = input->shape[!batch_first];
    if (tn_dim(stack.hx) == 3 && tn_size(stack.hx, 1) != batch)
        tn_call_fail(call, TN_ERROR_SHAPE, "the input has a batch of %lld, but hx is %s", (long long)batch,
                     tn_dims_text(tn_shape(stack.hx)).text);
    tn_tensor *sequences = tn_arg_tensor(call, 0);
    stack.input = tn_flatten(batch_first ? tn_transpose(sequences, 0, 1) : sequences, 0, 1);
    tn_tensor *output = run(call, 1, &stack);
    if (!output)
        return;
    tn_dims shape = TN_DIMS(steps, batch, tn_size(output, 1));
    output = CALL(unsafe_view_op, TENSOR(output), DIMS(&shape));
    tn_set_result(call, 0, batch_first ? tn_transpose(output, 0, 1) : output);
}

#define SETTINGS "Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, bool bidirectional"
#define PADDED(name, state, results)                                                                                   \
    SCHEMA(name ".input(Tensor input, " state " hx, " SETTINGS ", bool batch_first) -> (" results ")"),                \
        .tags = TN_OP_RANDOM, .compose = padded_compose
#define PACKED(name, state, results)                                                                                   \
    SCHEMA(name ".data(Tensor data, Tensor(cpu) batch_sizes, " state " hx, " SETTINGS ") -> (" results ")"),           \
        .tags = TN_OP_RANDOM, .compose = packed_compose

const tn_op lstm_op = {PADDED("lstm", "Tensor[]", "Tensor, Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};
const tn_op lstm_data_op = {PACKED("lstm", "Tensor[]", "Tensor, Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};
const tn_op gru_op = {PADDED("gru", "Tensor", "Tensor, Tensor"), AUTOCAST(WIDEST, LOWER)};
const tn_op gru_data_op = {PACKED("gru", "Tensor", "Tensor, Tensor"), AUTOCAST(WIDEST, LOWER)};
const tn_op rnn_tanh_op = {PADDED("rnn_tanh", "Tensor", "Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};
const tn_op rnn_tanh_data_op = {PACKED("rnn_tanh", "Tensor", "Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};
const tn_op rnn_relu_op = {PADDED("rnn_relu", "Tensor", "Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};
const tn_op rnn_relu_data_op = {PACKED("rnn_relu", "Tensor", "Tensor, Tensor"), AUTOCAST(LOWER, LOWER)};

/* ---- The typed functions ---- */

static const tn_rnn_options defaults = {.size = sizeof defaults, .num_layers = 1, .training = true, .has_biases = true};

void tn_rnn_options_init(tn_rnn_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* The arguments of any of them. */
struct request {
    enum cell cell;
    bool packed;
    tn_tensor *input, *batch_sizes, *sorted_indices, *hx, *cx;
    tn_list *params;
    const tn_rnn_options *options;
};

/* These two give 0 for arguments that make no sense, and leave it to the op to say what is wrong with them. */
static int64_t size_or_zero(tn_tensor *tensor, int64_t dim) {
    return tensor && dim < tn_dim(tensor) ? tn_size(tensor, dim) : 0;
}

static int64_t batch_of(const struct request *request, const tn_rnn_options *options) {
    if (!request->packed)
        return size_or_zero(request->input, !options->batch_first);
    tn_tensor *sizes = request->batch_sizes;
    bool readable = size_or_zero(sizes, 0) > 0 && tn_dim(sizes) == 1 && tn_tensor_dtype(sizes) == TN_INT64 &&
                    tn_tensor_device(sizes).type == TN_DEVICE_CPU;
    int64_t batch = readable ? tn_item_int(tn_select(sizes, 0, 0)) : 0;
    return batch > 0 && batch <= size_or_zero(request->input, 0) ? batch : 0;
}

/* The given state in the order of the packing, or zeros. The first weight_hh has the sizes of both states. */
static tn_tensor *first_state(const struct request *request, const tn_rnn_options *options, bool is_cell_state) {
    tn_tensor *given = is_cell_state ? request->cx : request->hx;
    if (given)
        return sort_batch(layer_ops[request->cell][true], given, 1, request->sorted_indices);
    int64_t params = tn_list_size(request->params);
    tn_tensor *weight = params > 1 ? tn_list_get(request->params, 1) : NULL;
    int64_t width = is_cell_state ? size_or_zero(weight, 0) / gate_count(CELL_LSTM) : size_or_zero(weight, 1);
    int64_t layers = options->num_layers > 0 && options->num_layers <= params ? options->num_layers : 0;
    return tn_zeros(TN_DIMS(layers * (1 + options->bidirectional), batch_of(request, options), width),
                    tn_tensor_dtype(request->input), tn_tensor_device(request->input));
}

/* Gives (output, hy, cy), or NULL. */
static tn_list *serve(const struct request *request) {
    const tn_op *op = layer_ops[request->cell][request->packed];
    bool is_lstm = request->cell == CELL_LSTM;
    tn_rnn_options options = defaults;
    if (!array_of(request->input, op_label(op)) ||
        !options_read(&options, sizeof options, request->options, op_label(op)))
        return NULL;
    tn_tensor *hx = first_state(request, &options, false);
    tn_value args[TN_MAX_ARGS] = {TENSOR(request->input), TENSOR(request->batch_sizes)};
    tn_value *rest = args + 1 + request->packed;
    rest[HX] = is_lstm ? LIST(TN_LIST(hx, first_state(request, &options, true))) : TENSOR(hx);
    rest[PARAMS] = LIST(request->params);
    rest[HAS_BIASES] = BOOL(options.has_biases);
    rest[LAYERS] = INT(options.num_layers);
    rest[DROPOUT] = FLOAT(options.dropout);
    rest[TRAIN] = BOOL(options.training);
    rest[BIDIRECTIONAL] = BOOL(options.bidirectional);
    rest[BATCH_FIRST] = BOOL(options.batch_first);
    tn_tensor *output, *hy, *cy = NULL;
    /* A packed call has one more argument at the start, and one less at the end. */
    call_for_tensors(op, args, 1 + BATCH_FIRST + 1, (tn_tensor * *const[]){&output, &hy, &cy}, 2 + is_lstm);
    return TN_LIST(output, unsort_batch(op, hy, 1, request->sorted_indices),
                   unsort_batch(op, cy, 1, request->sorted_indices));
}

static tn_status call_layers(struct request request, tn_tensor **output, tn_tensor **hy, tn_tensor **cy) {
    tn_scope scope = tn_scope_begin();
    return end_with_tensors(scope, serve(&request), (tn_tensor * *const[]){output, hy, cy}, 3);
}

tn_status tn_lstm(tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_list *params, const tn_rnn_options *options,
                  tn_tensor **output, tn_tensor **hy, tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    return call_layers((struct request){CELL_LSTM, false, input, NULL, NULL, hx, cx, params, options}, output, hy, cy);
}

tn_status tn_gru(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options, tn_tensor **output,
                 tn_tensor **hy) {
    return call_layers((struct request){CELL_GRU, false, input, NULL, NULL, hx, NULL, params, options}, output, hy,
                       NULL);
}

tn_status tn_rnn_tanh(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options,
                      tn_tensor **output, tn_tensor **hy) {
    return call_layers((struct request){CELL_TANH, false, input, NULL, NULL, hx, NULL, params, options}, output, hy,
                       NULL);
}

tn_status tn_rnn_relu(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options,
                      tn_tensor **output, tn_tensor **hy) {
    return call_layers((struct request){CELL_RELU, false, input, NULL, NULL, hx, NULL, params, options}, output, hy,
                       NULL);
}

tn_status tn_lstm_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx, tn_tensor *cx,
                       tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy,
                       tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    struct request request = {CELL_LSTM, true, data, batch_sizes, sorted_indices, hx, cx, params, options};
    return call_layers(request, output, hy, cy);
}

tn_status tn_gru_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                      tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy) {
    NAME_HANDLE_ERRORS();
    struct request request = {CELL_GRU, true, data, batch_sizes, sorted_indices, hx, NULL, params, options};
    return call_layers(request, output, hy, NULL);
}

tn_status tn_rnn_tanh_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                           tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy) {
    NAME_HANDLE_ERRORS();
    struct request request = {CELL_TANH, true, data, batch_sizes, sorted_indices, hx, NULL, params, options};
    return call_layers(request, output, hy, NULL);
}

tn_status tn_rnn_relu_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                           tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy) {
    NAME_HANDLE_ERRORS();
    struct request request = {CELL_RELU, true, data, batch_sizes, sorted_indices, hx, NULL, params, options};
    return call_layers(request, output, hy, NULL);
}
