/* What calls do besides giving results, and which variables their writes may reach. */
#include "core/heap.h"
#include "graph/examples.h"
#include "graph/passes.h"
#include "nn/address_map.h"

bool is_aten_call(const struct program_node *node) {
    return node->entry && !strstr(node->entry->schema.name, "::");
}

/* The argument by which an op of ATen's is told whether it is training: 1 or 0; -1 if it has none. */
static int training_flag(const struct program_node *node) {
    for (int arg = 0; is_aten_call(node) && arg < node->public.arg_count; arg++) {
        const struct parameter *parameter = &node->entry->schema.parameters[arg];
        const char *name = parameter->name;
        if (parameter->type == ARG_BOOL && (strncmp(name, "train", 5) == 0 || strcmp(name, "use_input_stats") == 0))
            return node->args[arg].count > 0 || node->args[arg].value.kind == TN_VALUE_NONE ||
                   node->args[arg].value.as.integer;
    }
    return -1;
}

uint32_t written_args(const struct program_node *node) {
    return node->entry && node->entry->schema.written && training_flag(node) != 0 ? node->entry->schema.written : 0;
}

bool has_effects(const struct program_node *node) {
    return node->entry && (node->public.into || node->entry->schema.result_count == 0 || written_args(node));
}

bool is_random(const struct program_node *node) {
    int training = node->entry ? training_flag(node) : 0;
    return training < 0 ? (node->entry->op.tags & TN_OP_RANDOM) != 0 : training > 0;
}

bool may_alias(const struct program_node *node) {
    const tn_op *op = &node->entry->op;
    return (op->tags & (TN_OP_VIEW | TN_OP_MAY_ALIAS)) || strstr(op->schema, "-> Tensor(a)");
}

/* ---- Groups of variables that may share memory ---- */

struct writes {
    const struct program *program;
    int64_t slot_count;
    int64_t *leaders; /* a forest, by slot */
    struct group {
        bool written, returned;
    } * groups; /* for a root */
};

static int64_t leader_of(int64_t *leaders, int64_t slot) {
    while (leaders[slot] != slot)
        slot = leaders[slot] = leaders[leaders[slot]];
    return slot;
}

static int64_t *separate_groups(int64_t count) {
    int64_t *leaders = heap_alloc((size_t)count * sizeof *leaders);
    for (int64_t slot = 0; leaders && slot < count; slot++)
        leaders[slot] = slot;
    return leaders;
}

/* Calls `join` for each pair of a result and a variable that it may share memory with. */
static void visit_aliases(const struct program *program, const struct program_node *node,
                          void (*join)(int64_t result, int64_t source, void *data), void *data) {
    for (int i = 0; node->public.into && i < node->public.result_count; i++)
        join(node->first_slot + i, var_slot(program, node->into[i]), data);
    if (!node->entry || node->public.result_count == 0 || !may_alias(node))
        return;
    for (int i = 1; i < node->public.result_count; i++)
        join(node->first_slot + i, node->first_slot, data);
    uint32_t sources = node->entry->schema.tensors | node->entry->schema.lists;
    FOR_EACH_BIT (arg, node->entry->op.tags & TN_OP_MAY_ALIAS ? sources : sources & 1)
        for (int64_t i = 0; i < node->args[arg].count; i++)
            if (node->args[arg].vars[i].node)
                join(node->first_slot, var_slot(program, node->args[arg].vars[i]), data);
}

static void join_groups(int64_t a, int64_t b, void *leaders) {
    ((int64_t *)leaders)[leader_of(leaders, a)] = leader_of(leaders, b);
}

static struct group *group_of(const struct writes *writes, tn_variable var) {
    return &writes->groups[leader_of(writes->leaders, var_slot(writes->program, var))];
}

static void mark_written(struct writes *writes, const tn_variable *vars, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (vars[i].node)
            group_of(writes, vars[i])->written = true;
}

