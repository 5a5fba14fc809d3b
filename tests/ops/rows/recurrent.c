/* Recurrent cells and layers, and the padding and packing of sequences. */
#include "ops/table/model.h"

#include <string.h>

enum { MOST_UNITS = 4, COMPUTED = 1 << TN_FLOAT32 | 1 << TN_FLOAT64 | COMPLEX };

/* Batch sizes and lengths stay on the CPU, so a sample gives them as an int[]. */
static void counts_as_tensor(tn_value *args) {
    if (args[1].kind == TN_VALUE_DIMS)
        args[1] =
            tn_value_tensor(tn_from_data(args[1].as.dims->at, TN_DIMS(args[1].as.dims->count), TN_INT64, tn_cpu()));
}

/* ---- The model ---- */

struct weights {
    struct array input, hidden, input_bias, hidden_bias, projection;
};

static bool is_op(const struct model *model, const char *part) {
    return strstr(model->row->test.name, part) != NULL;
}

static struct array item_of(const struct model *model, int arg, int64_t item) {
    return array_of(tn_list_get(model->args[arg].as.list, item));
}

static number affine(struct array weight, struct array bias, int64_t row, const number *x) {
    number sum = bias.at ? bias.at[row] : 0;
    for (int64_t k = 0; k < weight.shape.at[1]; k++)
        sum += weight.at[row * weight.shape.at[1] + k] * x[k];
    return sum;
}

static number logistic(number x) {
    return 1 / (1 + exp(-x));
}

/* Moves one sequence's states on by a step. */
static void advance(const struct model *model, const struct weights *w, const number *x, number *h, number *c) {
    int64_t gates = is_op(model, "lstm") ? 4 : is_op(model, "gru") ? 3 : 1, units = w->hidden.shape.at[0] / gates;
    number next[MOST_UNITS];
    for (int64_t j = 0; j < units; j++) {
        number a[4] = {0}, b[4] = {0};
        for (int64_t gate = 0; gate < gates; gate++) {
            a[gate] = affine(w->input, w->input_bias, gate * units + j, x);
            b[gate] = affine(w->hidden, w->hidden_bias, gate * units + j, h);
        }
        if (c) {
            c[j] = logistic(a[1] + b[1]) * c[j] + logistic(a[0] + b[0]) * tanh(a[2] + b[2]);
            next[j] = logistic(a[3] + b[3]) * tanh(c[j]);
        } else if (gates == 3) {
            number update = logistic(a[1] + b[1]);
            next[j] = (1 - update) * tanh(a[2] + logistic(a[0] + b[0]) * b[2]) + update * h[j];
        } else {
            next[j] = is_op(model, "relu") ? fmax(creal(a[0] + b[0]), 0) : tanh(a[0] + b[0]);
        }
    }
    for (int64_t j = 0; j < w->hidden.shape.at[1]; j++)
        h[j] = w->projection.at ? affine(w->projection, (struct array){0}, j, next) : next[j];
}

/* Adds a result that starts as a copy of the first state. An op with no such state gives no array. */
static struct array state_result(const struct model *model, int arg, int item) {
    if (item == 1 && !is_op(model, "lstm"))
        return (struct array){0};
    struct array first = is_op(model, "lstm") ? item_of(model, arg, item) : model_array(model, arg);
    struct array last = model_result(model, first.shape);
    memcpy(last.at, first.at, (size_t)first.count * sizeof(number));
    return last;
}

static number *row_of(struct array array, int64_t row) {
    return array.at ? array.at + row * array.shape.at[array.shape.count - 1] : NULL;
}

static void cell(const struct model *model) {
    struct array x = model_array(model, 0), h = state_result(model, 1, 0), c = state_result(model, 1, 1);
    struct weights w = {
        model_array(model, 2), model_array(model, 3), model_array(model, 4), model_array(model, 5), {.at = NULL}};
    for (int64_t row = 0; row < x.shape.at[0]; row++)
        advance(model, &w, row_of(x, row), row_of(h, row), row_of(c, row));
}

/* The input's row for a step of a sequence, or -1 if the sequence is too short. */
static int64_t row_at(const struct model *model, tn_dims input, int64_t step, int64_t sequence) {
    if (!is_op(model, ".data")) {
        bool batch_first = model_int(model, 8, 0);
        if (step >= input.at[batch_first])
            return -1;
        return batch_first ? sequence * input.at[1] + step : step * input.at[1] + sequence;
    }
    struct array sizes = model_array(model, 1);
    int64_t row = sequence;
    for (int64_t before = 0; before < step; before++)
        row += (int64_t)creal(sizes.at[before]);
    return step < sizes.count && (double)sequence < creal(sizes.at[step]) ? row : -1;
}

