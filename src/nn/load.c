/* A module's state dict: listing it, and loading one. A load checks and allocates before its first write. */
#include "core/options.h"
#include "nn/address_map.h"
#include "nn/changes.h"
#include "nn/expanded.h"
#include "nn/state.h"
#include "nn/tree.h"

#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>

static const char caller[] = "module_load_state_dict";

/* Appends the module's own tensors to `entries`, and those that a state dict may lack also to `optional`, if given. */
static void list_entries(tn_module *module, tn_list *entries, tn_list *optional, const char *function) {
    struct tree tree = tree_list(module, EACH_PATH, function);
    for (int64_t place = 0; place < tree.count; place++) {
        for (enum member_kind kind = MEMBER_PARAMETER; kind <= MEMBER_BUFFER; kind++) {
            const struct members *members = &tree.at[place].module->members[kind];
            for (int64_t i = 0; i < members->count && !pending_error(); i++) {
                const struct member *member = &members->at[i];
                if (member->object && !member->transient)
                    tree_append_member(&tree, place, member, entries);
                if (member->object && member->optional && optional)
                    tree_append_member(&tree, place, member, optional);
            }
        }
    }
    tree_free(&tree);
}

tn_list *tn_module_state_dict(tn_module *module) {
    tn_scope scope = tn_scope_begin();
    tn_list *entries = tn_list_new();
    list_entries(module, entries, NULL, "module_state_dict");
    for (int64_t i = 0; i < tn_list_size(entries) && !pending_error(); i++)
        tn_list_set(entries, i, tn_detach(tn_list_get(entries, i)));
    return tn_scope_end_with(scope, pending_error() ? NULL : entries);
}

/* ---- Matching entries to tensors ---- */

struct load {
    tn_load_state_dict_options options;
    tn_list *own, *optional;    /* the module's tensors, under each of their paths */
    tn_list *targets, *sources; /* each tensor that is given once, by name; and its new value */
    struct address_map given;   /* the tensors of `targets` */
};

static void *object_of(tn_tensor *tensor) {
    return handle_get(tensor, KIND_TENSOR, caller);
}

/* Backwards, so that a tied tensor takes the last of its names. */
static void match(struct load *load, tn_list *state) {
    for (int64_t i = tn_list_size(load->own) - 1; i >= 0 && !pending_error(); i--) {
        const char *name = tn_list_name(load->own, i);
        int64_t index = tn_list_index(state, name);
        tn_tensor *target = tn_list_get(load->own, i), *source = index < 0 ? NULL : tn_list_get(state, index);
        if (source && address_map_set(&load->given, object_of(target), target)) {
            tn_list_append_named(load->targets, name, target);
            tn_list_append(load->sources, source);
        }
    }
}

static bool is_needed(const char *name, tn_tensor *tensor, void *data) {
    const struct load *load = data;
    return !address_map_get(&load->given, object_of(tensor)) && tn_list_index(load->optional, name) < 0;
}

static void find_faults(struct load *load, tn_list *state, const struct state_faults *faults) {
    struct state_faults absent = {tn_list_new(), faults->unexpected, faults->misshapen};
    state_compare(load->own, state, &absent, caller);
    match(load, state);
    tn_list_extend(faults->missing, tn_list_filter(absent.missing, is_needed, load));
    struct state_faults shapes = {.misshapen = faults->misshapen};
    state_report(load->own, load->options.strict ? faults : &shapes, caller);
}

/* ---- Preparing ---- */

static bool is_meta(tn_tensor *tensor) {
    return tn_tensor_device(tensor).type == TN_DEVICE_META;
}

static bool is_differentiable(tn_tensor *tensor) {
    return tn_dtype_is_floating_point(tn_tensor_dtype(tensor)) || tn_dtype_is_complex(tn_tensor_dtype(tensor));
}

static void check_assignment(const char *name, tn_tensor *target, tn_tensor *source) {
    if (is_differentiable(target) && !is_differentiable(source))
        tn_error_set(TN_ERROR_DTYPE, "%s: cannot assign %s to \"%s\", which is %s", caller,
                     tn_dtype_name(tn_tensor_dtype(source)), name, tn_dtype_name(tn_tensor_dtype(target)));
    else if (!tn_is_leaf(target))
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: cannot assign to \"%s\", which is not a leaf", caller, name);
}

static void check_copy(const char *name, tn_tensor *target, tn_tensor *source) {
    if (is_meta(source) && !is_meta(target))
        tn_error_set(TN_ERROR_DEVICE, "%s: the entry \"%s\" is on the meta device, and has no values", caller, name);
    else if (is_meta(target) && !is_meta(source))
        tn_error_set(TN_ERROR_DEVICE, "%s: \"%s\" is on the meta device; use `assign` or tn_module_to_empty", caller,
                     name);
    else if (tn_dtype_is_complex(tn_tensor_dtype(source)) && !tn_dtype_is_complex(tn_tensor_dtype(target)))
        tn_error_set(TN_ERROR_DTYPE, "%s: the entry \"%s\" is complex, but the module's tensor is %s", caller, name,
                     tn_dtype_name(tn_tensor_dtype(target)));
    else if (is_expanded(target))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot write to \"%s\", whose elements share memory", caller, name);
    else if (tn_storage_is_released(target) || tn_storage_is_released(source))
        tn_error_set(TN_ERROR_STATE, "%s: the storage of \"%s\" or of its entry has been released", caller, name);
}

