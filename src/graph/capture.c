/* The interceptor that records calls as a program.

   It comes after the tape, and records the outermost op of each call. In a training step it goes inside an op whenever
   the tape does, since the backward pass will read what is made there. Tensors are known by their address, and the
   tape's own aliases of them by storage and layout. Every tensor is kept until the end, so that no address is reused.
 */
#include "autograd/node.h"
#include "core/caller.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "core/wrapping.h"
#include "graph/program.h"
#include "nn/address_map.h"

struct sighting {
    struct tensor *tensor;
    struct storage *storage; /* its own at the time */
    tn_variable var;
    struct sighting *earlier, *earlier_in_storage;
    bool follows_base; /* a view whose history the tape gave to an alias, since this recorder holds the view itself */
};

struct recorder {
    tn_program *program;
    bool training_step, began_in_grad_mode;
    struct address_map tensors, storages; /* to the latest sighting */
    struct sighting *latest;
};

/* ---- Variables ---- */

static tn_variable remember(struct recorder *recorder, struct tensor *tensor, tn_variable var) {
    struct sighting *sighting = tensor && var.node ? heap_alloc(sizeof *sighting) : NULL;
    if (sighting) {
        *sighting = (struct sighting){object_retain(tensor),
                                      object_retain(tensor->storage),
                                      var,
                                      recorder->latest,
                                      address_map_get(&recorder->storages, tensor->storage),
                                      false};
        recorder->latest = sighting;
        address_map_set(&recorder->tensors, tensor, sighting);
        address_map_set(&recorder->storages, tensor->storage, sighting);
    }
    return var;
}

static tn_variable add_call(const struct recorder *recorder, const char *op, const tn_operand *args, int count) {
    tn_node_options options = {.size = sizeof options, .no_grad = recorder->training_step};
    return tn_program_add_call(recorder->program, tn_op_find(op), args, count, &options);
}

static bool is_new(const struct tensor *tensor) {
    return tensor->storage->born >= context_get()->recorder_serial;
}

/* One that the function made without an op, as by tn_from_data, must start each run as it is now. */
static tn_variable add_state(struct recorder *recorder, struct tensor *tensor) {
    if (tensor->is_number)
        return tn_program_add_state(recorder->program, TN_NODE_CONSTANT, NULL, handle_share(tensor));
    if (!is_new(tensor))
        return tn_program_add_state(recorder->program, is_trainable_leaf(tensor) ? TN_NODE_PARAMETER : TN_NODE_BUFFER,
                                    NULL, handle_share(tensor));
    tn_tensor *snapshot = handle_new(tensor_clone(tensor, tensor->array.dtype, TN_PRESERVE_FORMAT));
    tn_variable constant = tn_program_add_state(recorder->program, TN_NODE_CONSTANT, NULL, snapshot);
    return add_call(recorder, "clone", (tn_operand[]){tn_operand_variable(&constant)}, 1);
}

static tn_variable add_window(const struct recorder *recorder, const struct sighting *root,
                              const struct tensor *tensor) {
    tn_variable var = root->var;
    bool is_complex = tn_dtype_is_complex(tensor->array.dtype);
    int parts = tensor->array.dtype != root->tensor->array.dtype && is_complex ? 2 : 1;
    if (dtype_real(tensor->array.dtype) != dtype_real(root->tensor->array.dtype) ||
        (parts == 2 && tensor->array.ndim == TN_MAX_DIMS))
        tn_error_set(TN_ERROR_UNSUPPORTED, "program_capture: met a view as another dtype that no recorded op made");
    else if (tensor->array.dtype != root->tensor->array.dtype && !is_complex)
        var = add_call(recorder, "view_as_real", (tn_operand[]){tn_operand_variable(&root->var)}, 1);
    tn_dims shape = tn_array_shape(&tensor->array), strides = array_strides(&tensor->array);
    for (int d = 0; d < strides.count; d++)
        strides.at[d] *= parts;
    if (parts == 2 && !pending_error()) {
        shape.at[shape.count++] = 2;
        strides.at[strides.count++] = 1;
    }
    tn_variable window = add_call(recorder, "as_strided",
                                  (tn_operand[]){tn_operand_variable(&var), tn_operand_value(tn_value_dims(&shape)),
                                                 tn_operand_value(tn_value_dims(&strides)),
                                                 tn_operand_value(tn_value_int(tensor->offset * parts))},
                                  4);
    return parts == 2 ? add_call(recorder, "view_as_complex", (tn_operand[]){tn_operand_variable(&window)}, 1) : window;
}

/* A variable with the tensor's elements, from the sightings in its storage that have this origin, or with NULL any; or
   none. A part of a storage from outside does not carry the rest with it, when the program is moved or saved. */
