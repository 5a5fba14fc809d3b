/* Scopes: a stack of marks into the context's list of handles. */
#include "core/handle.h"
#include "core/heap.h"

#include <string.h>
#include <tensor/backend.h>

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

/* It records no error. */
static bool grow_scopes(struct context *context) {
    if (!context->scopes) {
        context->scopes = context->first_scopes;
        context->scope_capacity = FIRST_SCOPES;
    }
    if (context->scope_count + SPARE_SCOPES < context->scope_capacity)
        return true;
    struct scope *scopes = reallocarray(NULL, 2 * (size_t)context->scope_capacity, sizeof *scopes);
    if (!scopes)
        return false;
    memcpy(scopes, context->scopes, (size_t)context->scope_count * sizeof *scopes);
    if (context->scopes != context->first_scopes)
        free(context->scopes);
    context->scopes = scopes;
    context->scope_capacity *= 2;
    return true;
}

static bool no_room_for_scopes(const struct context *context) {
    tn_error_set(TN_ERROR_MEMORY, "out of memory, with %lld scopes open", (long long)context->scope_count);
    return false;
}

bool scope_prepare(struct context *context) {
    static _Atomic uint64_t ranges_used;
    if (!grow_scopes(context) && context->scope_count == context->scope_capacity)
        return no_room_for_scopes(context);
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

/* ---- Reserving ---- */

static bool reserve_list_arrays(struct context *context, int64_t count) {
    /* A running op points into the stack. */
    if (count <= context->list_array_capacity || context->list_array_count > 0)
        return true;
    tn_array *arrays = heap_reserve(context->list_arrays, &context->list_array_capacity, count, sizeof *arrays);
    if (arrays)
        context->list_arrays = arrays;
    return arrays != NULL;
}

bool context_reserve(int64_t list_items) {
    struct context *context = context_get();
    if (pending_error())
        return false;
    if (!grow_scopes(context))
        return no_room_for_scopes(context);
    int64_t needed = context->handle_count + RESERVED_HANDLES;
    uintptr_t *handles = heap_reserve(context->handles, &context->handle_capacity, needed, sizeof *handles);
    if (!handles)
        return false;
    context->handles = handles;
    return slots_take(context, RESERVED_HANDLES) && reserve_list_arrays(context, list_items);
}