/* The same for all views of one storage. NULL for a tensor without data. */
static void *storage_start(tn_tensor *tensor) {
    char *first = tn_data_ptr(tensor);
    return first ? first - (size_t)tn_storage_offset(tensor) * tn_dtype_size(tn_tensor_dtype(tensor)) : NULL;
}

/* The source in a form from which the copy allocates nothing, and which no other copy of this load overwrites. An entry
   for another device is converted where it is, so a GPU needs no room for a second model. */
static tn_tensor *staged(tn_tensor *target, tn_tensor *source, const struct address_map *overwritten) {
    tn_device device = tn_tensor_device(source);
    bool crosses = !tn_device_equal(device, tn_tensor_device(target));
    if (crosses && !tn_is_contiguous_with(target, TN_PRESERVE_FORMAT))
        return tn_to_device(source, tn_tensor_device(target));
    bool alike =
        tn_tensor_dtype(source) == tn_tensor_dtype(target) && tn_dims_equal(tn_strides(source), tn_strides(target));
    if ((alike || !crosses) && !address_map_get(overwritten, storage_start(source)))
        return source;
    tn_tensor *copy = empty_like_on(target, device);
    tn_copy_(copy, source);
    return copy;
}

static void stage_copies(const struct load *load, struct changes *changes) {
    struct address_map overwritten = {0};
    for (int64_t i = 0; i < tn_list_size(load->targets) && !pending_error(); i++) {
        void *memory = storage_start(tn_list_get(load->targets, i));
        if (memory)
            address_map_set(&overwritten, memory, memory);
    }
    for (int64_t i = 0; i < tn_list_size(load->targets) && !pending_error(); i++) {
        tn_tensor *target = tn_list_get(load->targets, i), *source = tn_list_get(load->sources, i);
        check_copy(tn_list_name(load->targets, i), target, source);
        changes_copy(changes, target, staged(target, source, &overwritten));
    }
    address_map_free(&overwritten);
}

static void assign_entries(const struct load *load) {
    for (int64_t i = 0; i < tn_list_size(load->targets) && !pending_error(); i++) {
        tn_tensor *source = tn_list_get(load->sources, i);
        check_assignment(tn_list_name(load->targets, i), tn_list_get(load->targets, i), source);
        /* The entry could be another of the module's tensors, whose data is about to be replaced. */
        tn_list_set(load->sources, i, tn_detach(source));
    }
    context_reserve(0);
    for (int64_t i = 0; i < tn_list_size(load->targets) && !pending_error(); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *target = tn_list_get(load->targets, i);
        tn_set_grad(target, NULL);
        tn_set_data(target, tn_list_get(load->sources, i));
        tn_scope_end(scope);
    }
}

/* ---- Loading ---- */

static struct load match_entries(tn_module *module, tn_list *state, tn_load_state_dict_options options,
                                 const struct state_faults *faults) {
    struct load load = {options, tn_list_new(), tn_list_new(), tn_list_new(), tn_list_new(), {0}};
    list_entries(module, load.own, load.optional, caller);
    find_faults(&load, state, faults);
    address_map_free(&load.given);
    return load;
}

static void load_state(tn_module *module, tn_list *state, tn_load_state_dict_options options,
                       const struct state_faults *faults) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct load load = match_entries(module, state, options, faults);
    if (options.assign) {
        assign_entries(&load);
    } else {
        struct changes changes = changes_begin();
        stage_copies(&load, &changes);
        changes_end(&changes);
    }
    tn_scope_end(scope);
}

static const tn_load_state_dict_options load_defaults = {.size = sizeof load_defaults, .strict = true};

void tn_load_state_dict_options_init(tn_load_state_dict_options *options, size_t size) {
    options_write(options, size, &load_defaults, sizeof load_defaults);
}

void module_stage_state(struct changes *changes, void *handle, tn_list *state) {
    struct state_faults faults = {tn_list_new(), tn_list_new(), tn_list_new()};
    struct load load = match_entries(handle, state, load_defaults, &faults);
    stage_copies(&load, changes);
}

static void hand_over(tn_list *list, tn_list **to) {
    if (to)
        *to = list;
    else
        tn_free(list);
}

tn_status tn_module_load_state_dict_with(tn_module *module, tn_list *state, const tn_load_state_dict_options *given,
                                         tn_list **missing, tn_list **unexpected, tn_list **misshapen) {
    tn_load_state_dict_options options = load_defaults;
    struct state_faults faults = {0};
    if (handle_use(module, KIND_MODULE, caller) && handle_use(state, KIND_LIST, caller) &&
        options_read(&options, sizeof options, given, caller)) {
        faults = (struct state_faults){tn_list_new(), tn_list_new(), tn_list_new()};
        load_state(module, state, options, &faults);
    }
    hand_over(faults.missing, missing);
    hand_over(faults.unexpected, unexpected);
    hand_over(faults.misshapen, misshapen);
    return pending_error();
}

tn_status tn_module_load_state_dict(tn_module *module, tn_list *state) {
    return tn_module_load_state_dict_with(module, state, NULL, NULL, NULL, NULL);
}
