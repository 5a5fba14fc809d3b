/* Autocast: a mode in which each op converts its arguments to the precision that suits it. Matrix products and
   convolutions run in a 16-bit dtype, and losses in float32, while parameters and their gradients stay float32.

       tn_scope forward = tn_scope_begin();
       tn_autocast(device.type, TN_BFLOAT16);
       tn_tensor *loss = tn_cross_entropy(tn_forward(model, x), y, TN_REDUCE_MEAN);
       tn_backward(tn_scope_end_with(forward, loss));

   Only float16, bfloat16 and float32 tensors are converted, and only by calls that write to no given tensor. The mode
   is off during a backward pass, except where tn_checkpoint runs its function again. */
#ifndef TENSOR_AUTOCAST_H
#define TENSOR_AUTOCAST_H

#include <tensor/function.h>

/* ---- The mode. It is set for each type of device, and a change lasts until the innermost scope ends. ---- */

/* `dtype` is TN_BFLOAT16 or TN_FLOAT16; or TN_DTYPE_AUTO for bfloat16 on the CPU and float16 on a GPU; or TN_FLOAT32,
   which turns the mode off. */
TN_API tn_status tn_autocast(tn_device_type device_type, tn_dtype dtype);
/* Turns it off for every type of device. */
TN_API void tn_no_autocast(void);
TN_API bool tn_is_autocast_enabled(tn_device_type device_type);
/* TN_FLOAT32 while the mode is off. */
TN_API tn_dtype tn_get_autocast_dtype(tn_device_type device_type);

/* A parameter's 16-bit copy is kept for further uses, until the outermost scope that turned the mode on ends. The
   library notices every write that it makes itself. After writing to a parameter through its address, call this. */
TN_API void tn_clear_autocast_cache(void);

/* ---- What the mode does to an op (see `autocast` in <tensor/op.h>) or to a custom function ---- */

/* The mode is off inside the op, under every policy but TN_AUTOCAST_INSIDE. */
typedef enum tn_autocast_policy {
    TN_AUTOCAST_KEEP = 0,    /* arguments keep their dtypes */
    TN_AUTOCAST_INSIDE = 1,  /* the same, and the ops that it calls follow their own policies */
    TN_AUTOCAST_LOWER = 2,   /* arguments take the mode's dtype */
    TN_AUTOCAST_FLOAT32 = 3, /* arguments become float32 */
    TN_AUTOCAST_WIDEST = 4,  /* they become float32, unless they all have one dtype */
    /* Arguments keep their dtypes. If the first is one that could be converted, a ScalarType argument that is None
       becomes float32. It is for ops alone. */
    TN_AUTOCAST_FLOAT32_RESULT = 5,
    TN_AUTOCAST_REFUSE = 6 /* the call is an error, since its gradient can overflow 16 bits */
} tn_autocast_policy;

/* tn_function_apply under a policy. With TN_AUTOCAST_INSIDE, `backward` runs in the same autocast mode as `forward`.
   Under tn_function_apply itself, `forward` runs in the caller's mode and `backward` with the mode off. */
TN_API tn_list *tn_function_apply_autocast(const tn_function *function, tn_autocast_policy policy, tn_list *inputs,
                                           void *data, tn_destructor destroy);

#endif
