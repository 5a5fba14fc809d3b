/* Recurrent layers and their cells. */
#include "core/caller.h"
#include "core/error.h"
#include "core/options.h"
#include "layers/arguments.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <tensor/creation.h>
#include <tensor/recurrent.h>
#include <tensor/recurrent_layers.h>
#include <tensor/shape.h>

enum kind { RNN_TANH, RNN_RELU, GRU, LSTM };

static const struct {
    const char *layer, *cell;
    int gates, states;
} kinds[] = {
    [RNN_TANH] = {"RNN", "RNNCell", 1, 1},
    [RNN_RELU] = {"RNN", "RNNCell", 1, 1},
    [GRU] = {"GRU", "GRUCell", 3, 1},
    [LSTM] = {"LSTM", "LSTMCell", 4, 2},
};

/* A cell has the defaults of `options`, but for `bias` and `nonlinearity`. */
struct recurrent {
    enum kind kind;
    int64_t input_size, hidden_size;
    tn_nn_rnn_options options;
};

/* ---- Parameters ---- */

/* Those of one direction of one layer, in the order that the ops take. */
enum part { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, WEIGHT_HR, PARTS };
static const char *const part_names[PARTS] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"};

static bool has_part(const struct recurrent *net, enum part part) {
    return part == WEIGHT_HR ? net->options.proj_size > 0 : part < BIAS_IH || net->options.bias;
}

static int directions(const struct recurrent *net) {
    return net->options.bidirectional ? 2 : 1;
}

/* A pass is one direction of one layer. They are numbered as the first dimension of the states is. */
static int pass_count(const struct recurrent *net) {
    return (int)net->options.num_layers * directions(net);
}

struct name {
    char text[40];
};

static struct name parameter_name(const struct recurrent *net, int pass, enum part part) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%s_l%d%s", part_names[part], pass / directions(net),
             pass % directions(net) ? "_reverse" : "");
    return name;
}

static tn_tensor *new_parameter(const struct recurrent *net, int pass, enum part part) {
    int64_t hidden = net->hidden_size, rows = kinds[net->kind].gates * hidden;
    int64_t output = net->options.proj_size > 0 ? net->options.proj_size : hidden;
    const tn_dims shapes[PARTS] = {
        [WEIGHT_IH] = TN_DIMS(rows, pass < directions(net) ? net->input_size : directions(net) * output),
        [WEIGHT_HH] = TN_DIMS(rows, output),
        [BIAS_IH] = TN_DIMS(rows),
        [BIAS_HH] = TN_DIMS(rows),
        [WEIGHT_HR] = TN_DIMS(output, hidden),
    };
    return uniform_for_fan(shapes[part], (double)hidden);
}

/* ---- Settings ---- */

static const tn_nn_rnn_options defaults = {.size = sizeof defaults, .num_layers = 1, .bias = true};

