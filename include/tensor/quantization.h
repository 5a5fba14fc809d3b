/* Converting whole models to 8-bit integers. docs/quantization.md is the guide; <tensor/quantized_ops.h> has the ops,
   and the choice of engine.

       tn_module *prepared = tn_program_prepare_static(program, NULL);
       for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch))
           tn_free(tn_module_forward(prepared, batch));          // its observers note each activation's range
       tn_program *small = tn_quantization_convert(prepared);

   A quantized model takes and gives the tensors that it did before, and is for inference. It is an error if a model has
   nothing that can be quantized, or a weight that is not finite. */
#ifndef TENSOR_QUANTIZATION_H
#define TENSOR_QUANTIZATION_H

#include <tensor/program.h>

/* ---- Observers: modules that note the range of the real tensors that they are run on ---- */

typedef enum tn_observer_kind {
    TN_OBSERVER_MIN_MAX = 0,        /* the least and the greatest value */
    TN_OBSERVER_MOVING_AVERAGE = 1, /* of those two in each call */
    TN_OBSERVER_HISTOGRAM = 2       /* the range with the least squared error, which may cut off rare values */
} tn_observer_kind;

typedef struct tn_observer_options {
    size_t size;
    tn_observer_kind kind;        /* TN_OBSERVER_MIN_MAX */
    tn_dtype dtype;               /* TN_UINT8, or TN_INT8 */
    int64_t quant_min, quant_max; /* TN_NONE: the ends of the dtype. They must have 0 between them. */
    /* 0, for one range; or the size of dimension `axis`, for one at each index. A histogram has only one. */
    int64_t channels;
    int64_t axis;              /* 0 */
    double averaging_constant; /* 0.01: the weight of the latest call in a moving average */
    int32_t bins;              /* 2048, and at most 2^20 */
    bool symmetric;            /* false; with true, the zero point is in the middle */
    uint8_t reserved[3];
} tn_observer_options;

TN_API void tn_observer_options_init(tn_observer_options *options, size_t size);
static inline tn_observer_options tn_observer_defaults(void) {
    tn_observer_options options;
    tn_observer_options_init(&options, sizeof options);
    return options;
}

/* Gives its input back. What it has seen is in the buffers "min_val", "max_val" and "histogram", which each call
   writes, so it is for one thread at a time. Only a histogram waits for the device. */
TN_API tn_module *tn_nn_observer(const tn_observer_options *options);
/* An observer that gives its input as quantizing would round it, and passes gradients straight through. It observes
   only in training mode; until it has, it rounds each input by that input's own range. */
TN_API tn_module *tn_nn_fake_quantize(const tn_observer_options *options);
/* For either of those: the float32 scale and int32 zero point, which are 0-d or have an element for each channel. It is
   an error if it has seen no value, or one that is not finite. Either pointer may be NULL. */
TN_API tn_status tn_observer_qparams(tn_module *observer, tn_tensor **scale, tn_tensor **zero_point);

/* ---- How to quantize. All that a qconfig points to is borrowed for the call. ---- */

typedef struct tn_qconfig {
    size_t size;
    /* NULL: a histogram for static quantization, and a moving average for training. Activations are uint8 from 0 to
       255, with one range each. */
    const tn_observer_options *activation;
    /* None: shell patterns, such as "head.*", for the paths of weights to leave as they are. One that fits no weight
       that could be quantized is an error. */
    const char *const *exclude;
    int64_t exclude_count;
    int32_t weight_max; /* 127: weights are int8 from -weight_max to weight_max, and their largest sets their scale */
    bool per_channel;   /* true: a weight has a scale for each output; with false, one in all */
    /* true: in the dynamic and weight-only forms, a matrix with at least 8 times as many outputs as inputs, such as a
       vocabulary, also gets an offset and a scale for each input. A language model's head needs that. */
    bool balance;
    uint8_t reserved[2];
} tn_qconfig;

TN_API void tn_qconfig_init(tn_qconfig *qconfig, size_t size);
static inline tn_qconfig tn_qconfig_defaults(void) {
    tn_qconfig qconfig;
    tn_qconfig_init(&qconfig, sizeof qconfig);
    return qconfig;
}

/* ---- The forms that need no data. In these and the rest, embedding tables become int8 too. ----

   The functions for programs give a new one, without dropout and with batch norm's running statistics. Its state is
   frozen, as by tn_program_optimize, and it can be saved. */

/* Weight-only: the matrices of linear layers become int8, and the arithmetic stays real, in any dtype. */
TN_API tn_program *tn_program_quantize_weights(tn_program *program, const tn_qconfig *qconfig);
/* Dynamic: float32 linear layers and convolutions multiply integers, and find their input's range in each call. */
TN_API tn_program *tn_program_quantize_dynamic(tn_program *program, const tn_qconfig *qconfig);

/* These change each tn_nn_linear and tn_nn_embedding of the tree in place, which then takes any shapes, as before. Its
   "weight" becomes an int8 buffer, beside "weight_scale", and if it is balanced "column_offset" and "column_scale".
   Ties and hooks stay. A parametrized layer, and a table with max_norm, are left alone. */
TN_API tn_status tn_module_quantize_weights(tn_module *module, const tn_qconfig *qconfig);
TN_API tn_status tn_module_quantize_dynamic(tn_module *module, const tn_qconfig *qconfig);

/* ---- The forms with fixed ranges, in which activations stay 8-bit from layer to layer ----

   A prepared model is a module with two children. "model" has the parameters and buffers, which are the given model's
   own and not copies, and "observers" is a list. Move a model to its device before preparing it. */

/* Static: run the result on typical inputs. It computes as the model does in eval mode, without gradients. */
TN_API tn_module *tn_program_prepare_static(tn_program *program, const tn_qconfig *qconfig);
/* Quantization-aware: train the result, which rounds weights and activations as the integer model will. Each child can
   be put in eval mode by itself: "observers" to keep the ranges, and "model" to keep batch norm's statistics and turn
   dropout off. */
TN_API tn_module *tn_program_prepare_qat(tn_program *program, const tn_qconfig *qconfig);

/* The same for a module, which is captured in its present mode: on `inputs`, and on a batch of twice their size along
   dimension 0. If only sizes in proportion to that differ between the two, the result takes any batch size. Other sizes
   are fixed. The module's buffers keep their values. */
TN_API tn_module *tn_module_prepare_static(tn_module *module, tn_list *inputs, const tn_qconfig *qconfig);
TN_API tn_module *tn_module_prepare_qat(tn_module *module, tn_list *inputs, const tn_qconfig *qconfig);

/* The integer program, from a prepared model's present weights and ranges. That can go on being trained. */
TN_API tn_program *tn_quantization_convert(tn_module *prepared);

#endif