static tn_variable find_alias(const struct recorder *recorder, const struct sighting *seen, const struct tensor *tensor,
                              const struct tensor *origin) {
    const struct sighting *root = NULL;
    for (; seen; seen = seen->earlier_in_storage) {
        if (origin && (seen->follows_base ? seen->tensor->base : origin_of(seen->tensor)) != origin)
            continue;
        root = seen;
        if (seen->tensor->offset == tensor->offset && seen->tensor->array.dtype == tensor->array.dtype &&
            array_same_layout(&seen->tensor->array, &tensor->array))
            return seen->var;
    }
    bool reachable = root && (is_new(tensor) || fills_storage(root->tensor));
    return reachable ? add_window(recorder, root, tensor) : (tn_variable){0, 0};
}

static bool wraps(const struct storage *outer, const struct storage *inner) {
    while (outer != inner && outer->wrapping)
        outer = outer->wrapping->value->storage;
    return outer == inner;
}

/* A transform that writes to a tensor of its function first moves the bytes to a new storage, without an op. */
static void follow_adoption(struct recorder *recorder, struct tensor *twin) {
    const struct sighting *seen = recorder->latest, *first;
    while (seen && !wraps(seen->tensor->storage, twin->storage))
        seen = seen->earlier;
    for (first = seen; first && first->earlier_in_storage;)
        first = first->earlier_in_storage;
    if (seen)
        remember(recorder, twin, find_alias(recorder, seen, twin, origin_of(first->tensor)));
}

static tn_variable var_of(struct recorder *recorder, struct tensor *tensor);

/* For a tensor that no recorded op gave. It must not take on the history of another that shares its memory. */
static tn_variable add_stranger(struct recorder *recorder, struct tensor *tensor) {
    const struct storage *storage = tensor->storage;
    struct tensor *origin = origin_of(tensor);
    bool keeps_history = recorder->began_in_grad_mode && !recorder->training_step;
    bool is_first = !address_map_get(&recorder->storages, storage);
    if (is_first && storage->born > context_get()->recorder_serial)
        follow_adoption(recorder, origin);
    /* The whole goes before its parts, since a window on a part has a gradient for that part only. */
    if (keeps_history && origin != tensor && (is_first || is_new(origin)) && tensor_requires_grad(origin))
        var_of(recorder, origin);
    const struct sighting *seen = address_map_get(&recorder->storages, storage);
    if (!recorder->training_step && !is_new(tensor) && is_trainable_leaf(tensor))
        return add_state(recorder, tensor);
    tn_variable var = keeps_history ? find_alias(recorder, seen, tensor, origin) : (tn_variable){0, 0};
    if (var.node)
        return var;
    /* With a history of its own, it is the tape's alias of a result. */
    var = find_alias(recorder, seen, tensor, NULL);
    if (var.node && keeps_history && !tensor_requires_grad(tensor))
        return add_call(recorder, "detach", (tn_operand[]){tn_operand_variable(&var)}, 1);
    return var.node ? var : add_state(recorder, tensor);
}

static tn_variable var_of(struct recorder *recorder, struct tensor *tensor) {
    const struct sighting *seen = tensor ? address_map_get(&recorder->tensors, tensor) : NULL;
    if (!tensor || seen)
        return seen ? seen->var : (tn_variable){0, 0};
    if (tensor->storage->wrapping)
        tn_error_set(TN_ERROR_UNSUPPORTED, "program_capture: cannot take a tensor of a transform around it");
    else if (!recorder->training_step && tensor->edge.node && tensor->edge.node->attachment)
        tn_error_set(TN_ERROR_UNSUPPORTED,
                     "program_capture: a program cannot hold the derivative of the function %s; "
                     "register it as an op, or capture under tn_no_grad",
                     tensor->edge.node->entry->schema.label);
    return pending_error() ? (tn_variable){0, 0} : remember(recorder, tensor, add_stranger(recorder, tensor));
}

/* ---- Calls ---- */

/* `room` has a variable for a Tensor, or for each item of a list. */
static tn_operand operand_of(struct recorder *recorder, const struct arg *arg, tn_variable *room) {
    if (arg->value.kind == TN_VALUE_LIST) {
        for (int64_t i = 0; i < arg->list->count; i++)
            room[i] = var_of(recorder, arg->list->items[i].tensor);
        return tn_operand_list(room, arg->list->count);
    }
    if (arg->value.kind != TN_VALUE_TENSOR)
        return tn_operand_value(arg->value);
    tn_dtype dtype = arg->array.dtype;
    if (arg->tensor->is_number && dtype != TN_COMPLEX128 && !address_map_get(&recorder->storages, arg->tensor->storage))
        return tn_operand_value(dtype == TN_FLOAT64 ? tn_value_float(tn_array_float(&arg->array))
                                : dtype == TN_BOOL  ? tn_value_bool(tn_array_int(&arg->array))
                                                    : tn_value_int(tn_array_int(&arg->array)));
    *room = var_of(recorder, arg->tensor);
    return tn_operand_variable(room);
}

