/* Saved tensors: their version check, and the hooks that can stand in for them. */
#include "autograd/node.h"
#include "core/heap.h"
#include "core/options.h"

#include <tensor/autograd.h>
#include <tensor/hooks.h>

struct saver {
    struct object object;
    tn_saved_tensor_hooks hooks;
    void *data;
    tn_destructor destroy;
};

struct packed {
    struct object object;
    struct saver *saver;
    void *value;
};

static void saver_destroy(struct object *object) {
    struct saver *saver = (struct saver *)object;
    destroy_data(saver->data, saver->destroy);
    free(saver);
}

tn_status tn_set_saved_tensor_hooks(const tn_saved_tensor_hooks *given, void *data, tn_destructor destroy) {
    struct context *context = context_get();
    tn_saved_tensor_hooks hooks = {0};
    if (options_read(&hooks, sizeof hooks, given, "set_saved_tensor_hooks") && given && !(hooks.pack && hooks.unpack))
        tn_error_set(TN_ERROR_ARGUMENT, "set_saved_tensor_hooks: `pack` or `unpack` is NULL");
    if (given && context->scope_count == 0)
        tn_error_set(TN_ERROR_STATE, "set_saved_tensor_hooks: no scope is open, whose end would remove the hooks");
    struct saver *saver = given && !pending_error() ? heap_alloc(sizeof *saver) : NULL;
    if (saver) {
        *saver = (struct saver){.hooks = hooks, .data = data, .destroy = destroy};
        object_init(&saver->object, KIND_MODE, saver_destroy);
    } else {
        destroy_data(data, destroy);
    }
    void *handle = handle_new(saver);
    if (!pending_error())
        context->modes.saver = handle;
    return pending_error();
}

static void packed_destroy(struct object *object) {
    struct packed *packed = (struct packed *)object;
    if (packed->saver->hooks.discard)
        packed->saver->hooks.discard(packed->value, packed->saver->data);
    object_release(packed->saver);
    free(packed);
}

static struct tensor *stored_tensor(const struct memo *memo) {
    struct tensor *tensor = tensor_new(&memo->array, object_retain(memo->storage), memo->offset);
    if (tensor)
        tensor->is_number = memo->is_number;
    return tensor;
}

/* What a hook does is neither recorded nor packed in turn. */
static tn_scope hook_scope(void) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    context_get()->modes.saver = NULL;
    return scope;
}

static void pack(struct memo *memo, struct saver *saver) {
    tn_scope scope = hook_scope();
    tn_tensor *tensor = handle_new(stored_tensor(memo));
    struct packed *packed = tensor ? heap_alloc(sizeof *packed) : NULL;
    if (packed) {
        *packed = (struct packed){.saver = object_retain(saver), .value = saver->hooks.pack(tensor, saver->data)};
        object_init(&packed->object, KIND_INTERNAL, packed_destroy);
        object_release(memo->storage);
        memo->storage = NULL;
        memo->packed = packed;
    }
    tn_scope_end(scope);
}

void node_pack_saved(struct node *node) {
    struct saver *saver = mode_object(context_get()->modes.saver);
    for (int i = 0; saver && i < node->memo_count && !pending_error(); i++)
        if (node->inputs[i].storage && !node->inputs[i].is_number)
            pack(&node->inputs[i], saver);
}

void node_drop_saved(struct node *node) {
    for (struct memo *memo = node->inputs; memo < node->inputs + node->memo_count; memo++) {
        if (memo->storage || memo->packed) {
            object_release(memo->storage);
            object_release(memo->packed);
            memo->storage = NULL;
            memo->packed = NULL;
            node->spent = true;
        }
    }
}

static struct tensor *unpack(const struct memo *memo, const char *label, const char *name) {
    const struct saver *saver = memo->packed->saver;
    tn_scope scope = hook_scope();
    struct tensor *given = tensor_use(saver->hooks.unpack(memo->packed->value, saver->data), "unpack");
    if (given && !array_same_kind(&given->array, &memo->array))
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: %s saved `%s` as %s, but it was unpacked or recomputed as %s", label,
                     name, array_kind_text(&memo->array).text, array_kind_text(&given->array).text);
    struct tensor *tensor = pending_error() || !given ? NULL : tensor_alias(given);
    tn_scope_end(scope);
    return tensor;
}

struct tensor *node_load_saved(const struct node *node, const struct memo *memo, const char *name) {
    const char *label = node->entry->schema.label;
    if (pending_error())
        return NULL;
    if (memo && memo->packed)
        return unpack(memo, label, name);
    if (memo && memo->storage && storage_version(memo->storage) == memo->version)
        return stored_tensor(memo);
    if (memo && memo->storage)
        tn_error_set(TN_ERROR_AUTOGRAD,
                     "backward: a tensor that %s saved (`%s`, of shape %s) was modified in place afterwards: "
                     "it is at version %lld, and was saved at %lld",
                     label, name, array_shape_text(&memo->array).text, (long long)storage_version(memo->storage),
                     (long long)memo->version);
    else if (node->spent)
        tn_error_set(TN_ERROR_AUTOGRAD,
                     "backward: an earlier pass has freed the tensors that %s saved; set retain_graph for that pass",
                     label);
    else
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: the derivative of %s reads `%s`, which `saves` does not name", label,
                     name);
    return NULL;
}
