/* Making and freeing nodes. A node is one allocation: the node, its memos, its arguments, then what those point to. */
#include "autograd/node.h"
#include "autograd/hooks.h"
#include "core/record.h"
#include "core/stream.h"

static _Thread_local uint64_t next_sequence;

/* Works through a list, since a recursion would be as deep as the tape is long. */
static void node_destroy(struct object *object) {
    struct node *dead = (struct node *)object;
    dead->next_dead = NULL;
    while (dead) {
        struct node *node = dead;
        dead = node->next_dead;
        for (int i = 0; i < node->input_count; i++) {
            struct node *input = node->inputs[i].edge.node;
            if (input && !input->entry) {
                object_release(input);
            } else if (input && object_drop(&input->object)) {
                input->next_dead = dead;
                dead = input;
            }
        }
        node_drop_saved(node);
        hooks_free(node);
        object_release(node->attachment);
        record_free(node, node->bytes);
    }
}

uint32_t call_saves(const tn_op_call *call) {
    const struct op_entry *entry = call->entry;
    uint32_t saves = 0;
    FOR_EACH_BIT (i, entry->schema.tensors)
        if (tensor_requires_grad(call->args[i].tensor))
            saves |= entry->op.saves[i];
    FOR_EACH_BIT (i, call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (tensor_requires_grad(call->args[i].list->items[item].tensor))
                saves |= entry->op.saves[i];
    return saves;
}

struct node_size {
    int64_t inputs, results;
    size_t tail; /* bytes */
};

static size_t array_bytes(const tn_array *array) {
    return 2 * sizeof(int64_t) * (size_t)array->ndim;
}

static size_t string_bytes(const char *text) {
    return (strlen(text) / sizeof(int64_t) + 1) * sizeof(int64_t);
}

static struct node_size measure(const tn_op_call *call, uint32_t saves) {
    const struct schema *schema = &call->entry->schema;
    struct node_size size = {0, saves >> TN_MAX_ARGS && !schema->returns_list ? schema->result_count : 0, 0};
    for (int i = 0; i < schema->arg_count; i++) {
        const struct arg *arg = &call->args[i];
        if (arg->value.kind == TN_VALUE_TENSOR) {
            size.inputs++;
            size.tail += array_bytes(&arg->array);
        } else if (arg->value.kind == TN_VALUE_LIST) {
            size.inputs += arg->arrays.count;
            for (int64_t item = 0; item < arg->arrays.count; item++)
                size.tail += array_bytes(&arg->arrays.at[item]);
        } else if (arg->value.kind == TN_VALUE_DIMS) {
            size.tail += sizeof(tn_dims);
        } else if (arg->value.kind == TN_VALUE_FLOATS) {
            size.tail += sizeof(tn_floats);
        } else if (arg->value.kind == TN_VALUE_STRING) {
            size.tail += string_bytes(arg->value.as.string);
        } else if (schema->tensors >> i & 1) {
            size.inputs += arg->value.kind != TN_VALUE_NONE;
        }
    }
    for (int i = 0; i < size.results; i++)
        size.tail += array_bytes(&call->results[i]->array);
    return size;
}

static void *take(char **tail, const void *content, size_t bytes, size_t room) {
    void *copy = memcpy(*tail, content, bytes);
    *tail += room;
    return copy;
}

static void remember(struct memo *memo, const struct tensor *tensor, bool save, char **tail) {
    int64_t *sizes = (int64_t *)*tail;
    for (int d = 0; d < 2 * tensor->array.ndim; d++)
        sizes[d] = tensor->sizes[d];
    *tail += array_bytes(&tensor->array);
    memo->edge = (struct edge){NULL, 0};
    memo->array = tensor->array;
    memo->array.shape = sizes;
    memo->array.strides = sizes + tensor->array.ndim;
    memo->offset = tensor->offset;
    memo->storage = save ? object_retain(tensor->storage) : NULL;
    memo->packed = NULL;
    memo->version = storage_version(tensor->storage);
    memo->is_number = tensor->is_number;
}

static void add_input(struct node *node, struct tensor *tensor, bool save, bool differentiable, char **tail) {
    struct memo *memo = &node->inputs[node->input_count++];
    remember(memo, tensor, save, tail);
    if (differentiable && !(node->entry->op.tags & TN_OP_NO_GRADIENT)) {
        memo->edge = tensor_edge(tensor);
        object_retain(memo->edge.node);
    }
}

static void add_arg(struct node *node, const tn_op_call *call, int index, bool save, char **tail) {
    const struct arg *arg = &call->args[index];
    struct node_arg *kept = &node->args[index];
    bool is_tensor = call->entry->schema.tensors >> index & 1;
    *kept = (struct node_arg){arg->value, node->input_count, 0};
    if (arg->value.kind == TN_VALUE_TENSOR) {
        add_input(node, arg->tensor, save || !is_tensor, is_tensor, tail);
    } else if (arg->value.kind == TN_VALUE_LIST) {
        for (int64_t item = 0; item < arg->list->count; item++)
            add_input(node, arg->list->items[item].tensor, save, true, tail);
    } else if (arg->value.kind == TN_VALUE_DIMS) {
        kept->value.as.dims = take(tail, &arg->dims, sizeof(tn_dims), sizeof(tn_dims));
    } else if (arg->value.kind == TN_VALUE_FLOATS) {
        kept->value.as.floats = take(tail, &arg->floats, sizeof(tn_floats), sizeof(tn_floats));
    } else if (arg->value.kind == TN_VALUE_STRING) {
        const char *text = arg->value.as.string;
        kept->value.as.string = take(tail, text, strlen(text) + 1, string_bytes(text));
    } else if (is_tensor && arg->value.kind != TN_VALUE_NONE) {
        node->inputs[node->input_count++] = (struct memo){.array = {.numel = 1, .dtype = arg->array.dtype}};
    } else if (arg->value.kind == TN_VALUE_NONE && call->entry->schema.parameters[index].type > ARG_LIST) {
        memcpy(&kept->value.as, &call->kernel_args[index], sizeof kept->value.as);
    }
    kept->count = node->input_count - kept->first;
}

struct node *node_new(const tn_op_call *call, struct object *attachment) {
    const struct schema *schema = &call->entry->schema;
    uint32_t saves = call_saves(call);
    struct node_size size = measure(call, saves);
    int64_t memo_count = size.inputs + size.results;
    if (memo_count > INT32_MAX || call_result_count(call) > INT32_MAX) {
        tn_call_fail(call, TN_ERROR_AUTOGRAD, "cannot record a list of 2^31 tensors");
        return NULL;
    }
    size_t bytes = sizeof(struct node) + (size_t)memo_count * sizeof(struct memo) +
                   (size_t)schema->arg_count * sizeof(struct node_arg) + size.tail;
    struct node *node = record_alloc(bytes);
    if (!node)
        return NULL;
    node->entry = call->entry;
    node->sequence = next_sequence++;
    node->enclosing = call->context->modes.enclosing;
    node->hooks = NULL;
    node->attachment = object_retain(attachment);
    node->bytes = bytes;
    node->enabled = true;
    node->spent = false;
    node->input_count = 0;
    node->result_count = (int32_t)call_result_count(call);
    node->memo_count = (int32_t)memo_count;
    node->inputs = (struct memo *)(node + 1);
    node->results = size.results ? node->inputs + size.inputs : NULL;
    node->args = (struct node_arg *)(node->inputs + memo_count);
    object_init(&node->object, KIND_INTERNAL, node_destroy);
    node->stream = device_is_async(call->device->id) ? stream_chosen(&call->context->modes, call->device) : NULL;
    char *tail = (char *)(node->args + schema->arg_count);
    for (int i = 0; i < schema->arg_count; i++)
        add_arg(node, call, i, saves & TN_SAVE_ARG(i), &tail);
    for (int i = 0; i < size.results; i++)
        remember(&node->results[i], call->results[i], saves & TN_SAVE_RESULT(i), &tail);
    if (saves && call->context->modes.saver)
        node_pack_saved(node);
    return node;
}