void tn_nn_rnn_options_init(tn_nn_rnn_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void check_settings(const struct draft *draft, const struct recurrent *net) {
    const tn_nn_rnn_options *options = &net->options;
    require_at_least(draft, net->input_size, 1, "input_size");
    require_within(draft, net->hidden_size, 1, MOST_FEATURES, "hidden_size");
    require_within(draft, options->num_layers, 1, MOST_LAYERS, "num_layers");
    require_probability(draft, options->dropout, "dropout");
    require_choice(draft, options->nonlinearity, 2, "tn_rnn_nonlinearity");
    if (options->nonlinearity != TN_RNN_TANH && net->kind != RNN_TANH)
        refuse(draft, "only an RNN has a choice of `nonlinearity`");
    if (options->proj_size != 0 && net->kind != LSTM)
        refuse(draft, "only an LSTM has a `proj_size`");
    if (options->proj_size < 0 || options->proj_size >= net->hidden_size)
        refuse(draft, "`proj_size` must be 0 or less than `hidden_size`, %" PRId64 ", but is %" PRId64,
               net->hidden_size, options->proj_size);
}

static void describe_settings(struct draft *draft, const struct recurrent *net) {
    const tn_nn_rnn_options *options = &net->options;
    describe(draft, "%" PRId64 ", %" PRId64, net->input_size, net->hidden_size);
    if (options->proj_size != 0)
        describe(draft, "proj_size=%" PRId64, options->proj_size);
    if (options->num_layers != 1)
        describe(draft, "num_layers=%" PRId64, options->num_layers);
    if (!options->bias)
        describe(draft, "bias=False");
    if (options->batch_first)
        describe(draft, "batch_first=True");
    if (options->dropout != 0)
        describe(draft, "dropout=%s", real_text(options->dropout).text);
    if (options->bidirectional)
        describe(draft, "bidirectional=True");
    if (net->kind == RNN_RELU)
        describe(draft, "nonlinearity=relu");
}

/* The module, still without parameters; or NULL if the settings are bad. */
static tn_module *recurrent_module(struct draft *draft, tn_list_forward_function forward, struct recurrent *net) {
    check_settings(draft, net);
    if (net->options.nonlinearity == TN_RNN_RELU)
        net->kind = RNN_RELU;
    describe_settings(draft, net);
    return draft_list_layer(draft, forward, net, sizeof *net);
}

/* ---- Inputs without a batch ---- */

/* The inputs or the results of a call. Only an LSTM has the second state. */
struct signals {
    tn_tensor *sequence;
    tn_tensor *states[2];
};

static void add_batch(tn_module *self, struct signals *signals, int64_t sequence_dim, int state_rank) {
    signals->sequence = tn_unsqueeze(signals->sequence, sequence_dim);
    for (int i = 0; i < 2; i++)
        if (signals->states[i] && check_rank(self, signals->states[i], i == 0 ? "hx" : "cx", state_rank, state_rank))
            signals->states[i] = tn_unsqueeze(signals->states[i], -2);
}

static void drop_batch(struct signals *signals, int64_t sequence_dim) {
    if (signals->sequence)
        signals->sequence = tn_squeeze_dim(signals->sequence, sequence_dim);
    for (int i = 0; i < 2; i++)
        if (signals->states[i])
            signals->states[i] = tn_squeeze_dim(signals->states[i], -2);
}

/* ---- Layers ---- */

static tn_list *parameters_of(tn_module *self, const struct recurrent *net) {
    tn_list *parameters = tn_list_new();
    for (int pass = 0; pass < pass_count(net); pass++)
        for (enum part part = 0; part < PARTS; part++)
            if (has_part(net, part))
                tn_list_append(parameters, tn_module_get_parameter(self, parameter_name(net, pass, part).text));
    return parameters;
}

static tn_rnn_options op_options(tn_module *self, const struct recurrent *net) {
    tn_rnn_options options = tn_rnn_defaults();
    options.num_layers = net->options.num_layers;
    options.dropout = net->options.dropout;
    options.training = tn_module_is_training(self);
    options.has_biases = net->options.bias;
    options.bidirectional = net->options.bidirectional;
    options.batch_first = net->options.batch_first;
    return options;
}

/* `batch_sizes` is NULL unless the sequences are packed. */
static struct signals run_layers(tn_module *self, const struct recurrent *net, struct signals in,
                                 tn_tensor *batch_sizes, tn_tensor *sorted_indices) {
    static __typeof__(tn_gru) *const padded[] = {[RNN_TANH] = tn_rnn_tanh, [RNN_RELU] = tn_rnn_relu, [GRU] = tn_gru};
    static __typeof__(tn_gru_data) *const packed[] = {
        [RNN_TANH] = tn_rnn_tanh_data, [RNN_RELU] = tn_rnn_relu_data, [GRU] = tn_gru_data};
    tn_list *parameters = parameters_of(self, net);
    tn_rnn_options options = op_options(self, net);
    tn_tensor *hx = in.states[0], *cx = in.states[1], *output = NULL, *hy = NULL, *cy = NULL;
    if (net->kind == LSTM && batch_sizes)
        tn_lstm_data(in.sequence, batch_sizes, sorted_indices, hx, cx, parameters, &options, &output, &hy, &cy);
    else if (net->kind == LSTM)
        tn_lstm(in.sequence, hx, cx, parameters, &options, &output, &hy, &cy);
    else if (batch_sizes)
        packed[net->kind](in.sequence, batch_sizes, sorted_indices, hx, parameters, &options, &output, &hy);
    else
        padded[net->kind](in.sequence, hx, parameters, &options, &output, &hy);
    return (struct signals){output, {hy, cy}};
}

static tn_list *layer_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct recurrent *net = data;
    int states = kinds[net->kind].states, batch_dim = net->options.batch_first ? 0 : 1;
    tn_tensor *arguments[5];
    if (!take_arguments(self, inputs, 1, states + 3, arguments))
        return NULL;
    struct signals in = {arguments[0], {arguments[1], states == 2 ? arguments[2] : NULL}};
    tn_tensor *batch_sizes = arguments[states + 1], *sorted_indices = arguments[states + 2];
    if (sorted_indices && !batch_sizes)
        layer_fail(self, TN_ERROR_ARGUMENT, "`sorted_indices` needs `batch_sizes`");
    bool unbatched = !batch_sizes && check_rank(self, in.sequence, "input", 2, 3) && tn_dim(in.sequence) == 2;
    if (unbatched)
        add_batch(self, &in, batch_dim, 2);
    struct signals out = run_layers(self, net, in, batch_sizes, sorted_indices);
    if (unbatched)
        drop_batch(&out, batch_dim);
    return tn_list_from((tn_tensor *[]){out.sequence, out.states[0], out.states[1]}, 1 + states);
}