struct writes *find_writes(tn_program *handle) {
    const struct program *program = program_use(handle, "program_optimize");
    struct writes *writes = program ? heap_alloc(sizeof *writes) : NULL;
    if (!writes)
        return NULL;
    *writes = (struct writes){program, program->slot_count, separate_groups(program->slot_count),
                              heap_zeroed((size_t)program->slot_count, sizeof(struct group))};
    if (!writes->leaders || !writes->groups) {
        writes_free(writes);
        return NULL;
    }
    /* A caller may give one tensor for two inputs. */
    for (int64_t i = 1; i < program->input_count; i++)
        join_groups(program->nodes[program->inputs[i]]->first_slot, program->nodes[program->inputs[0]]->first_slot,
                    writes->leaders);
    struct address_map storages = {0};
    FOR_EACH_NODE(node, program) {
        const struct program_node *tied = node->tensor ? address_map_get(&storages, node->tensor->storage) : NULL;
        if (tied)
            join_groups(node->first_slot, tied->first_slot, writes->leaders);
        else if (node->tensor)
            address_map_set(&storages, node->tensor->storage, node);
        visit_aliases(program, node, join_groups, writes->leaders);
    }
    address_map_free(&storages);
    FOR_EACH_NODE(node, program) {
        mark_written(writes, node->into, node->public.into ? node->public.result_count : 0);
        FOR_EACH_BIT (arg, written_args(node))
            mark_written(writes, node->args[arg].vars, node->args[arg].count);
    }
    for (int64_t i = 0; i < program->output_count; i++)
        if (program->outputs[i].var.node)
            group_of(writes, program->outputs[i].var)->returned = true;
    return writes;
}

bool is_written(const struct writes *writes, tn_variable var) {
    if (!writes || !var.node)
        return !writes;
    return var_slot(writes->program, var) < writes->slot_count && group_of(writes, var)->written;
}

bool is_returned(const struct writes *writes, tn_variable var) {
    return var_slot(writes->program, var) < writes->slot_count && group_of(writes, var)->returned;
}

void writes_free(struct writes *writes) {
    if (writes) {
        free(writes->leaders);
        free(writes->groups);
    }
    free(writes);
}

/* ---- Removing writes ----

   A write can give a new tensor instead if, of all that shares memory with its target, only the target is used later;
   and if the op would give the target's dtype and layout anyway. A run on the meta device tells that. */

struct liveness {
    const struct program *program;
    int64_t *leaders;
    /* For a root, the two latest uses by different members, and the member with the latest. Inputs and state are in use
       for ever. */
    struct last_uses {
        int64_t latest, second, member;
        bool recorded; /* the tape may have seen a member */
    } * groups;
    int64_t *last_use; /* by slot */
    int64_t position;
};

static void note_use(tn_variable *var, void *data) {
    struct liveness *liveness = data;
    liveness->last_use[var_slot(liveness->program, *var)] = liveness->position;
}

static void join_live_groups(int64_t a, int64_t b, void *data) {
    struct liveness *liveness = data;
    int64_t from = leader_of(liveness->leaders, a), to = leader_of(liveness->leaders, b);
    struct last_uses x = liveness->groups[from], y = liveness->groups[to];
    if (from == to)
        return;
    struct last_uses later = x.latest > y.latest ? x : y, earlier = x.latest > y.latest ? y : x;
    later.second = later.second > earlier.latest ? later.second : earlier.latest;
    later.recorded |= earlier.recorded;
    liveness->leaders[from] = to;
    liveness->groups[to] = later;
}

/* A write that the tape does not see leaves the target its history, which a new tensor would not have. */
static bool is_private(const struct liveness *liveness, const struct program_node *node) {
    int64_t target = var_slot(liveness->program, node->into[0]);
    struct last_uses uses = liveness->groups[leader_of(liveness->leaders, target)];
    return uses.second <= node->position && (uses.member == target || uses.latest <= node->position) &&
           !(node->public.no_grad && uses.recorded);
}