static struct weights weights_of(const struct model *model, int arg, int64_t position, int64_t positions) {
    int64_t each = tn_list_size(model->args[arg].as.list) / positions, first = position * each;
    struct weights w = {.input = item_of(model, arg, first), .hidden = item_of(model, arg, first + 1)};
    if (each >= 4) {
        w.input_bias = item_of(model, arg, first + 2);
        w.hidden_bias = item_of(model, arg, first + 3);
    }
    if (each % 2 == 1)
        w.projection = item_of(model, arg, first + each - 1);
    return w;
}

static void layers(const struct model *model) {
    int hx = is_op(model, ".data") ? 2 : 1;
    int64_t directions = 1 + model_int(model, hx + 6, 0);
    struct array below = model_array(model, 0);
    tn_dims shape = below.shape,
            states = is_op(model, "lstm") ? item_of(model, hx, 0).shape : model_array(model, hx).shape;
    int64_t batch = states.at[1], width = states.at[2];
    shape.at[shape.count - 1] = directions * width;
    struct array output = model_result(model, shape), h = state_result(model, hx, 0), c = state_result(model, hx, 1);
    for (int64_t position = 0; position < states.at[0]; position++) {
        struct weights w = weights_of(model, hx + 1, position, states.at[0]);
        if (position > 0 && position % directions == 0)
            below = array_of(tn_list_get(model->results, 0));
        for (int64_t sequence = 0; sequence < batch; sequence++) {
            int64_t length = 0, slot = position * batch + sequence;
            while (row_at(model, shape, length, sequence) >= 0)
                length++;
            for (int64_t turn = 0; turn < length; turn++) {
                int64_t row = row_at(model, shape, position % directions ? length - 1 - turn : turn, sequence);
                advance(model, &w, row_of(below, row), row_of(h, slot), row_of(c, slot));
                memcpy(row_of(output, row) + position % directions * width, row_of(h, slot),
                       (size_t)width * sizeof(number));
            }
        }
    }
}

/* ---- Cells ---- */

ROW("lstm_cell", INEXACT,
    {"<2,3> (<2,2> <2,2>) <8,3> <8,2> <8> <8>", "float32: <0,3> (<0,2> <0,2>) <8,3> <8,2>",
     "<2,3> (<2,2>) <8,3> <8,2> ! ARGUMENT must hold 2", "<2,3> (<2,2> <1,2>) <8,3> <8,2> ! SHAPE cx of shape [2, 2]"},
    .model = cell);
ROW("gru_cell", INEXACT,
    {"<2,3> <2,2> <6,3> <6,2> <6> <6>", "float64: <1,1> <1,2> <6,1> <6,2> None <6>",
     "<2,3> <2,2> <8,3> <6,2> ! SHAPE w_ih of shape [6, 3]", "<3> <2> <6,3> <6,2> ! SHAPE [batch, features]"},
    .model = cell);
ROW("rnn_tanh_cell", INEXACT,
    {"<2,3> <2,2> <2,3> <2,2> <2>", "float32: <2,3> <2,2> <2,3> float64<2,2> ! DTYPE w_hh in float32"}, .model = cell);
ROW("rnn_relu_cell", REAL, {"<3,2> <3,2> <2,2> <2,2> <2> <2>"}, .model = cell);

ROW("_recurrent_step", COMPUTED,
    {"<2,8> <2,8> <2,2> 'lstm'", "<2,6> <2,6> <2,2> 'gru'", "<2,3> <2,3> None 'tanh'",
     "float64: <2,3> <2,3> None 'relu'",
     "<1,3>{1,-1,0} <1,3>{-1,1,0} <1,1>{3} 'gru' -> <1,1>{1.5} <1,0> <1,5>{0.5,0.5,0,0,3}",
     "<2,7> <2,7> <2,2> 'lstm' ! SHAPE 4 columns for each unit", "<2,3> <2,3> None 'gru' ! ARGUMENT needs a state",
     "<2,3> <2,3> None 'elu' ! ARGUMENT `cell` must be"});
ROW("_recurrent_step_backward", COMPUTED,
    {"<2,10> <2,2> <2,2> 'lstm'", "<2,10> <2,2> None 'gru'", "float64: <1,5> <1,1> None 'gru' <1,5>",
     "<1,2>{0.5,0} <1,2>{4,3} None 'tanh' -> <1,2>{3,3} <1,0> <1,0>", "<2,10> <2,3> None 'gru' ! SHAPE a gradient"});

