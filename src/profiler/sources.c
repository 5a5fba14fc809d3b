/* Where events come from: the calls of ops, the steps of a backward pass, named ranges, and the allocator. */
#include "autograd/node.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/observer.h"
#include "profiler/profiler.h"

enum { NAME_ROOM = 256 };

struct name {
    char text[NAME_ROOM];
    size_t length;
};

static void append(struct name *name, const char *text, size_t length) {
    size_t room = NAME_ROOM - 1 - name->length;
    length = length < room ? length : room;
    memcpy(name->text + name->length, text, length);
    name->length += length;
    name->text[name->length] = '\0';
}

/* Appends an op's name without its overload, and a suffix. A custom function has only a label. */
static void append_op(struct name *name, const struct op_entry *entry, const char *suffix) {
    const char *full = entry->schema.name ? entry->schema.name : entry->schema.label;
    append(name, full, strcspn(full, "."));
    append(name, suffix, strlen(suffix));
}

static void add_input(struct description *description, const tn_array *array) {
    if (description->input_count < TN_PROFILER_MAX_INPUTS)
        description->inputs[description->input_count++] = array;
}

/* ---- Ops ---- */

static void add_tensor(struct description *description, const struct tensor *tensor) {
    if (!tensor || tensor->is_number)
        return;
    add_input(description, &tensor->array);
    if (!description->gpu && device_is_async(tensor->array.device))
        description->gpu = tensor->storage->device;
}

/* Only primitives are timed on a GPU. Events around a composed op would also count the gaps between its kernels. */
static void describe_call(struct description *description, const tn_op_call *call) {
    const struct op_entry *entry = call->entry;
    description->gpu = device_is_async(call->device->id) ? call->device : NULL;
    FOR_EACH_BIT (i, entry->schema.tensors | call->lists) {
        const struct arg *arg = &call->args[i];
        if (entry->schema.tensors >> i & 1)
            add_tensor(description, arg->tensor);
        else
            for (int64_t item = 0; item < arg->list->count && item < TN_PROFILER_MAX_INPUTS; item++)
                add_tensor(description, arg->list->items[item].tensor);
    }
    if (!entry->op.shape || (entry->op.tags & TN_OP_VIEW))
        description->gpu = NULL;
}

void intercept_for_profiler(tn_op_call *call, void *unused) {
    (void)unused;
    bool in_place = call->has_outputs && (call->entry->schema.tensors & 1) && call->outputs[0] == call->args[0].tensor;
    struct name name;
    name.length = 0;
    append_op(&name, call->entry, in_place ? "_" : "");
    struct description description = {.name = name.text, .kind = TN_PROFILER_OP};
    describe_call(&description, call);
    struct span span;
    span_begin(&span, &description);
    /* With a scope of its own, the span sees the call's temporaries freed, and outlasts any range inside it. */
    int64_t depth = call->context->scope_count;
    if (scope_push(call->context))
        tn_call_next(call);
    scope_pop(call->context, depth);
    span_end(&span);
}

/* ---- Spans that a scope owns ---- */

struct scoped_span {
    struct object object;
    struct span span;
};

static void scoped_span_destroy(struct object *object) {
    span_end(&((struct scoped_span *)object)->span);
    free(object);
}

static void begin_in_scope(const struct description *description) {
    struct scoped_span *scoped = pending_error() ? NULL : heap_alloc(sizeof *scoped);
    if (!scoped)
        return;
    object_init(&scoped->object, KIND_MODE, scoped_span_destroy);
    span_begin(&scoped->span, description);
    handle_new(scoped);
}

static void begin_range(const char *name) {
    begin_in_scope(&(struct description){.name = name, .kind = TN_PROFILER_RANGE});
}

tn_status tn_record_function(const char *name) {
    if (require_pointer(name, "record_function", "name") && context_get()->scope_count == 0)
        tn_error_set(TN_ERROR_STATE, "record_function: a range ends with its scope, but none is open");
    OBSERVE(range, name);
    return pending_error();
}

static void begin_backward_step(const struct node *node) {
    struct name name;
    name.length = 0;
    if (node->enclosing)
        append_op(&name, node->enclosing, " backward (");
    append_op(&name, node->entry, node->enclosing ? ")" : " backward");
    struct description description = {.name = name.text, .kind = TN_PROFILER_BACKWARD};
    /* A literal number has no shape at all. */
    for (int i = 0; i < node->input_count; i++)
        if (!node->inputs[i].is_number && node->inputs[i].array.shape)
            add_input(&description, &node->inputs[i].array);
    begin_in_scope(&description);
}

/* ---- Memory ---- */

static void count_memory(tn_device device, int64_t bytes) {
    struct span *span = context_get()->span;
    if (span)
        *(device_is_async(device) ? &span->gpu_memory : &span->cpu_memory) += bytes;
}

static void ignore_memory(tn_device device, int64_t bytes) {
    (void)device;
    (void)bytes;
}

void sources_enable(bool enabled, bool with_memory) {
    static const struct observer observers[] = {{ignore_memory, begin_range, begin_backward_step},
                                                {count_memory, begin_range, begin_backward_step}};
    const uint64_t bit = UINT64_C(1) << TN_LEVEL_PROFILER;
    present_observer = enabled ? &observers[with_memory] : NULL;
    if (enabled)
        atomic_fetch_or(&default_interceptors, bit);
    else
        atomic_fetch_and(&default_interceptors, ~bit);
}