/* Whether the tape, once this call returns to it, will make the results views that follow their base. */
static bool makes_taped_views(const tn_op_call *call) {
    if (!call->context->modes.tape_paused || (call->entry->op.tags & (TN_OP_VIEW | TN_OP_NO_GRADIENT)) != TN_OP_VIEW)
        return false;
    struct tensor *source = call->args[0].tensor;
    return !source->base || (source->tracked && !is_trainable_leaf(source));
}

static void record(struct recorder *recorder, tn_op_call *call) {
    const struct schema *schema = &call->entry->schema;
    struct modes *modes = &call->context->modes;
    int64_t room = TN_MAX_ARGS;
    FOR_EACH_BIT (arg, call->lists)
        room += call->args[arg].list->count;
    tn_variable *vars = heap_alloc((size_t)room * sizeof *vars), into[TN_MAX_RESULTS];
    tn_operand args[TN_MAX_ARGS];
    tn_dims as_given[TN_MAX_ARGS];
    for (int arg = 0, used = 0; vars && arg < schema->arg_count; used += (int)args[arg++].count) {
        args[arg] = operand_of(recorder, &call->args[arg], vars + used);
        if (args[arg].value.kind == TN_VALUE_DIMS)
            args[arg].value.as.dims = memcpy(&as_given[arg], args[arg].value.as.dims, sizeof(tn_dims));
    }
    for (int i = 0; call->has_outputs && i < schema->result_count; i++)
        into[i] = var_of(recorder, call->outputs[i]);
    bool grad_mode = tn_is_grad_enabled() || modes->tape_paused;
    tn_node_options options = {.size = sizeof options,
                               .into = call->has_outputs ? into : NULL,
                               .no_grad = recorder->training_step || (recorder->began_in_grad_mode && !grad_mode)};
    set_interceptor(modes, TN_LEVEL_CAPTURE, false);
    tn_call_next(call);
    set_interceptor(modes, TN_LEVEL_CAPTURE, true);
    options.item_count = schema->returns_list && call->list_result ? (int32_t)call->list_result->count : 0;
    tn_variable first =
        tn_program_add_call(recorder->program, call->entry->descriptor, args, schema->arg_count, &options);
    for (int32_t i = 0; first.node && i < call_result_count(call); i++) {
        struct tensor *result = *call_result(call, i);
        remember(recorder, result, (tn_variable){first.node, i});
        if (result && result->base && !pending_error())
            recorder->latest->follows_base = makes_taped_views(call);
    }
    free(vars);
}

/* Under autocast, the ops inside are the ones that get their casts. */
static bool goes_inside(const struct recorder *recorder, const tn_op_call *call) {
    const tn_op *op = &call->entry->op;
    if (call->has_wrapped)
        return true;
    if (!op->compose || op->derivative || (op->tags & TN_OP_NO_GRADIENT))
        return false;
    return (recorder->training_step && call->must_compose) ||
           (!op->shape && tn_is_interceptor_enabled(TN_LEVEL_AUTOCAST));
}

static void intercept(tn_op_call *call, void *unused) {
    (void)unused;
    struct recorder *recorder = call->context->recorder;
    if (!recorder || goes_inside(recorder, call))
        tn_call_next(call);
    else if (call->entry->schema.returns_bool || (call->entry->op.tags & TN_OP_DYNAMIC_SHAPE))
        tn_call_fail(call, TN_ERROR_STATE,
                     "cannot be captured, since %s depends on values, which a program does not keep",
                     call->entry->schema.returns_bool ? "its answer" : "its shape");
    else if (call->context->engine && !recorder->training_step)
        tn_call_fail(call, TN_ERROR_STATE, "a backward pass can be captured only with the option `training_step`");
    else
        record(recorder, call);
}

void capture_open(void) {
    tn_register_interceptor(TN_LEVEL_CAPTURE, false, intercept, NULL, NULL);
}

/* ---- A whole capture ---- */

static const tn_program_capture_options default_options = {.size = sizeof default_options};

