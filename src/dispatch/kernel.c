/* Calling kernels, and the services that they get through their call. */
#include "dispatch/kernel.h"
#include "core/error.h"
#include "core/generator.h"
#include "core/stream.h"
#include "core/tracer.h"

static void release_scratch(struct kernel_call *call) {
    while (call->blocks) {
        struct block *block = call->blocks;
        call->blocks = block->next;
        block->next = NULL;
        allocator_give(block);
    }
    call->scratch_bytes = 0;
}

static inline __attribute__((always_inline)) tn_kernel_result
try_kernels(const struct op_entry *entry, struct context *context, struct kernel_call *call) {
    call->public.stream = stream_current(context, call->device)->native;
    call->public.capturing = capture_on(context, call->device) != NULL;
    for (const struct kernel *kernel = entry->kernels[call->device->id.type]; kernel; kernel = kernel->next) {
        call->public.data = kernel->data;
        call->by_user = !kernel->built_in;
        tn_kernel_result outcome = kernel->function(&call->public);
        release_scratch(call);
        if (outcome != TN_KERNEL_DONE && outcome != TN_KERNEL_DECLINED)
            tn_kernel_fail(&call->public, TN_ERROR_STATE, "its kernel failed without saying why");
        if (context->error.code != TN_OK)
            return TN_KERNEL_FAILED;
        if (outcome == TN_KERNEL_DONE)
            return TN_KERNEL_DONE;
    }
    return TN_KERNEL_DECLINED;
}

tn_kernel_result kernels_run(const struct op_entry *entry, struct context *context, struct kernel_call *call) {
    return try_kernels(entry, context, call);
}

/* Whatever a kernel calls, it will call again in a replay, so the tracer must not note that too. */
__attribute__((cold, noinline)) static tn_kernel_result run_traced(struct kernel_call *call) {
    struct context *context = call->call->context;
    struct tracer *tracer = context->tracer;
    context->tracer = NULL;
    tn_kernel_result outcome = kernels_run(call->call->entry, context, call);
    context->tracer = tracer;
    if (outcome == TN_KERNEL_DONE)
        tracer->ran(tracer, call);
    return outcome;
}

tn_kernel_result call_run_kernels(tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    tn_array results[TN_MAX_RESULTS];
    for (int i = 0; i < schema->result_count; i++)
        results[i] = tensor_array(call->results[i]);
    struct kernel_call kernel_call;
    kernel_call_init(&kernel_call, call->device);
    kernel_call.call = call;
    kernel_call.public = (tn_kernel_call){.op = schema->label,
                                          .args = call->kernel_args,
                                          .results = results,
                                          .arg_count = schema->arg_count,
                                          .result_count = schema->result_count,
                                          .device = call->device->id,
                                          .dtype = call->dtype};
    return call->context->tracer ? run_traced(&kernel_call) : try_kernels(call->entry, call->context, &kernel_call);
}

void call_lacks_kernel(const tn_op_call *call) {
    tn_call_fail(call, TN_ERROR_UNSUPPORTED, "no kernel on %s takes these arguments%s%s",
                 tn_device_text(call->device->id).text, call->dtype ? " in " : "",
                 call->dtype ? tn_dtype_name(call->dtype) : "");
}

tn_kernel_result tn_kernel_fail(const tn_kernel_call *call, tn_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(call ? call->op : "kernel_fail", code, format, values);
    va_end(values);
    return TN_KERNEL_FAILED;
}

void *tn_kernel_scratch(const tn_kernel_call *public, size_t bytes) {
    if (!require_pointer(public, "kernel_scratch", "call"))
        return NULL;
    struct kernel_call *call = (struct kernel_call *)public;
    size_t start = call->scratch_bytes, wanted = bytes ? bytes : 1;
    bool reserved = start < call->reserve_bytes && wanted <= call->reserve_bytes - start;
    struct block *block = reserved ? NULL : device_take_block(call->device, wanted);
    if (!reserved && !block)
        return NULL;
    call->scratch_bytes += wanted + -wanted % BLOCK_UNIT;
    if (call->scratch_bytes > call->most_scratch_bytes)
        call->most_scratch_bytes = call->scratch_bytes;
    if (reserved)
        return call->reserve + start;
    block->next = call->blocks;
    call->blocks = block;
    return block->address;
}

struct generator *kernel_call_generator(const struct kernel_call *call) {
    struct generator *generator = call->generator;
    for (int i = 0; call->call && i < call->public.arg_count; i++)
        if (call->call->args[i].value.kind == TN_VALUE_GENERATOR)
            generator = call->call->args[i].generator;
    return generator;
}

tn_status tn_kernel_random(const tn_kernel_call *public, uint64_t counters, tn_random_state *state) {
    if (!require_pointer(public, "kernel_random", "call") || !require_pointer(state, "kernel_random", "state"))
        return pending_error();
    struct kernel_call *call = (struct kernel_call *)public;
    struct generator *given = kernel_call_generator(call);
    call->drew = true;
    return generator_take_for(given ? given : default_generator(), call->device, counters, state);
}
