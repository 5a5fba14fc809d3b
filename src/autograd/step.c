/* What a derivative sees: the gradients of its results, what its op saved, and where its own gradients go. */
#include "autograd/step.h"
#include "core/error.h"
#include "core/observer.h"

#include <math.h>
#include <tensor/creation.h>
#include <tensor/reduce.h>

static const struct schema *schema_of(const tn_backward_step *step) {
    return &step->node->entry->schema;
}

void step_run(tn_backward_step *step) {
    const struct node *node = step->node;
    const struct schema *schema = schema_of(step);
    if (!node->entry->op.derivative) {
        tn_error_set(TN_ERROR_AUTOGRAD, "backward: %s has no derivative", schema->label);
        return;
    }
    struct context *context = context_get();
    int64_t depth = context->scope_count;
    if (scope_push(context)) {
        OBSERVE(backward_step, node);
        node->entry->op.derivative(step);
    }
    scopes_unwind(context, depth);
    FOR_EACH_BIT (arg, schema->tensors | schema->lists)
        for (int i = node->args[arg].first; i < node->args[arg].first + node->args[arg].count; i++)
            if (step->input_grads[i].needed && !step->input_grads[i].set)
                tn_error_set(TN_ERROR_AUTOGRAD, "backward: %s has no derivative for `%s`", schema->label,
                             schema->parameters[arg].name);
    if (context->modes.detect_anomaly)
        step_check_for_nan(step);
}

static bool is_given(const tn_backward_step *step) {
    return require_pointer(step, "backward_step", "step");
}

/* An argument of a type from `first` to `last`; or NULL, with an error. */
static const struct node_arg *arg_of(const tn_backward_step *step, int arg, enum arg_type first, enum arg_type last) {
    return is_given(step) && schema_has_arg(schema_of(step), arg, first, last) ? &step->node->args[arg] : NULL;
}

/* These two give the number of an input, or -1. */
static int tensor_input(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_TENSOR, ARG_SCALAR);
    return kept && kept->count > 0 ? kept->first : -1;
}

static int item_input(const tn_backward_step *step, int arg, int64_t item) {
    const struct node_arg *kept = arg_of(step, arg, ARG_LIST, ARG_LIST);
    if (!kept)
        return -1;
    if (item >= 0 && item < kept->count)
        return kept->first + (int)item;
    tn_error_set(TN_ERROR_INDEX, "%s: argument %d has no item %lld", schema_of(step)->label, arg, (long long)item);
    return -1;
}

static bool has_result(const tn_backward_step *step, int index) {
    if (!is_given(step))
        return false;
    if (index < 0 || index >= step->node->result_count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: has no result %d", schema_of(step)->label, index);
    return index >= 0 && index < step->node->result_count;
}

/* ---- Gradients ---- */

int tn_result_grad_count(const tn_backward_step *step) {
    return is_given(step) ? step->node->result_count : -1;
}

tn_tensor *tn_result_grad(tn_backward_step *step, int index) {
    return has_result(step, index) ? handle_share(step->result_grads[index]) : NULL;
}

bool tn_needs_grad(const tn_backward_step *step, int arg) {
    int input = tensor_input(step, arg);
    return input >= 0 && step->input_grads[input].needed;
}

bool tn_item_needs_grad(const tn_backward_step *step, int arg, int64_t item) {
    int input = item_input(step, arg, item);
    return input >= 0 && step->input_grads[input].needed;
}

static struct tensor *conform(const tn_backward_step *step, tn_tensor *handle, const tn_array *like) {
    const char *label = schema_of(step)->label;
    struct tensor *grad = tensor_use(handle, label);
    if (grad && !array_same_shape(&grad->array, like)) {
        if (!array_broadcasts_to(like, &grad->array))
            tn_error_set(TN_ERROR_AUTOGRAD, "backward: %s gave a gradient of shape %s for an argument of shape %s",
                         label, array_shape_text(&grad->array).text, array_shape_text(like).text);
        handle = tn_sum_to_size(handle, tn_array_shape(like));
        grad = tensor_use(handle, label);
    }
    if (grad && (grad->array.dtype != like->dtype || !device_equal(grad->array.device, like->device)))
        grad = tensor_use(tn_to(handle, like->device, like->dtype, false, TN_PRESERVE_FORMAT), label);
    return grad;
}

static void set_input_grad(tn_backward_step *step, int input, tn_tensor *grad) {
    if (input < 0 || !step->input_grads[input].needed)
        return;
    struct input_grad *slot = &step->input_grads[input];
    struct tensor *before = slot->grad;
    slot->grad = grad ? object_retain(conform(step, grad, &step->node->inputs[input].array)) : NULL;
    slot->set = true;
    object_release(before);
}

void tn_set_arg_grad(tn_backward_step *step, int arg, tn_tensor *grad) {
    set_input_grad(step, tensor_input(step, arg), grad);
}

void tn_set_item_grad(tn_backward_step *step, int arg, int64_t item, tn_tensor *grad) {
    set_input_grad(step, item_input(step, arg, item), grad);
}

/* ---- Saved tensors ---- */

static tn_tensor *unpack(const tn_backward_step *step, const struct memo *memo, struct edge edge, const char *name) {
    struct tensor *tensor = node_load_saved(step->node, memo, name);
    if (tensor && step->create_graph)
        tensor_set_edge(tensor, edge);
    return handle_new(tensor);
}

static tn_tensor *saved_input(const tn_backward_step *step, int arg, int input) {
    if (input < 0)
        return NULL;
    const struct memo *memo = &step->node->inputs[input];
    return unpack(step, memo, memo->edge, schema_of(step)->parameters[arg].name);
}

tn_tensor *tn_saved_arg(tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_TENSOR, ARG_SCALAR);
    if (!kept || kept->value.kind == TN_VALUE_NONE)
        return NULL;
    if (kept->value.kind == TN_VALUE_TENSOR)
        return saved_input(step, arg, kept->first);
    return handle_new(tensor_number(&kept->value.as, literal_dtype(kept->value.kind)));
}

