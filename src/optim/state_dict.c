/* Saving and loading an optimizer. docs/optimizers.md has the format.

   A load first builds all the new options and state beside the old, and then makes the changes, which cannot fail. */
#include "core/heap.h"
#include "nn/state.h"
#include "optim/optimizer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define LOAD "optimizer_load_state_dict"
#define STATE "state."

enum { FORMAT_VERSION = 1 };

/* ---- Names ---- */

static tn_text version_name(const struct method *method) {
    tn_text name;
    snprintf(name.text, sizeof name.text, "%s.version", method->name);
    return name;
}

static tn_text group_entry_name(int64_t group, const char *option) {
    tn_text name;
    snprintf(name.text, sizeof name.text, "param_groups.%" PRId64 ".%s", group, option);
    return name;
}

static tn_text state_prefix(int64_t parameter) {
    tn_text prefix;
    snprintf(prefix.text, sizeof prefix.text, STATE "%" PRId64 ".", parameter);
    return prefix;
}

/* ---- Saving ---- */

/* The entries that do not depend on the steps so far. */
static tn_list *describe(const struct optimizer *optimizer) {
    const struct option_table *table = &optimizer->method->options;
    tn_list *entries = tn_list_new();
    tn_list_append_named(entries, version_name(optimizer->method).text, integer_entry(FORMAT_VERSION));
    for (int64_t g = 0; g < optimizer->group_count; g++) {
        const struct group *group = &optimizer->groups[g];
        tn_list_append_named(entries, group_entry_name(g, PARAMETER_COUNT).text,
                             integer_entry(group->end - group->first));
        tn_list_append_named(entries, group_entry_name(g, INITIAL_LR).text, real_entry(group->initial_lr));
        for (int64_t i = 0; i < table->count; i++)
            tn_list_append_named(entries, group_entry_name(g, table->at[i].name).text,
                                 real_entry(option_get(&table->at[i], group->options)));
    }
    return entries;
}

static void add_state(tn_list *entries, int64_t parameter, tn_list *state) {
    tn_scope scope = tn_scope_begin();
    tn_list *present = tn_list_new();
    for (int64_t i = 0; !pending_error() && i < tn_list_size(state); i++)
        if (tn_list_name(state, i))
            tn_list_append_named(present, tn_list_name(state, i), tn_detach(tn_list_get(state, i)));
    tn_list_extend_with_prefix(entries, state_prefix(parameter).text, present);
    tn_scope_end(scope);
}

/* Without this entry, an optimizer that owns the parameter would load the list as if no step had been taken. */
static void mark_elsewhere(tn_list *entries, int64_t parameter) {
    tn_list *mark = tn_list_new();
    tn_list_append_named(mark, "elsewhere", integer_entry(1));
    add_state(entries, parameter, mark);
}

tn_list *tn_optimizer_state_dict(tn_optimizer *handle) {
    tn_scope scope;
    struct optimizer *optimizer = optimizer_enter(handle, &scope, "optimizer_state_dict");
    if (!optimizer)
        return NULL;
    tn_list *entries = describe(optimizer);
    for (int64_t g = 0; g < optimizer->group_count; g++) {
        const struct group *group = &optimizer->groups[g];
        for (int64_t i = group->first; i < group->end && !pending_error(); i++) {
            struct parameter *parameter = &optimizer->parameters[i];
            /* This brings it up to date, so that it has all that the saved options call for. */
            if (parameter->state)
                add_state(entries, i, state_of(optimizer, group, parameter, handle_share(parameter->tensor)));
            else if (!partition_owns(optimizer, i))
                mark_elsewhere(entries, i);
        }
    }
    return optimizer_leave(optimizer, scope, entries);
}

/* ---- Loading ---- */

struct load {
    struct optimizer *optimizer;
    tn_list *entries;
    struct changes *changes;
    /* A callback of some other object could add a group before this load is settled. */
    int64_t group_count, parameter_count;
    struct group *groups; /* with only `options` and `initial_lr` */
    tn_list **states;     /* for each parameter its entries, and later its new state, which is kept; or NULL */
};