/* ---- Layers ---- */

#define LAYER_ROW(name, dtypes, ...) ROW(name, dtypes, {__VA_ARGS__}, .model = layers, .prepare = counts_as_tensor)

LAYER_ROW(
    "lstm.input", INEXACT, "<3,2,1> (<1,2,2> <1,2,2>) (<8,1> <8,2> <8> <8>) True 1 0.5 False False False",
    "float64: <2,2,1> (<4,2,1> <4,2,1>) (<4,1> <4,1> <4,1> <4,1> <4,2> <4,1> <4,2> <4,1>) False 2 0.0 True True True",
    "float64: <2,1,1> (<1,1,1> <1,1,2>) (<8,1> <8,1> <8> <8> <1,2>) True 1 0.0 True False False",
    "float64: <2,0,1> (<1,0,1> <1,0,1>) (<4,1> <4,1>) False 1 0.0 True False False",
    "<0,2,1> (<1,2,1> <1,2,1>) (<4,1> <4,1>) False 1 0.0 True False False ! SHAPE at least one step",
    "<3,2,1> (<1,3,1> <1,3,1>) (<4,1> <4,1>) False 1 0.0 True False False ! SHAPE a batch of 2",
    "<3,2,1> (<1,2,1> <1,2,2>) (<4,1> <4,1>) False 1 0.0 True False False ! SHAPE cx of shape [1, 2, 1]",
    "<3,2,1> (<1,2,1> <1,2,1>) (<4,1> <4,1>) True 1 0.0 True False False ! ARGUMENT expected 4 parameters",
    "<3,2,1> (<1,2,1> <1,2,1>) (<4,1> <4,1>) False 0 0.0 True False False ! ARGUMENT `num_layers`",
    "<3,2,1> (<1,2,1> <1,2,1>) (<4,1> <4,1>) False 1 1.5 True False False ! ARGUMENT `dropout`");
LAYER_ROW("lstm.data", INEXACT,
          "float32: <3,1> [2,1] (<2,2,1> <2,2,1>) (<4,1> <4,1> <4,1> <4,1>) False 1 0.0 True True",
          "float64: <3,1> [2,1] (<2,2,1> <2,2,2>) (<8,1> <8,1> <1,2> <8,1> <8,1> <1,2>) False 1 0.0 True True",
          "<4,1> [2,1] (<1,2,1> <1,2,1>) (<4,1> <4,1>) False 1 0.0 True False ! SHAPE does not add up",
          "<3,1> [1,2] (<1,2,1> <1,2,1>) (<4,1> <4,1>) False 1 0.0 True False ! ARGUMENT decreasing order",
          "<3,1> [2,1] (<1,3,1> <1,3,1>) (<4,1> <4,1>) False 1 0.0 True False ! SHAPE a batch of 2");
LAYER_ROW("gru.input", INEXACT, "<2,3,1> <1,2,2> (<6,1> <6,2> <6> <6>) True 1 0.0 True False True",
          "<2,1,1> <2,1,1> (<3,1> <3,1> <3,1> <3,2>) False 1 0.0 True True False ! SHAPE weight_hh_l0_reverse");
LAYER_ROW("gru.data", INEXACT, "float64: <3,1> [2,1] <2,2,1> (<3,1> <3,1> <3,1> <3,1>) False 1 0.0 True True");
LAYER_ROW("rnn_tanh.input", INEXACT, "<2,2,1> <2,2,1> (<1,1> <1,1> <1,1> <1,1>) False 2 0.0 True False False");
LAYER_ROW("rnn_tanh.data", INEXACT, "float64: <3,1> [2,1] <1,2,2> (<2,1> <2,2>) False 1 0.0 True False");
LAYER_ROW("rnn_relu.input", REAL, "<3,2,1> <1,2,2> (<2,1> <2,2> <2> <2>) True 1 0.0 True False False");
LAYER_ROW("rnn_relu.data", REAL, "float64: <3,1> [2,1] <1,2,2> (<2,1> <2,2>) False 1 0.0 True False");

ROW("_recurrence", COMPUTED,
    {"<3,4> [2,1] <2,1> <2,1> <4,1> None 'lstm' True None True",
     "float64: <2,3> None <1,1> None <3,1> None 'gru' False <3> True",
     ("float32: <3,1>{1,2,3} [2,1] <2,1>{1,-9} None <1,1>{2} None 'relu' False None False "
      "-> <3,1>{3,0,9} <2,1>{9,0} <2,0> <0,1> <0,1>"),
     "<3,1> None <2,1> None <1,1> None 'tanh' False None True ! SHAPE 3 rows",
     "<2,1> None <2,1> None <1,1> <1,1> 'tanh' False None True ! ARGUMENT does not take a projection"},
    .prepare = counts_as_tensor);