tn_tensor *tn_saved_item(tn_backward_step *step, int arg, int64_t item) {
    return saved_input(step, arg, item_input(step, arg, item));
}

tn_tensor *tn_saved_result(tn_backward_step *step, int index) {
    if (!has_result(step, index))
        return NULL;
    const struct memo *memo = step->node->results ? &step->node->results[index] : NULL;
    bool differentiable = memo && dtype_is_inexact(memo->array.dtype);
    return unpack(step, memo, (struct edge){differentiable ? step->node : NULL, index}, "result");
}

/* ---- Other arguments ---- */

const tn_array *tn_saved_array(const tn_backward_step *step, int arg) {
    int input = tensor_input(step, arg);
    return input < 0 ? NULL : &step->node->inputs[input].array;
}

int64_t tn_saved_storage_offset(const tn_backward_step *step, int arg) {
    int input = tensor_input(step, arg);
    return input < 0 ? -1 : step->node->inputs[input].offset;
}

int64_t tn_saved_item_count(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_LIST, ARG_LIST);
    return kept ? kept->count : -1;
}

const tn_array *tn_saved_item_array(const tn_backward_step *step, int arg, int64_t item) {
    int input = item_input(step, arg, item);
    return input < 0 ? NULL : &step->node->inputs[input].array;
}

int64_t tn_saved_int(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_BOOL, ARG_FORMAT);
    return kept ? kept->value.as.integer : -1;
}

double tn_saved_float(const tn_backward_step *step, int arg) {
    if (!is_given(step))
        return NAN;
    const struct schema *schema = schema_of(step);
    bool scalar = arg >= 0 && arg < schema->arg_count && schema->parameters[arg].type == ARG_SCALAR;
    const struct node_arg *kept = scalar ? &step->node->args[arg] : arg_of(step, arg, ARG_FLOAT, ARG_FLOAT);
    if (!kept || kept->value.kind == TN_VALUE_NONE || kept->value.kind == TN_VALUE_TENSOR)
        return NAN;
    return kept->value.kind == TN_VALUE_FLOAT ? kept->value.as.real : (double)kept->value.as.integer;
}

tn_dims tn_saved_dims(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_DIMS, ARG_DIMS);
    return kept && kept->value.as.dims ? *kept->value.as.dims : TN_NO_DIMS;
}

tn_floats tn_saved_floats(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_FLOATS, ARG_FLOATS);
    return kept && kept->value.as.floats ? *kept->value.as.floats : TN_NO_FLOATS;
}

const char *tn_saved_string(const tn_backward_step *step, int arg) {
    const struct node_arg *kept = arg_of(step, arg, ARG_STRING, ARG_STRING);
    return kept ? kept->value.as.string : NULL;
}