static double read_number(const struct load *load, const char *name) {
    tn_tensor *entry = tn_list_find(load->entries, name);
    if (entry && tn_dtype_is_complex(tn_tensor_dtype(entry)))
        tn_error_set(TN_ERROR_DTYPE, LOAD ": \"%s\" is complex", name);
    return tn_item(entry);
}

static void check_version(const struct load *load) {
    const struct method *method = load->optimizer->method;
    tn_text name = version_name(method);
    int64_t index = tn_list_index(load->entries, name.text);
    tn_tensor *entry = index < 0 ? NULL : tn_list_get(load->entries, index);
    if (!entry)
        tn_error_set(TN_ERROR_NOT_FOUND, LOAD ": \"%s\" is missing, so %s did not save this", name.text, method->name);
    else if (tn_numel(entry) == 1 && read_number(load, name.text) != FORMAT_VERSION)
        tn_error_set(TN_ERROR_UNSUPPORTED, LOAD ": \"%s\" is %g, and this release reads only %d", name.text,
                     read_number(load, name.text), FORMAT_VERSION);
}

static void read_group(const struct load *load, int64_t index) {
    const struct method *method = load->optimizer->method;
    const struct group *own = &load->optimizer->groups[index];
    struct group *group = &load->groups[index];
    char caller[80];
    snprintf(caller, sizeof caller, LOAD ": param_groups.%" PRId64, index);
    double count = read_number(load, group_entry_name(index, PARAMETER_COUNT).text);
    if (count != (double)(own->end - own->first))
        tn_error_set(TN_ERROR_SHAPE, "%s: `" PARAMETER_COUNT "` is %g, but the group has %" PRId64, caller, count,
                     own->end - own->first);
    group->initial_lr = read_number(load, group_entry_name(index, INITIAL_LR).text);
    range_check(&nan_or_not_negative, INITIAL_LR, group->initial_lr, caller);
    group->options = options_copy(method, own->options);
    if (!group->options)
        return;
    for (int64_t i = 0; i < method->options.count; i++) {
        const struct option *option = &method->options.at[i];
        option_set(option, group->options, read_number(load, group_entry_name(index, option->name).text), caller);
    }
    options_check(method, group->options, caller);
}

/* Gives each parameter its entries, in one pass, and lists in `given` all state but that of another's parameters. The
   strays show later, as entries that nothing expects. */
static void deal_entries(const struct load *load, tn_list *given) {
    for (int64_t i = 0; !pending_error() && i < tn_list_size(load->entries); i++) {
        const char *name = tn_list_name(load->entries, i);
        char *end;
        if (!name || strncmp(name, STATE, strlen(STATE)) != 0)
            continue;
        int64_t parameter = strtoll(name + strlen(STATE), &end, 10);
        tn_tensor *entry = tn_list_get(load->entries, i);
        bool stray = !entry || *end != '.' || parameter < 0 || parameter >= load->optimizer->parameter_count;
        if (!stray && !partition_owns(load->optimizer, parameter))
            continue;
        tn_list_append_named(given, name, entry);
        if (stray)
            continue;
        if (!load->states[parameter])
            load->states[parameter] = tn_list_new();
        tn_list_append_named(load->states[parameter], end + 1, entry);
    }
}

static void make_blank_states(const struct load *load, tn_list *expected) {
    const struct optimizer *optimizer = load->optimizer;
    for (int64_t g = 0; g < optimizer->group_count; g++) {
        for (int64_t i = optimizer->groups[g].first; i < optimizer->groups[g].end && !pending_error(); i++) {
            if (!load->states[i])
                continue;
            tn_tensor *parameter = handle_share(optimizer->parameters[i].tensor);
            load->states[i] =
                state_blank(&(struct state_request){optimizer, load->groups[g].options, parameter, load->states[i]});
            add_state(expected, i, load->states[i]);
        }
    }
}

