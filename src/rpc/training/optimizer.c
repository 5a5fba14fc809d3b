/* The caller's side of a distributed optimizer: a reference to an optimizer on each owner. */
#include "core/caller.h"
#include "rpc/autograd/context.h"
#include "rpc/training/training.h"

#include <string.h>

struct optimizer {
    int64_t count;
    tn_rref *parts[];
};

static void optimizer_destroy(void *data) {
    struct optimizer *optimizer = data;
    for (int64_t i = 0; i < optimizer->count; i++)
        tn_free(optimizer->parts[i]);
    free(optimizer);
}

static const tn_object_type optimizer_type = {sizeof optimizer_type, "a distributed optimizer", optimizer_destroy};

static const struct optimizer *optimizer_use(tn_rpc_optimizer *handle, const char *caller) {
    return tn_error() ? NULL : tn_object_data(handle, &optimizer_type, caller);
}

/* ---- Making one ---- */

static bool same_owner(tn_rref *a, tn_rref *b) {
    return strcmp(tn_rref_owner(a), tn_rref_owner(b)) == 0;
}

static bool has_part_beside(const struct optimizer *optimizer, tn_rref *parameter) {
    for (int64_t i = 0; i < optimizer->count; i++)
        if (same_owner(optimizer->parts[i], parameter))
            return true;
    return false;
}

/* The optimizer on the owner of the first of the parameters. */
static tn_rref *make_part(const char *maker, tn_rref *const *parameters, int64_t count, tn_rpc_values *makers_args) {
    int64_t owned = 0;
    for (int64_t i = 0; i < count; i++)
        owned += same_owner(parameters[i], *parameters);
    tn_rpc_values *args = TN_RPC_VALUES(tn_int(owned));
    for (int64_t i = 0; i < count; i++)
        if (same_owner(parameters[i], *parameters))
            tn_rpc_values_append(args, parameters[i]);
    for (int64_t i = 0; makers_args && i < tn_rpc_values_size(makers_args); i++)
        tn_rpc_values_append(args, tn_rpc_get(makers_args, i));
    return tn_rpc_remote(tn_rref_rpc(*parameters), tn_rref_owner(*parameters), maker, args);
}

tn_rpc_optimizer *tn_rpc_optimizer_new(const char *maker, tn_rref *const *parameters, int64_t count,
                                       tn_rpc_values *args) {
    NAME_HANDLE_ERRORS();
    if (!parameters || count < 1 || count >= TN_RPC_MAX_VALUES) {
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_optimizer_new: it needs from 1 to %d references", TN_RPC_MAX_VALUES - 1);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    references_wait(parameters, count, NULL);
    struct optimizer *optimizer =
        tn_error() ? NULL : heap_zeroed(1, sizeof *optimizer + (size_t)count * sizeof *optimizer->parts);
    for (int64_t i = 0; optimizer && i < count && !tn_error(); i++)
        if (!has_part_beside(optimizer, parameters[i]))
            optimizer->parts[optimizer->count++] = tn_keep(make_part(maker, parameters + i, count - i, args));
    if (optimizer)
        references_wait(optimizer->parts, optimizer->count, NULL);
    return tn_scope_end_with(scope, optimizer ? tn_object_new(&optimizer_type, optimizer) : NULL);
}

/* ---- Using it ---- */

struct prefix {
    char text[TN_RPC_MAX_NAME_BYTES + 2];
};

static struct prefix prefix_of(tn_rref *part) {
    struct prefix prefix;
    snprintf(prefix.text, sizeof prefix.text, "%s/", tn_rref_owner(part));
    return prefix;
}

/* Calls the function on all the owners at once, with their parts of `state` if there is one, and otherwise with the two
   values. Each gives one value. */
static tn_rpc_values *ask_owners(const struct optimizer *optimizer, const char *function, tn_list *state, void *first,
                                 void *second) {
    tn_future **answers = optimizer ? heap_zeroed((size_t)optimizer->count, sizeof *answers) : NULL;
    if (!answers)
        return NULL;
    for (int64_t i = 0; i < optimizer->count; i++) {
        tn_rref *part = optimizer->parts[i];
        tn_rpc_values *args = state ? TN_RPC_VALUES(part, tn_list_select_prefix(state, prefix_of(part).text))
                                    : TN_RPC_VALUES(part, first, second);
        answers[i] = tn_rpc_async(tn_rref_rpc(part), tn_rref_owner(part), function, args);
    }
    tn_future *all = tn_future_collect_all(answers, optimizer->count);
    free(answers);
    return tn_future_wait(all);
}

tn_status tn_rpc_optimizer_step(tn_rpc_optimizer *handle) {
    const char *caller = "rpc_optimizer_step";
    tn_scope scope = tn_scope_begin();
    const struct optimizer *optimizer = optimizer_use(handle, caller);
    if (optimizer && context_sound(tn_rref_rpc(*optimizer->parts), caller))
        ask_owners(optimizer, "tensor.optimizer.step", NULL, NULL, NULL);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_rpc_optimizer_set_option(tn_rpc_optimizer *handle, const char *name, double value) {
    tn_scope scope = tn_scope_begin();
    const struct optimizer *optimizer = optimizer_use(handle, "rpc_optimizer_set_option");
    ask_owners(optimizer, "tensor.optimizer.set_option", NULL, tn_rpc_string(name), tn_float(value));
    tn_scope_end(scope);
    return tn_error_code();
}

tn_list *tn_rpc_optimizer_state_dict(tn_rpc_optimizer *handle) {
    tn_scope scope = tn_scope_begin();
    const struct optimizer *optimizer = optimizer_use(handle, "rpc_optimizer_state_dict");
    tn_rpc_values *parts = ask_owners(optimizer, "tensor.optimizer.state_dict", NULL, NULL, NULL);
    tn_list *state = tn_list_new();
    for (int64_t i = 0; parts && i < optimizer->count; i++)
        tn_list_extend_with_prefix(state, prefix_of(optimizer->parts[i]).text, tn_rpc_get_list(parts, i));
    return tn_scope_end_with(scope, tn_error() ? NULL : state);
}

tn_status tn_rpc_optimizer_load_state_dict(tn_rpc_optimizer *handle, tn_list *state) {
    NAME_HANDLE_ERRORS();
    const char *caller = "rpc_optimizer_load_state_dict";
    tn_scope scope = tn_scope_begin();
    const struct optimizer *optimizer = optimizer_use(handle, caller);
    tn_list *strays = state;
    for (int64_t i = 0; optimizer && i < optimizer->count; i++)
        strays = tn_list_exclude_prefix(strays, prefix_of(optimizer->parts[i]).text);
    if (!tn_error() && tn_list_size(strays) > 0) {
        const char *name = tn_list_name(strays, 0);
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: the entry \"%s\" is for none of the owners", caller, name ? name : "");
    }
    ask_owners(optimizer, "tensor.optimizer.load_state_dict", state, NULL, NULL);
    tn_scope_end(scope);
    return tn_error_code();
}