void tn_program_capture_options_init(tn_program_capture_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

static void add_named_state(struct recorder *recorder, tn_list *handle, tn_node_kind kind) {
    const struct list *list = handle ? handle_use(handle, KIND_LIST, "program_capture") : NULL;
    for (int64_t i = 0; list && i < list->count; i++) {
        struct list_item item = list->items[i];
        if (item.tensor)
            remember(recorder, item.tensor,
                     tn_program_add_state(recorder->program, kind, item.name, handle_share(item.tensor)));
    }
}

/* conform_inputs, with each input alone in its storage, so that it can be told apart from all other tensors. */
static tn_list *add_inputs(struct recorder *recorder, tn_list *inputs, int64_t *versions) {
    tn_list *distinct = conform_inputs(inputs, versions);
    for (int64_t i = 0; distinct && i < tn_list_size(distinct) && !pending_error(); i++) {
        tn_tensor *input = tn_list_get(distinct, i);
        struct tensor *tensor = input ? tensor_use(input, "program_capture") : NULL;
        if (!tensor) {
            tn_error_set(TN_ERROR_ARGUMENT, "program_capture: input %lld is NULL", (long long)i);
            break;
        }
        if (!fills_storage(tensor) || address_map_get(&recorder->storages, tensor->storage)) {
            tensor = tensor_use(input = tn_clone(input), "program_capture");
            versions[i] = tn_tensor_version(input);
        }
        tn_input_spec spec = {sizeof spec, tn_shape(input), NULL, tn_tensor_device(input), tn_tensor_dtype(input), {0}};
        remember(recorder, tensor, tn_program_add_input(recorder->program, tn_list_name(distinct, i), &spec));
        tn_list_set(distinct, i, input);
    }
    return distinct;
}

static void run_recorded(struct recorder *recorder, tn_list_function function, tn_list *inputs, void *data) {
    struct context *context = context_get();
    tn_scope scope = tn_scope_begin();
    context->recorder = recorder;
    context->recorder_serial = new_serial();
    set_interceptor(&context->modes, TN_LEVEL_CAPTURE, true);
    const struct list *outputs =
        pending_error() ? NULL : handle_use(function(inputs, data), KIND_LIST, "program_capture");
    for (int64_t i = 0; outputs && i < outputs->count; i++)
        tn_program_add_output(recorder->program, outputs->items[i].name, var_of(recorder, outputs->items[i].tensor));
    context->recorder = NULL;
    context->recorder_serial = 0;
    tn_scope_end(scope);
}

static void recorder_end(struct recorder *recorder) {
    while (recorder->latest) {
        struct sighting *sighting = recorder->latest;
        recorder->latest = sighting->earlier;
        if (sighting->tensor->storage != sighting->storage)
            tn_error_set(TN_ERROR_STATE, "program_capture: a program cannot repeat tn_set_data; use tn_copy_");
        object_release(sighting->tensor);
        object_release(sighting->storage);
        free(sighting);
    }
    address_map_free(&recorder->tensors);
    address_map_free(&recorder->storages);
}

tn_program *tn_program_capture(tn_list_function function, tn_list *inputs, void *data,
                               const tn_program_capture_options *given) {
    const char *caller = "program_capture";
    tn_program_capture_options options = default_options;
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `function` is NULL", caller);
    if (context_get()->recorder || context_get()->transform)
        tn_error_set(TN_ERROR_STATE, "%s: cannot begin inside another capture, or a transform", caller);
    const struct list *list =
        options_read(&options, sizeof options, given, caller) ? handle_use(inputs, KIND_LIST, caller) : NULL;
    int64_t *versions = list && function ? heap_zeroed((size_t)list->count, sizeof *versions) : NULL;
    if (!versions)
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct recorder recorder = {.program = tn_program_new(),
                                .training_step = options.training_step,
                                .began_in_grad_mode = tn_is_grad_enabled()};
    add_named_state(&recorder, options.parameters, TN_NODE_PARAMETER);
    add_named_state(&recorder, options.buffers, TN_NODE_BUFFER);
    tn_list *conformed = add_inputs(&recorder, inputs, versions);
    run_recorded(&recorder, function, tn_list_copy(conformed), data);
    return_inputs(inputs, conformed, versions);
    recorder_end(&recorder);
    free(versions);
    return tn_scope_end_with(scope, pending_error() ? NULL : recorder.program);
}

static tn_list *run_module(tn_list *inputs, void *module) {
    return tn_module_forward(module, inputs);
}

tn_program *tn_program_capture_module(tn_module *module, tn_list *inputs) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    tn_program_capture_options options = default_options;
    options.parameters = tn_module_parameters(module);
    options.buffers = tn_module_buffers(module);
    return tn_scope_end_with(scope, tn_program_capture(run_module, inputs, module, &options));
}