ROW("_recurrence_backward", COMPUTED,
    {"<3,1> [2,1] <2,1> None <1,1> None 'tanh' True <3,1>",
     "float64: <2,10> None <1,1> <1,2> <8,1> <1,2> 'lstm' False None <2,10> <2,1>",
     "float32: <2,1>{1,1} None <1,1>{1} None <1,1>{2} None 'relu' False <2,1>{10,20} "
     "-> <2,1>{52,21} <1,1>{104} <1,0> <2,0> <2,0>"},
    .prepare = counts_as_tensor);

/* With no reserve, only the forward pass goes to a vendor. The layers' rows reach the rest. */
#define RELU_LAYER "<2,1>{1,2} None <1,1,1>{3} None (<1,1>{2} <1,1>{1}) 'relu' False 1 False False "
#define TANH_LAYER "<2,1> None <1,1,1> None (<1,1> <1,1>) 'tanh' False 1 False False "

ROW("_vendor_rnn", REAL,
    {RELU_LAYER "0 -> <2,1>{5,9} <1,1,1>{9} <0> uint8<0>",
     "float64: <2,1> None <1,1,1> <1,1,1> (<4,1> <4,1>) 'lstm' False 1 False False 0 -> <2,1> <1,1,1> <1,1,1> uint8<0>",
     "<2,1> None <1,1,1> None (<4,1> <4,1>) 'lstm' False 1 False False 0 ! ARGUMENT needs a cell state"});
ROW("_vendor_rnn_backward", REAL,
    {RELU_LAYER "<2,1>{5,9} uint8<0> <2,1>{1,1} None None True -> <2,1>{4,2} <1,1,1>{2} <0> <2>{4,11}",
     "float64: " TANH_LAYER "const <2,1> uint8<0> <2,1> <1,1,1> None True"},
    .flags = REVERSE_ONLY);

static void answer_on_the_cpu(tn_value *args) {
    args[10] = tn_value_tensor(tn_empty(TN_NO_DIMS, TN_INT64, tn_cpu()));
}

ROW("_vendor_rnn_reserve", REAL, {TANH_LAYER "None"}, .results = {HOST_INDEX}, .flags = UNINITIALISED,
    .prepare = answer_on_the_cpu);

/* ---- Padding and packing ---- */

ROW("_pack_padded_sequence", ALL,
    {"<3,3>{..} [3,1,1] False -> <5>{0,1,2,3,6} int64<3>{3,1,1}",
     "<2,3,1>{..} [2,2] True -> <4,1>{0,3,1,4} int64<2>{2,2}", "inexact: <3,4,2> [3,2,1] True",
     "float32: <2,2,0> [2,1] False", "<3,2> [1,2] False ! ARGUMENT decreasing order",
     "<3,2> [2,0] False ! ARGUMENT positive", "<3,2> [4,1] False ! SHAPE up to 4 steps",
     "<3,2> [2] False ! SHAPE 1 sequences", "<3,0> [] False ! SHAPE not empty"},
    .results = {SAME, HOST_INDEX}, .prepare = counts_as_tensor);
ROW("_pad_packed_sequence", ALL,
    {"<3>{1,2,3} [2,1] False 0 0 -> <2,2>{1,2,3,0} int64<2>{2,1}",
     "<3,1>{4,2,3} [2,1] True 1 3 -> <2,3,1>{4,3,1,2,1,1} int64<2>{2,1}", "inexact: <6,2> [3,2,1] True -1.5 4",
     "<3> [2,1] False 0 1 ! ARGUMENT `total_length`", "<4> [2,1] False 0 0 ! SHAPE does not add up",
     "<> [1] False 0 0 ! SHAPE no dimensions"},
    .results = {SAME, HOST_INDEX}, .prepare = counts_as_tensor);
ROW("pad_sequence", ALL,
    {"(<1>{4} <2>{2,3}) -> <2,2>{4,2,0,3}", "(<1>{4} <0> <2>{2,3}) True 1.0 'left' -> <3,2>{1,4,1,1,2,3}",
     "inexact: (<1,2> <3,2>) False -1.5", "float32: (<0,2> <0,2>) -> <0,2,2>",
     "(<1,2> <3,1>) ! SHAPE only in their first size", "(<1> <>) ! SHAPE only in their first size",
     "() ! ARGUMENT empty", "(<1>) False 0.0 'up' ! ARGUMENT `padding_side`"});