/* Checks that an entry of the right shape can become state of this dtype. */
static void check_entry(const struct load *load, const char *name, tn_dtype dtype) {
    tn_dtype saved = tn_tensor_dtype(tn_list_find(load->entries, name));
    if (tn_dtype_is_complex(dtype) != tn_dtype_is_complex(saved))
        tn_error_set(TN_ERROR_DTYPE, LOAD ": \"%s\" is %s, and cannot stand for %s", name, tn_dtype_name(saved),
                     tn_dtype_name(dtype));
    if (dtype != TN_INT64 || load->optimizer->method->any_integers)
        return;
    double count = read_number(load, name);
    if (!(count >= 0 && count <= 0x1p53 && count == floor(count)))
        tn_error_set(TN_ERROR_ARGUMENT, LOAD ": \"%s\" must be a count, but is %g", name, count);
}

static void read_states(const struct load *load) {
    tn_list *expected = tn_list_new(), *given = tn_list_new();
    deal_entries(load, given);
    make_blank_states(load, expected);
    if (pending_error() || !state_fits(expected, given, LOAD))
        return;
    for (int64_t i = 0; i < tn_list_size(expected); i++)
        check_entry(load, tn_list_name(expected, i), tn_tensor_dtype(tn_list_get(expected, i)));
    state_fill(expected, given);
    for (int64_t i = 0; i < load->optimizer->parameter_count; i++)
        if (load->states[i] && load->optimizer->parameters[i].state)
            state_reuse(load->states[i], handle_share(load->optimizer->parameters[i].state), load->changes->targets,
                        load->changes->values);
}

static void install(const struct load *load) {
    struct optimizer *optimizer = load->optimizer;
    const struct method *method = optimizer->method;
    for (int64_t g = 0; g < load->group_count; g++) {
        struct group *group = &optimizer->groups[g];
        memcpy(group->options, load->groups[g].options, method->options.size);
        group->initial_lr = load->groups[g].initial_lr;
        for (int64_t i = 0; i < method->options.count; i++)
            group_publish(method, group, i);
        for (int64_t i = group->first; i < group->end; i++)
            state_keep(method, group, &optimizer->parameters[i], load->states[i]);
    }
}

static void settle(void *optimizer, void *data) {
    (void)optimizer;
    struct load *load = data;
    if (!pending_error())
        install(load);
    for (int64_t g = 0; load->groups && g < load->group_count; g++)
        free(load->groups[g].options);
    for (int64_t i = 0; load->states && i < load->parameter_count; i++)
        tn_free(load->states[i]);
    free(load->groups);
    free(load->states);
}

static void stage_entries(struct changes *changes, struct optimizer *optimizer, tn_list *entries) {
    struct load *load = changes_defer(changes, optimizer, settle, sizeof *load);
    if (!load)
        return;
    *load = (struct load){optimizer, entries, changes, optimizer->group_count, optimizer->parameter_count, NULL, NULL};
    check_version(load);
    if (pending_error() || !state_fits(describe(optimizer), tn_list_exclude_prefix(entries, STATE), LOAD))
        return;
    load->groups = heap_zeroed((size_t)load->group_count, sizeof *load->groups);
    load->states = heap_zeroed((size_t)load->parameter_count, sizeof(tn_list *));
    if (!load->groups || !load->states)
        return;
    for (int64_t g = 0; g < load->group_count && !pending_error(); g++)
        read_group(load, g);
    read_states(load);
    for (int64_t i = 0; i < load->parameter_count; i++)
        load->states[i] = tn_keep(load->states[i]);
}

void optimizer_stage_state(struct changes *changes, void *handle, tn_list *state) {
    if (tn_cuda_graph_is_capturing())
        tn_error_set(TN_ERROR_STATE, LOAD ": a CUDA graph would load it again on every replay");
    tn_scope scope;
    struct optimizer *optimizer = optimizer_enter(handle, &scope, LOAD);
    if (!optimizer)
        return;
    if (handle_use(state, KIND_LIST, LOAD))
        stage_entries(changes, optimizer, state);
    optimizer_leave(optimizer, scope, NULL);
}

tn_status tn_optimizer_load_state_dict(tn_optimizer *optimizer, tn_list *state) {
    return load_staged(optimizer_stage_state, optimizer, state);
}