static tn_module *layer_new(enum kind kind, int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *given) {
    struct draft draft = draft_begin(kinds[kind].layer, 0);
    struct recurrent net = {kind, input_size, hidden_size, defaults};
    read_options(&draft, &net.options, sizeof net.options, given);
    tn_module *layer = recurrent_module(&draft, layer_forward, &net);
    for (int pass = 0; !tn_error() && pass < pass_count(&net); pass++)
        for (enum part part = 0; part < PARTS; part++)
            if (has_part(&net, part))
                tn_module_register_parameter(layer, parameter_name(&net, pass, part).text,
                                             new_parameter(&net, pass, part));
    return draft_finish(&draft, layer);
}

tn_module *tn_nn_rnn(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options) {
    return layer_new(RNN_TANH, input_size, hidden_size, options);
}

tn_module *tn_nn_gru(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options) {
    return layer_new(GRU, input_size, hidden_size, options);
}

tn_module *tn_nn_lstm(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options) {
    return layer_new(LSTM, input_size, hidden_size, options);
}

tn_status tn_nn_rnn_forward(tn_module *layer, tn_tensor *input, tn_tensor *hx, tn_tensor **output, tn_tensor **hy) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_results(scope, layer, TN_LIST(input, hx), (tn_tensor * *[]){output, hy}, 2);
}

tn_status tn_nn_lstm_forward(tn_module *layer, tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_tensor **output,
                             tn_tensor **hy, tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_results(scope, layer, TN_LIST(input, hx, cx), (tn_tensor * *[]){output, hy, cy}, 3);
}

/* Without `batch_sizes`, the data would pass for one long sequence. */
static tn_scope packed_call_begin(tn_tensor *batch_sizes, const char *caller) {
    require_pointer(batch_sizes, caller, "batch_sizes");
    return tn_scope_begin();
}

tn_status tn_nn_rnn_forward_packed(tn_module *layer, tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices,
                                   tn_tensor *hx, tn_tensor **output, tn_tensor **hy) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = packed_call_begin(batch_sizes, "nn_rnn_forward_packed");
    tn_list *inputs = TN_LIST(data, hx, batch_sizes, sorted_indices);
    return call_for_results(scope, layer, inputs, (tn_tensor * *[]){output, hy}, 2);
}

tn_status tn_nn_lstm_forward_packed(tn_module *layer, tn_tensor *data, tn_tensor *batch_sizes,
                                    tn_tensor *sorted_indices, tn_tensor *hx, tn_tensor *cx, tn_tensor **output,
                                    tn_tensor **hy, tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = packed_call_begin(batch_sizes, "nn_lstm_forward_packed");
    tn_list *inputs = TN_LIST(data, hx, cx, batch_sizes, sorted_indices);
    return call_for_results(scope, layer, inputs, (tn_tensor * *[]){output, hy, cy}, 3);
}

