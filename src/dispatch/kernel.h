/* One call of an op's kernels, which the dispatcher makes afresh and a runner makes from its plan. */
#ifndef DISPATCH_KERNEL_H
#define DISPATCH_KERNEL_H

#include "dispatch/call.h"

struct kernel_call {
    tn_kernel_call public;
    struct device *device;
    const tn_op_call *call;      /* NULL in a replay */
    struct generator *generator; /* a replay's Generator argument, or NULL */

    /* Scratch memory comes from `reserve` while that lasts, and then from the allocator. */
    char *reserve;
    size_t reserve_bytes;
    struct block *blocks; /* linked by `next` */
    size_t scratch_bytes; /* that the running kernel has taken */

    /* What a plan needs to know afterwards. */
    size_t most_scratch_bytes;
    bool drew;
    bool by_user; /* the kernel is not one of a back end's own */
};

/* All but `public`. Member by member, since zeroing a struct of this size takes a slow string instruction. */
static inline void kernel_call_init(struct kernel_call *call, struct device *device) {
    call->device = device;
    call->call = NULL;
    call->generator = NULL;
    call->reserve = NULL;
    call->blocks = NULL;
    call->reserve_bytes = call->scratch_bytes = call->most_scratch_bytes = 0;
    call->drew = call->by_user = false;
}

/* Fills in the stream, and tries the kernels in turn. */
tn_kernel_result kernels_run(const struct op_entry *entry, struct context *context, struct kernel_call *call);
/* The call's Generator argument, or NULL. */
struct generator *kernel_call_generator(const struct kernel_call *call);

#endif
