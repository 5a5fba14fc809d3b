/* Recurrent layers, their cells, and batches of sequences that differ in length.

   All tensors of a call have one real or complex dtype. The 16-bit reals compute in float32, except under cuDNN.
   Unlike PyTorch's, the ReLU layer and cell refuse integers. */
#ifndef TENSOR_RECURRENT_H
#define TENSOR_RECURRENT_H

#include <tensor/base.h>

/* ---- Layers ----

   `input` is [steps, batch, features], and `output` is [steps, batch, directions * hidden]. The first states `hx` and
   `cx`, and the last ones `hy` and `cy`, are [layers * directions, batch, hidden]. A NULL first state means zeros.

   `params` is in PyTorch's order. For each layer, and within it for each direction, it holds:

       weight_ih [gates * hidden, features], where later layers have the output of the one before as their features
       weight_hh [gates * hidden, hidden]
       bias_ih and bias_hh [gates * hidden], unless `has_biases` is false
       weight_hr [projected, hidden], if the layer is an LSTM with projections

   An LSTM has 4 gates (input, forget, cell, output), a GRU 3 (reset, update, new), and the others 1. With projections,
   `projected` replaces `hidden` in the last dimension of `output`, `hx`, `hy` and weight_hh.

   On a GPU the layers use cuDNN, and the parameters need no preparation for it. As in PyTorch, it may then round
   float32 to TF32 unless TN_SETTING_CONV_TF32 is 0. */

typedef struct tn_rnn_options {
    size_t size;
    int64_t num_layers; /* 1 */
    double dropout;     /* 0; in training, it applies to the output of each layer but the last */
    bool training;      /* true; it switches only the dropout */
    bool has_biases;    /* true */
    bool bidirectional; /* false */
    bool batch_first;   /* false; with true, `input` and `output` are [batch, steps, ...] */
    uint8_t reserved[4];
} tn_rnn_options;

TN_API void tn_rnn_options_init(tn_rnn_options *options, size_t size);
static inline tn_rnn_options tn_rnn_defaults(void) {
    tn_rnn_options options;
    tn_rnn_options_init(&options, sizeof options);
    return options;
}

TN_API tn_status tn_lstm(tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_list *params, const tn_rnn_options *options,
                         tn_tensor **output, tn_tensor **hy, tn_tensor **cy);
TN_API tn_status tn_gru(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options,
                        tn_tensor **output, tn_tensor **hy);
TN_API tn_status tn_rnn_tanh(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options,
                             tn_tensor **output, tn_tensor **hy);
TN_API tn_status tn_rnn_relu(tn_tensor *input, tn_tensor *hx, tn_list *params, const tn_rnn_options *options,
                             tn_tensor **output, tn_tensor **hy);

/* The same for packed sequences (see below), where `batch_first` plays no part. `output` is packed like `data`. The
   last states are those at each sequence's own end. With `sorted_indices`, which may be NULL, the first and last states
   are in the order that the batch had before it was packed. */
TN_API tn_status tn_lstm_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                              tn_tensor *cx, tn_list *params, const tn_rnn_options *options, tn_tensor **output,
                              tn_tensor **hy, tn_tensor **cy);
TN_API tn_status tn_gru_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                             tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy);
TN_API tn_status tn_rnn_tanh_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                                  tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy);
TN_API tn_status tn_rnn_relu_data(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices, tn_tensor *hx,
                                  tn_list *params, const tn_rnn_options *options, tn_tensor **output, tn_tensor **hy);

/* ---- Cells: one step of one layer ----

   `input` is [batch, features], and the states are [batch, hidden]. Either bias may be NULL. */

TN_API tn_status tn_lstm_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *cx, tn_tensor *weight_ih,
                              tn_tensor *weight_hh, tn_tensor *bias_ih, tn_tensor *bias_hh, tn_tensor **hy,
                              tn_tensor **cy);
TN_API tn_tensor *tn_gru_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                              tn_tensor *bias_ih, tn_tensor *bias_hh);
TN_API tn_tensor *tn_rnn_tanh_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                                   tn_tensor *bias_ih, tn_tensor *bias_hh);
TN_API tn_tensor *tn_rnn_relu_cell(tn_tensor *input, tn_tensor *hx, tn_tensor *weight_ih, tn_tensor *weight_hh,
                                   tn_tensor *bias_ih, tn_tensor *bias_hh);

/* ---- Padding and packing, in any dtype ----

   Packed sequences are sorted with the longest first. `data` holds step 0 of them all, then step 1 of those that have
   one, and so on. `batch_sizes` counts the sequences at each step. Like `lengths`, it is an int64 vector, and lies on
   the CPU whatever the data's device. `sorted_indices` lies with the data, and gives each sequence's place in the
   batch before the sorting. */

typedef enum tn_padding_side { TN_PADDING_RIGHT = 0, TN_PADDING_LEFT = 1 } tn_padding_side;

/* Stacks tensors of [length, ...] as [longest, batch, ...], in the dtype of the first. The plain form puts zeros after
   the shorter ones. */
TN_API tn_tensor *tn_pad_sequence(tn_list *sequences, bool batch_first);
TN_API tn_tensor *tn_pad_sequence_with(tn_list *sequences, bool batch_first, double padding_value,
                                       tn_padding_side side);

/* Packs an `input` of [steps, batch, ...]. Each length is at least 1. If `sorted_indices` is NULL, the longest must
   already come first; otherwise any order serves, and equal lengths keep theirs. */
TN_API tn_status tn_pack_padded_sequence(tn_tensor *input, tn_tensor *lengths, bool batch_first, tn_tensor **data,
                                         tn_tensor **batch_sizes, tn_tensor **sorted_indices);
/* The same for tensors of [length, ...]. */
TN_API tn_status tn_pack_sequence(tn_list *sequences, tn_tensor **data, tn_tensor **batch_sizes,
                                  tn_tensor **sorted_indices);

/* The inverse, which restores the batch's order if `sorted_indices` is not NULL. The plain form pads with zeros to the
   longest length, as does a `total_length` of TN_NONE. */
TN_API tn_status tn_pad_packed_sequence(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices,
                                        bool batch_first, tn_tensor **padded, tn_tensor **lengths);
TN_API tn_status tn_pad_packed_sequence_with(tn_tensor *data, tn_tensor *batch_sizes, tn_tensor *sorted_indices,
                                             bool batch_first, double padding_value, int64_t total_length,
                                             tn_tensor **padded, tn_tensor **lengths);

#endif