/* A later as_strided may reach all of the target's storage. */
static bool can_stand_for(const struct tensor *result, const struct tensor *target) {
    return result && target && array_same_kind(&result->array, &target->array) &&
           array_same_layout(&result->array, &target->array) && fills_storage(target);
}

/* For each id, whether the node gives a tensor like its target. Those that depend on values stay false. */
static bool *find_like_targets(tn_program *handle, int64_t id_count) {
    bool *alike = heap_zeroed((size_t)id_count, sizeof *alike);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct frame examples;
    if (find_examples(handle, &examples) && alike)
        FOR_EACH_NODE(node, examples.program) {
            tn_tensor *fresh = node->public.into ? example_if_not_written(&examples, node->public.id) : NULL;
            if (fresh)
                alike[node->public.id] =
                    can_stand_for(tensor_use(fresh, "program_optimize"),
                                  tensor_use(example_of(&examples, node->into[0]), "program_optimize"));
        }
    frame_end(&examples);
    tn_scope_end(scope);
    return alike;
}

static void remove_write(tn_program *handle, struct liveness *liveness, struct program_node *node) {
    tn_variable target = node->into[0];
    int64_t *last_use = liveness->last_use, slot = var_slot(liveness->program, target);
    node_stop_writing(program_get(handle, "program_optimize"), node);
    tn_program_replace_uses(handle, target, (tn_variable){node->public.id, 0});
    if (last_use[slot] > last_use[node->first_slot])
        last_use[node->first_slot] = last_use[slot];
}

static void remove_private_writes(tn_program *handle, struct liveness *liveness, const bool *alike) {
    const struct program *program = liveness->program;
    FOR_EACH_NODE(node, program) {
        liveness->position = node->position;
        visit_vars(node, note_use, liveness);
    }
    liveness->position = INT64_MAX;
    for (int64_t i = 0; i < program->output_count; i++)
        if (program->outputs[i].var.node)
            note_use(&program->outputs[i].var, liveness);
    FOR_EACH_NODE(node, program) {
        if (node->public.into && alike[node->public.id] && !may_alias(node) && is_private(liveness, node))
            remove_write(handle, liveness, node);
        for (int64_t slot = node->first_slot; slot < node->first_slot + node->public.result_count; slot++)
            liveness->groups[slot] = node->entry
                                         ? (struct last_uses){liveness->last_use[slot], 0, slot, !node->public.no_grad}
                                         : (struct last_uses){INT64_MAX, INT64_MAX, slot, true};
        visit_aliases(program, node, join_live_groups, liveness);
    }
}

static bool does_nothing(const struct program_node *node) {
    return node->entry && strstr(node->entry->schema.label, "dropout") && node->public.result_count == 1 &&
           training_flag(node) == 0 && node->args[0].count == 1 &&
           (!node->public.into || same_var(node->into[0], node->args[0].vars[0]));
}

bool remove_writes(tn_program *handle) {
    struct program *program = program_use(handle, "program_optimize");
    if (!program)
        return false;
    bool any = false;
    FOR_EACH_NODE(node, program) {
        if (does_nothing(node) && node->public.into)
            node_stop_writing(program, node);
        if (does_nothing(node))
            tn_program_replace_uses(handle, (tn_variable){node->public.id, 0}, node->args[0].vars[0]);
        any |= node->public.into != NULL;
    }
    if (tn_program_prune(handle) != TN_OK || !any)
        return !pending_error();
    size_t count = (size_t)program->slot_count;
    struct liveness liveness = {program, separate_groups(program->slot_count),
                                heap_zeroed(count, sizeof *liveness.groups), heap_zeroed(count, sizeof(int64_t)), 0};
    bool *alike = find_like_targets(handle, program->id_count);
    if (alike && liveness.leaders && liveness.groups && liveness.last_use)
        remove_private_writes(handle, &liveness, alike);
    free(alike);
    free(liveness.leaders);
    free(liveness.groups);
    free(liveness.last_use);
    return !pending_error();
}
