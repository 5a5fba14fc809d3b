/* Calling kernels, and the services that they get through their call. */
#include "core/error.h"
#include "core/generator.h"
#include "core/stream.h"
#include "dispatch/call.h"

struct kernel_call {
    tn_kernel_call public;
    const tn_op_call *call;
    struct block *scratch; /* linked by `next` */
};

static void release_scratch(struct kernel_call *kernel_call) {
    while (kernel_call->scratch) {
        struct block *block = kernel_call->scratch;
        kernel_call->scratch = block->next;
        block->next = NULL;
        allocator_give(block);
    }
}

tn_kernel_result call_run_kernels(tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    struct device *device = call->device;
    tn_array results[TN_MAX_RESULTS];
    for (int i = 0; i < schema->result_count; i++)
        results[i] = tensor_array(call->results[i]);
    struct kernel_call kernel_call = {
        .public = {.op = schema->label,
                   .args = call->kernel_args,
                   .results = results,
                   .arg_count = schema->arg_count,
                   .result_count = schema->result_count,
                   .device = device->id,
                   .stream = stream_current(call->context, device)->native,
                   .dtype = call->dtype,
                   .capturing = capture_on(call->context, device) != NULL},
        .call = call,
    };
    for (const struct kernel *kernel = call->entry->kernels[device->id.type]; kernel; kernel = kernel->next) {
        kernel_call.public.data = kernel->data;
        tn_kernel_result outcome = kernel->function(&kernel_call.public);
        release_scratch(&kernel_call);
        if (outcome != TN_KERNEL_DONE && outcome != TN_KERNEL_DECLINED)
            tn_call_fail(call, TN_ERROR_STATE, "its kernel failed without saying why");
        if (call_failed(call))
            return TN_KERNEL_FAILED;
        if (outcome == TN_KERNEL_DONE)
            return TN_KERNEL_DONE;
    }
    return TN_KERNEL_DECLINED;
}

void call_lacks_kernel(const tn_op_call *call) {
    tn_call_fail(call, TN_ERROR_UNSUPPORTED, "no kernel on %s takes these arguments%s%s",
                 tn_device_text(call->device->id).text, call->dtype ? " in " : "",
                 call->dtype ? tn_dtype_name(call->dtype) : "");
}

tn_kernel_result tn_kernel_fail(const tn_kernel_call *call, tn_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(call->op, code, format, values);
    va_end(values);
    return TN_KERNEL_FAILED;
}

void *tn_kernel_scratch(const tn_kernel_call *public, size_t bytes) {
    struct kernel_call *kernel_call = (struct kernel_call *)public;
    struct block *block = device_take_block(kernel_call->call->device, bytes ? bytes : 1);
    if (!block)
        return NULL;
    block->next = kernel_call->scratch;
    kernel_call->scratch = block;
    return block->address;
}

tn_status tn_kernel_random(const tn_kernel_call *public, uint64_t counters, tn_random_state *state) {
    const tn_op_call *call = ((const struct kernel_call *)public)->call;
    struct generator *generator = default_generator();
    for (int i = 0; i < public->arg_count; i++)
        if (call->args[i].value.kind == TN_VALUE_GENERATOR)
            generator = call->args[i].generator;
    return generator_take_for(generator, call->device, counters, state);
}
