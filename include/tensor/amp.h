/* Mixed precision: autocast (<tensor/autocast.h>), and the gradient scaler that float16 needs.

   Small gradients underflow in float16, so the scaler multiplies the loss by a large number, and divides the gradients
   by it before they are used. A step whose gradients overflowed is skipped, and the scale shrinks; after a run of
   clean steps it grows.

       tn_backward(tn_scaler_scale(scaler, loss));
       tn_scaler_unscale_(scaler, optimizer);      // only to clip the gradients, or to look at them
       tn_scaler_step(scaler, optimizer);
       tn_scaler_update(scaler);

   None of these four waits for a GPU, and a CUDA graph can capture them. */
#ifndef TENSOR_AMP_H
#define TENSOR_AMP_H

#include <tensor/autocast.h>
#include <tensor/optim.h>

typedef struct tn_scaler tn_scaler;

typedef struct tn_scaler_options {
    size_t size;
    double init_scale;       /* 65536; positive, and within float32's range */
    double growth_factor;    /* 2; above 1 */
    double backoff_factor;   /* 0.5; between 0 and 1 */
    int64_t growth_interval; /* 2000; the clean steps in a row after which the scale grows */
    bool enabled;            /* true; with false nothing is scaled or skipped, so one loop serves every precision */
    uint8_t reserved[7];
} tn_scaler_options;

TN_API void tn_scaler_options_init(tn_scaler_options *options, size_t size);
static inline tn_scaler_options tn_scaler_defaults(void) {
    tn_scaler_options options;
    tn_scaler_options_init(&options, sizeof options);
    return options;
}

/* The scale is a float32 on `device`. Losses and parameters may lie on others, though a copy between the CPU and a
   GPU then waits. */
TN_API tn_scaler *tn_grad_scaler(tn_device device, const tn_scaler_options *options);

/* ---- One iteration: any number of losses, then each optimizer's step, then one update ---- */

/* `loss` times the scale. */
TN_API tn_tensor *tn_scaler_scale(tn_scaler *scaler, tn_tensor *loss);
/* Divides the gradients of the optimizer's parameters by the scale, in place, and notes whether any is infinite or NaN.
   It can be called once for each optimizer between updates. Float16 gradients are an error, since they would underflow
   again: keep the parameters in float32. */
TN_API tn_status tn_scaler_unscale_(tn_scaler *scaler, tn_optimizer *optimizer);
/* Unscales, unless that has been done, and steps the optimizer unless one of its gradients was infinite or NaN. */
TN_API tn_status tn_scaler_step(tn_scaler *scaler, tn_optimizer *optimizer);
/* Ends the iteration. The scale shrinks if any optimizer's gradients overflowed. It never grows past float32's range.
 */
TN_API tn_status tn_scaler_update(tn_scaler *scaler);

/* A 0-d bool on the scaler's device: whether the gradients of an optimizer that has been unscaled or stepped since the
   last update held an infinity or a NaN. */
TN_API tn_tensor *tn_scaler_found_inf(tn_scaler *scaler, tn_optimizer *optimizer);

/* For processes that each see only part of the gradients. After an optimizer's gradients are unscaled, the hook gets
   the flag of overflow, a 0-d float32 on the scaler's device, and may set it to another value in place; zero means
   none. It runs in a scope of its own, and cannot use the scaler. A scaler takes one such hook. `destroy(data)` is
   called when the scaler goes, or at once on failure. */
TN_API tn_status tn_scaler_set_overflow_hook(tn_scaler *scaler, void (*hook)(tn_tensor *found_inf, void *data),
                                             void *data, tn_destructor destroy);

/* ---- Settings and state ---- */

TN_API bool tn_scaler_is_enabled(tn_scaler *scaler);
/* It waits for the device. A scaler that is not enabled gives 1. */
TN_API double tn_scaler_get_scale(tn_scaler *scaler);
/* Ends the iteration as tn_scaler_update does, but with this scale. It also serves to abandon one that failed. */
TN_API tn_status tn_scaler_set_scale(tn_scaler *scaler, double scale);
TN_API double tn_scaler_get_growth_factor(tn_scaler *scaler);
TN_API double tn_scaler_get_backoff_factor(tn_scaler *scaler);
TN_API int64_t tn_scaler_get_growth_interval(tn_scaler *scaler);
/* A CUDA graph keeps the values that it was captured with. */
TN_API tn_status tn_scaler_set_growth_factor(tn_scaler *scaler, double growth_factor);
TN_API tn_status tn_scaler_set_backoff_factor(tn_scaler *scaler, double backoff_factor);
TN_API tn_status tn_scaler_set_growth_interval(tn_scaler *scaler, int64_t growth_interval);

/* Copies on the CPU, under PyTorch's names: scale, growth_factor and backoff_factor as 0-d float64, and growth_interval
   and _growth_tracker as 0-d int64. It is empty if the scaler is not enabled. */
TN_API tn_list *tn_scaler_state_dict(tn_scaler *scaler);
/* It ends the iteration. A failure names the entries at fault, and changes nothing. A scaler that is not enabled
   ignores the state. */
TN_API tn_status tn_scaler_load_state_dict(tn_scaler *scaler, tn_list *state);

#endif
