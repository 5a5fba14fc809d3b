/* See changes.h. */
#include "nn/changes.h"
#include "core/handle.h"
#include "core/heap.h"

#include <tensor/autograd.h>
#include <tensor/creation.h>
#include <tensor/list.h>

struct deferred {
    struct deferred *next;
    void *object;
    void (*settle)(void *object, void *data);
    max_align_t data[];
};

struct changes changes_begin(void) {
    return (struct changes){.targets = tn_list_new(), .values = tn_list_new()};
}

void changes_copy(struct changes *changes, tn_tensor *target, tn_tensor *value) {
    tn_list_append(changes->targets, target);
    tn_list_append(changes->values, value);
}

void *changes_defer(struct changes *changes, void *object, void (*settle)(void *object, void *data), size_t size) {
    struct deferred *added = pending_error() ? NULL : heap_zeroed(1, sizeof *added + size);
    if (!added)
        return NULL;
    added->object = object_retain(object);
    added->settle = settle;
    *(changes->last ? &changes->last->next : &changes->first) = added;
    changes->last = added;
    return added->data;
}

void copy_each(tn_list *targets, tn_list *values) {
    for (int64_t i = 0; !pending_error() && i < tn_list_size(targets); i++) {
        tn_scope scope = tn_scope_begin();
        tn_copy_(tn_list_get(targets, i), tn_list_get(values, i));
        tn_scope_end(scope);
    }
}

tn_status changes_end(struct changes *changes) {
    context_reserve(0);
    copy_each(changes->targets, changes->values);
    for (struct deferred *each = changes->first, *next; each; each = next) {
        next = each->next;
        tn_scope scope = tn_scope_begin();
        each->settle(each->object, each->data);
        tn_scope_end(scope);
        object_release(each->object);
        free(each);
    }
    return pending_error();
}

tn_status load_staged(state_stager stage, void *handle, tn_list *state) {
    tn_scope outer = tn_scope_begin();
    tn_no_grad();
    struct changes changes = changes_begin();
    tn_scope inner = tn_scope_begin();
    stage(&changes, handle, state);
    tn_scope_end(inner);
    changes_end(&changes);
    tn_scope_end(outer);
    return pending_error();
}