/* ---- Cells ---- */

static struct signals run_cell(tn_module *self, const struct recurrent *net, struct signals in) {
    static __typeof__(tn_gru_cell) *const cells[] = {
        [RNN_TANH] = tn_rnn_tanh_cell, [RNN_RELU] = tn_rnn_relu_cell, [GRU] = tn_gru_cell};
    tn_tensor *parts[WEIGHT_HR];
    for (enum part part = 0; part < WEIGHT_HR; part++)
        parts[part] = tn_module_get_parameter(self, part_names[part]);
    for (int i = 0; i < kinds[net->kind].states; i++)
        if (!in.states[i])
            in.states[i] = tn_new_zeros(in.sequence, TN_DIMS(tn_size(in.sequence, 0), net->hidden_size));
    struct signals out = {0};
    if (net->kind == LSTM)
        tn_lstm_cell(in.sequence, in.states[0], in.states[1], parts[WEIGHT_IH], parts[WEIGHT_HH], parts[BIAS_IH],
                     parts[BIAS_HH], &out.states[0], &out.states[1]);
    else
        out.states[0] = cells[net->kind](in.sequence, in.states[0], parts[WEIGHT_IH], parts[WEIGHT_HH], parts[BIAS_IH],
                                         parts[BIAS_HH]);
    return out;
}

static tn_list *cell_forward(tn_module *self, tn_list *inputs, void *data) {
    const struct recurrent *net = data;
    int states = kinds[net->kind].states;
    tn_tensor *arguments[3] = {0};
    if (!take_arguments(self, inputs, 1, 1 + states, arguments) || !check_rank(self, arguments[0], "input", 1, 2))
        return NULL;
    struct signals in = {arguments[0], {arguments[1], arguments[2]}};
    bool unbatched = tn_dim(in.sequence) == 1;
    if (unbatched)
        add_batch(self, &in, 0, 1);
    struct signals out = run_cell(self, net, in);
    if (unbatched)
        drop_batch(&out, 0);
    return tn_list_from(out.states, states);
}

static tn_module *cell_new(enum kind kind, int64_t input_size, int64_t hidden_size, bool bias,
                           tn_rnn_nonlinearity nonlinearity) {
    struct draft draft = draft_begin(kinds[kind].cell, 0);
    struct recurrent net = {kind, input_size, hidden_size, defaults};
    net.options.bias = bias;
    net.options.nonlinearity = nonlinearity;
    tn_module *cell = recurrent_module(&draft, cell_forward, &net);
    for (enum part part = 0; part < WEIGHT_HR && !tn_error(); part++)
        tn_module_register_parameter(cell, part_names[part],
                                     has_part(&net, part) ? new_parameter(&net, 0, part) : NULL);
    return draft_finish(&draft, cell);
}

tn_module *tn_nn_rnn_cell(int64_t input_size, int64_t hidden_size, bool bias, tn_rnn_nonlinearity nonlinearity) {
    return cell_new(RNN_TANH, input_size, hidden_size, bias, nonlinearity);
}

tn_module *tn_nn_gru_cell(int64_t input_size, int64_t hidden_size, bool bias) {
    return cell_new(GRU, input_size, hidden_size, bias, TN_RNN_TANH);
}

tn_module *tn_nn_lstm_cell(int64_t input_size, int64_t hidden_size, bool bias) {
    return cell_new(LSTM, input_size, hidden_size, bias, TN_RNN_TANH);
}

tn_tensor *tn_nn_rnn_cell_forward(tn_module *cell, tn_tensor *input, tn_tensor *hx) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_result(scope, cell, TN_LIST(input, hx));
}

tn_status tn_nn_lstm_cell_forward(tn_module *cell, tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_tensor **hy,
                                  tn_tensor **cy) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_results(scope, cell, TN_LIST(input, hx, cx), (tn_tensor * *[]){hy, cy}, 2);
}
