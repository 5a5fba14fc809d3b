/* Recurrent layers and their cells, as modules. <tensor/recurrent.h> has the shapes and the parameters' layout, and
   <tensor/layers.h> the rules for all layers.

   Every parameter starts uniform within 1 / sqrt(hidden_size). A NULL first state means zeros. The input and the states
   may all leave out the batch's dimension, and the results then do too. */
#ifndef TENSOR_RECURRENT_LAYERS_H
#define TENSOR_RECURRENT_LAYERS_H

#include <tensor/nn.h>

typedef enum tn_rnn_nonlinearity { TN_RNN_TANH = 0, TN_RNN_RELU = 1 } tn_rnn_nonlinearity;

/* ---- Layers ---- */

typedef struct tn_nn_rnn_options {
    size_t size;
    int64_t num_layers;               /* 1; at most 1024 */
    int64_t proj_size;                /* 0; only for an LSTM, and less than `hidden_size` */
    double dropout;                   /* 0; in training, it applies to the output of each layer but the last */
    tn_rnn_nonlinearity nonlinearity; /* TN_RNN_TANH; only tn_nn_rnn takes another */
    bool bias;                        /* true */
    bool batch_first;                 /* false; with true, the input and the output are [batch, steps, ...] */
    bool bidirectional;               /* false */
    uint8_t reserved[1];
} tn_nn_rnn_options;

TN_API void tn_nn_rnn_options_init(tn_nn_rnn_options *options, size_t size);
static inline tn_nn_rnn_options tn_nn_rnn_defaults(void) {
    tn_nn_rnn_options options;
    tn_nn_rnn_options_init(&options, sizeof options);
    return options;
}

/* The parameters are "weight_ih_l0", "weight_hh_l0" and so on, with "_reverse" after those of the second direction. */
TN_API tn_module *tn_nn_rnn(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options);
TN_API tn_module *tn_nn_gru(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options);
TN_API tn_module *tn_nn_lstm(int64_t input_size, int64_t hidden_size, const tn_nn_rnn_options *options);

/* The first serves a GRU too. As lists, they map [input, hx] to [output, hy], and [input, hx, cx] to
   [output, hy, cy]. */
TN_API tn_status tn_nn_rnn_forward(tn_module *layer, tn_tensor *input, tn_tensor *hx, tn_tensor **output,
                                   tn_tensor **hy);
TN_API tn_status tn_nn_lstm_forward(tn_module *layer, tn_tensor *input, tn_tensor *hx, tn_tensor *cx,
                                    tn_tensor **output, tn_tensor **hy, tn_tensor **cy);

/* The same for what tn_pack_padded_sequence gives; `output` is packed like `data`. In a list, `batch_sizes` and
   `sorted_indices` follow the states. */
TN_API tn_status tn_nn_rnn_forward_packed(tn_module *layer, tn_tensor *data, tn_tensor *batch_sizes,
                                          tn_tensor *sorted_indices, tn_tensor *hx, tn_tensor **output, tn_tensor **hy);
TN_API tn_status tn_nn_lstm_forward_packed(tn_module *layer, tn_tensor *data, tn_tensor *batch_sizes,
                                           tn_tensor *sorted_indices, tn_tensor *hx, tn_tensor *cx, tn_tensor **output,
                                           tn_tensor **hy, tn_tensor **cy);

/* ---- Cells, with the parameters "weight_ih", "weight_hh", "bias_ih" and "bias_hh" ---- */

TN_API tn_module *tn_nn_rnn_cell(int64_t input_size, int64_t hidden_size, bool bias, tn_rnn_nonlinearity nonlinearity);
TN_API tn_module *tn_nn_gru_cell(int64_t input_size, int64_t hidden_size, bool bias);
TN_API tn_module *tn_nn_lstm_cell(int64_t input_size, int64_t hidden_size, bool bias);

/* The first serves a GRU's cell too. As lists, they map [input, hx] to [hy], and [input, hx, cx] to [hy, cy]. */
TN_API tn_tensor *tn_nn_rnn_cell_forward(tn_module *cell, tn_tensor *input, tn_tensor *hx);
TN_API tn_status tn_nn_lstm_cell_forward(tn_module *cell, tn_tensor *input, tn_tensor *hx, tn_tensor *cx,
                                         tn_tensor **hy, tn_tensor **cy);

#endif
