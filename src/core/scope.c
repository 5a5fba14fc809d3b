/* Scopes: a stack of marks into the context's list of handles. */
#include "core/handle.h"
#include "core/heap.h"

static struct slot *slot_if_scoped(uintptr_t token) {
    struct slot *slot = slot_find(token);
    return slot && atomic_load_explicit(&slot->scoped, memory_order_relaxed) ? slot : NULL;
}

/* Drops the entries of freed and kept handles, so that a long scope whose loop frees them stays small. */
static void compact(struct context *context) {
    int64_t kept = 0, scope = 0;
    for (int64_t i = 0; i <= context->handle_count; i++) {
        while (scope < context->scope_count && context->scopes[scope].first_handle == i)
            context->scopes[scope++].first_handle = kept;
        if (i < context->handle_count && slot_if_scoped(context->handles[i]))
            context->handles[kept++] = context->handles[i];
    }
    context->handle_count = kept;
}

bool scope_adopt(struct context *context, uintptr_t token) {
    if (context->handle_count == context->handle_capacity) {
        compact(context);
        int64_t needed = 2 * context->handle_count + context->scope_count + 64;
        uintptr_t *handles = heap_reserve(context->handles, &context->handle_capacity, needed, sizeof *handles);
        if (!handles)
            return false;
        context->handles = handles;
    }
    context->handles[context->handle_count++] = token;
    return true;
}

bool scope_prepare(struct context *context) {
    static _Atomic uint64_t ranges_used;
    struct scope *scopes =
        heap_reserve(context->scopes, &context->scope_capacity, context->scope_count + 1, sizeof *scopes);
    if (!scopes)
        return false;
    context->scopes = scopes;
    if (context->next_scope_token % TOKENS_IN_RANGE == 0)
        context->next_scope_token = (atomic_fetch_add(&ranges_used, 1) + 1) * TOKENS_IN_RANGE;
    return true;
}

tn_scope tn_scope_begin(void) {
    struct context *context = context_get();
    return (tn_scope){scope_push(context) ? context->scopes[context->scope_count - 1].token : 0};
}

void scopes_unwind(struct context *context, int64_t count) {
    if (context->scope_count <= count)
        return;
    /* A destructor may call the library and move these arrays, so each turn reads them afresh. */
    while (context->handle_count > context->scopes[count].first_handle) {
        context->scope_count = count + 1;
        uintptr_t token = context->handles[--context->handle_count];
        struct slot *slot = slot_if_scoped(token);
        if (slot)
            handle_free(context, slot, token);
    }
    context->modes = context->scopes[count].modes;
    context->scope_count = count;
}

/* The scope's depth; or -1, with an error. */
static int64_t scope_find(const struct context *context, tn_scope scope) {
    for (int64_t depth = context->scope_count - 1; depth >= 0; depth--)
        if (context->scopes[depth].token == scope.token)
            return depth;
    tn_error_set(TN_ERROR_STATE, "scope_end: this scope has already ended, or belongs to another context");
    return -1;
}

tn_status tn_scope_end(tn_scope scope) {
    struct context *context = context_get();
    int64_t depth = scope_find(context, scope);
    if (depth < 0)
        return TN_ERROR_STATE;
    scopes_unwind(context, depth);
    return TN_OK;
}

void *(tn_scope_end_with)(tn_scope scope, void *handle) {
    struct context *context = context_get();
    int64_t depth = scope_find(context, scope);
    if (depth < 0)
        return NULL;
    uintptr_t token = (uintptr_t)handle;
    struct slot *slot = slot_find(token);
    if (!slot) {
        if (handle)
            handle_fail(handle, KIND_INTERNAL, "scope_end_with");
        scopes_unwind(context, depth);
        return NULL;
    }
    int64_t first = context->scopes[depth].first_handle, at = context->handle_count - 1;
    while (at >= first && context->handles[at] != token)
        at--;
    if (at < first || !slot_if_scoped(token)) {
        struct object *object = object_retain(slot->object);
        scopes_unwind(context, depth);
        return handle_new(object);
    }
    context->handles[at] = 0;
    scopes_unwind(context, depth);
    /* The entry that was just vacated leaves room, so adopting cannot fail. */
    atomic_store_explicit(&slot->scoped, depth > 0 && scope_adopt(context, token), memory_order_relaxed);
    return handle;
}
