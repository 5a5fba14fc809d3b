/* Dividing a model into units. A module or a parameter may be registered in several places, so both walks here follow
   every path. */
#include "distributed/sharding/fsdp.h"

#include <string.h>

static const char caller[] = "fully_shard";

/* ---- Choosing the units ---- */

static bool can_run(tn_module *module) {
    static const char *const containers[] = {"ModuleList", "ModuleDict", "ParameterList", "ParameterDict"};
    const char *type = tn_module_type(module);
    for (size_t i = 0; type && i < sizeof containers / sizeof *containers; i++)
        if (strcmp(type, containers[i]) == 0)
            return false;
    return true;
}

static int64_t unit_index(const struct plan *plan, tn_module *module) {
    int64_t id = tn_module_id(module);
    for (int64_t i = 0; i < plan->unit_count; i++)
        if (tn_module_id(plan->units[i]) == id)
            return i;
    return -1;
}

static void add_unit(struct plan *plan, tn_module *module) {
    if (!can_run(module))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a %s cannot be a unit, since it never runs", caller,
                     tn_module_type(module));
    if (tn_error() || unit_index(plan, module) >= 0)
        return;
    tn_module **units = heap_reserve(plan->units, &plan->unit_capacity, plan->unit_count + 1, sizeof(tn_module *));
    if (!units)
        return;
    plan->units = units;
    units[plan->unit_count++] = module;
}

static bool is_named(tn_module *module, const tn_fsdp_options *options) {
    for (int64_t i = 0; i < options->unit_count; i++)
        if (tn_module_id(options->units[i]) == tn_module_id(module))
            return true;
    return options->unit_type && !tn_error() && strcmp(tn_module_type(module), options->unit_type) == 0;
}

/* Returns the elements of the tree that no unit in it has taken. */
static int64_t choose_units(struct plan *plan, tn_module *module, const tn_fsdp_options *options) {
    int64_t elements = 0;
    tn_list *own = tn_module_own_parameters(module);
    for (int64_t i = 0; i < tn_list_size(own); i++)
        elements += tn_numel(tn_list_get(own, i));
    for (int64_t i = 0; i < tn_module_child_count(module) && !tn_error(); i++)
        elements += choose_units(plan, tn_module_child(module, i), options);
    bool large = options->min_num_params != TN_NONE && elements >= options->min_num_params && can_run(module);
    if (!large && !is_named(module, options))
        return elements;
    add_unit(plan, module);
    return 0;
}

/* A name that matches nothing would quietly leave the model as one unit. */
static void check_all_found(const struct plan *plan, const tn_fsdp_options *options) {
    for (int64_t i = 0; i < options->unit_count && !tn_error(); i++)
        if (unit_index(plan, options->units[i]) < 0)
            tn_error_set(TN_ERROR_NOT_FOUND, "%s: units[%lld] is not in the model", caller, (long long)i);
    bool found = !options->unit_type;
    for (int64_t i = 0; i < plan->unit_count && !found && !tn_error(); i++)
        found = strcmp(tn_module_type(plan->units[i]), options->unit_type) == 0;
    if (!found)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: the model has no module of the type \"%s\"", caller, options->unit_type);
}

/* ---- Giving each parameter a unit ---- */

/* The units on a path, from the innermost outward. */
struct lineage {
    int64_t unit;
    const struct lineage *outer;
};

/* The units that have been on every path to a parameter, in the same order. */
struct candidates {
    int64_t *units, count;
};

static bool lineage_has(const struct lineage *lineage, int64_t unit) {
    while (lineage && lineage->unit != unit)
        lineage = lineage->outer;
    return lineage != NULL;
}

static void narrow_candidates(struct candidates *candidates, const struct lineage *lineage) {
    int64_t count = 0;
    if (candidates->units) {
        for (int64_t i = 0; i < candidates->count; i++)
            if (lineage_has(lineage, candidates->units[i]))
                candidates->units[count++] = candidates->units[i];
        candidates->count = count;
        return;
    }
    for (const struct lineage *at = lineage; at; at = at->outer)
        count++;
    candidates->units = heap_zeroed((size_t)count, sizeof *candidates->units);
    for (const struct lineage *at = lineage; at && candidates->units; at = at->outer)
        candidates->units[candidates->count++] = at->unit;
}

static void visit_places(const struct plan *plan, tn_module *module, const struct lineage *lineage,
                         struct candidates *candidates) {
    tn_scope scope = tn_scope_begin();
    struct lineage inner = {unit_index(plan, module), lineage};
    if (inner.unit >= 0)
        lineage = &inner;
    tn_list *own = tn_module_own_parameters(module);
    for (int64_t i = 0; i < tn_list_size(own); i++) {
        int64_t index = plan_find(plan, tn_list_get(own, i));
        if (index >= 0)
            narrow_candidates(&candidates[index], lineage);
    }
    for (int64_t i = 0; i < tn_module_child_count(module) && !tn_error(); i++)
        visit_places(plan, tn_module_child(module, i), lineage, candidates);
    tn_scope_end(scope);
}

static void choose_owners(struct plan *plan, tn_module *model) {
    int64_t count = tn_list_size(plan->parameters);
    plan->ids = heap_zeroed((size_t)count, sizeof *plan->ids);
    plan->owners = heap_zeroed((size_t)count, sizeof *plan->owners);
    struct candidates *candidates = heap_zeroed((size_t)count, sizeof *candidates);
    if (plan->ids && plan->owners && candidates) {
        for (int64_t i = 0; i < count; i++)
            plan->ids[i] = tn_tensor_id(tn_list_get(plan->parameters, i));
        visit_places(plan, model, NULL, candidates);
        for (int64_t i = 0; i < count; i++) {
            plan->owners[i] = candidates[i].units ? candidates[i].units[0] : 0;
            free(candidates[i].units);
        }
    }
    free(candidates);
}

/* ---- The plan ---- */

struct plan plan_units(tn_module *model, const tn_fsdp_options *options) {
    struct plan plan = {.parameters = tn_module_parameters(model)};
    /* This refuses a tree that has too many paths to follow. */
    tn_free(tn_module_state_dict(model));
    if (!tn_error() && tn_list_size(plan.parameters) == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the model has no parameters", caller);
    add_unit(&plan, model);
    if (!tn_error())
        choose_units(&plan, model, options);
    check_all_found(&plan, options);
    if (!tn_error())
        choose_owners(&plan, model);
    return plan;
}

int64_t plan_find(const struct plan *plan, tn_tensor *parameter) {
    int64_t id = tn_tensor_id(parameter);
    for (int64_t i = 0, count = tn_list_size(plan->parameters); i < count; i++)
        if (plan->ids[i] == id)
            return i;
    return -1;
}

void plan_free(struct plan *plan) {
    free(plan->units);
    free(plan->ids);
    free(plan->owners);
}
