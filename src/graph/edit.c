/* Adding, changing and removing nodes. Each edit allocates and checks first, so one that fails changes nothing. */
#include "core/caller.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "graph/operands.h"

#include <stdio.h>

static const tn_variable no_var = {0, 0};

/* ---- Who uses what ---- */

static bool reserve_users(struct program_node *node, int64_t more) {
    int32_t *users = heap_reserve(node->users, &node->user_capacity, node->user_count + more, sizeof *users);
    node->users = users ? users : node->users;
    return users != NULL;
}

static void drop_user(struct program_node *node, int32_t user) {
    int64_t at = node->user_count - 1;
    while (node->users[at] != user)
        at--;
    node->users[at] = node->users[--node->user_count];
}

/* Notes that a node, or with 0 an output, names these variables; or on failure notes nothing. */
static bool add_uses(struct program *program, const tn_variable *vars, int64_t count, int32_t user) {
    int64_t done = 0;
    for (; done < count; done++) {
        struct program_node *used = program->nodes[vars[done].node];
        if (used && !reserve_users(used, 1))
            break;
        if (used)
            used->users[used->user_count++] = user;
    }
    for (int64_t i = 0; done < count && i < done; i++)
        if (vars[i].node)
            drop_user(program->nodes[vars[i].node], user);
    return done == count;
}

static void drop_uses(struct program *program, const tn_variable *vars, int64_t count, int32_t user) {
    for (int64_t i = 0; i < count; i++)
        if (vars[i].node)
            drop_user(program->nodes[vars[i].node], user);
}

static void drop_runs(struct program *program, struct program_node *node, int runs) {
    for (int run = 0; run < runs; run++) {
        int64_t count;
        const tn_variable *vars = run_vars(node, run, &count);
        drop_uses(program, vars, count, node->public.id);
    }
}

static int compare_ids(const void *a, const void *b) {
    return compare_numbers(*(const int32_t *)a, *(const int32_t *)b);
}

/* Calls `visit` once for each place that names the variable, with the id of its node or 0. It may drop that use. */
static void visit_uses(struct program *program, tn_variable var,
                       void (*visit)(tn_variable *use, int32_t user, void *data), void *data) {
    const struct program_node *node = program->nodes[var.node];
    int64_t count = node->user_count;
    int32_t *users = count > 0 ? heap_alloc((size_t)count * sizeof *users) : NULL;
    if (!users)
        return;
    qsort(memcpy(users, node->users, (size_t)count * sizeof *users), (size_t)count, sizeof *users, compare_ids);
    for (int64_t at = count - 1; at >= 0; at--) {
        struct program_node *user = program->nodes[users[at]];
        if (at > 0 && users[at] == users[at - 1])
            continue;
        for (int64_t i = 0; !user && i < program->output_count; i++)
            if (same_var(program->outputs[i].var, var))
                visit(&program->outputs[i].var, 0, data);
        for (int run = 0; user && run < run_count(user); run++) {
            int64_t length;
            tn_variable *vars = run_vars(user, run, &length);
            for (int64_t i = 0; i < length; i++)
                if (same_var(vars[i], var))
                    visit(&vars[i], users[at], data);
        }
    }
    free(users);
}

static void count_use(tn_variable *use, int32_t user, void *count) {
    (void)use, (void)user;
    ++*(int64_t *)count;
}

int64_t tn_program_use_count(tn_program *handle, tn_variable var) {
    struct program *program = program_use(handle, "program_use_count");
    if (!program || !check_var(program, var, INT64_MAX, "program_use_count"))
        return -1;
    const struct program_node *node = program->nodes[var.node];
    int64_t count = node->public.result_count == 1 ? node->user_count : 0;
    if (node->public.result_count > 1)
        visit_uses(program, var, count_use, &count);
    return pending_error() ? -1 : count;
}

struct replacement {
    struct program *program;
    tn_variable var;
};

static void replace_use(tn_variable *use, int32_t user, void *data) {
    const struct replacement *replacement = data;
    struct program_node **nodes = replacement->program->nodes, *maker = nodes[replacement->var.node];
    if (user && nodes[user]->position <= maker->position)
        return;
    drop_user(nodes[use->node], user);
    maker->users[maker->user_count++] = user;
    *use = replacement->var;
}

tn_status tn_program_replace_uses(tn_program *handle, tn_variable old, tn_variable replacement) {
    const char *caller = "program_replace_uses";
    struct program *program = program_use(handle, caller);
    if (program && check_var(program, old, INT64_MAX, caller) && check_var(program, replacement, INT64_MAX, caller) &&
        reserve_users(program->nodes[replacement.node], program->nodes[old.node]->user_count + 1))
        visit_uses(program, old, replace_use, &(struct replacement){program, replacement});
    return pending_error();
}

/* ---- The order of nodes ---- */

#define SPACING (INT64_C(1) << 32)

/* A position between a node, which may be 0, and the next. Sources and calls are spaced apart in ranges of their own,
   so adding to the end of either leaves room. */
static int64_t position_after(struct program *program, int32_t id, bool is_source) {
    const struct program_node *previous = program->nodes[id];
    const struct program_node *next = program->nodes[previous ? previous->public.next : program->first];
    if (is_source)
        return previous ? previous->position + 1 : INT64_MIN;
    int64_t low = previous && previous->entry ? previous->position : 0;
    if (next && next->position - low < 2) {
        int64_t position = 0;
        FOR_EACH_NODE(node, program)
        node->position = node->entry ? position += SPACING : node->position;
        low = previous && previous->entry ? previous->position : 0;
    }
    int64_t half = next ? (next->position - low) / 2 : SPACING;
    return low + (next && half > 1 << 16 ? 1 << 16 : half);
}

void node_free(struct program_node *node) {
    if (!node)
        return;
    for (int arg = 0; arg < node->public.arg_count; arg++)
        operand_release(&node->rooms[arg]);
    if (!node->tensor)
        free((char *)node->public.name);
    object_release(node->tensor);
    free(node->users);
    free(node);
}

static struct program_node *node_alloc(struct program *program, tn_node_kind kind, int arg_count, int32_t previous) {
    size_t bytes = sizeof(struct program_node) + (size_t)arg_count * (sizeof(tn_operand) + sizeof(struct operand_room));
    struct program_node **nodes =
        pending_error() ? NULL
                        : heap_reserve(program->nodes, &program->id_capacity, program->id_count + 1, sizeof *nodes);
    program->nodes = nodes ? nodes : program->nodes;
    struct program_node *node = nodes ? heap_zeroed(1, bytes) : NULL;
    if (!node)
        return NULL;
    node->public = (tn_node){.id = program->next_id ? program->next_id : (int32_t)program->id_count,
                             .previous = previous,
                             .kind = kind,
                             .args = node->args,
                             .arg_count = arg_count,
                             .result_count = 1};
    node->rooms = (struct operand_room *)(node->args + arg_count);
    node->position = position_after(program, previous, kind != TN_NODE_CALL);
    return node;
}

/* Takes over the node, and frees it if an error is pending. */
static tn_variable link_node(struct program *program, struct program_node *node) {
    if (node && (program->slot_count > MAX_PROGRAM_VARS || program->id_count > MAX_PROGRAM_VARS))
        tn_error_set(TN_ERROR_ARGUMENT, "a program can have at most %d nodes and as many results", MAX_PROGRAM_VARS);
    int runs = 0;
    while (node && runs < run_count(node) && !pending_error()) {
        int64_t count;
        const tn_variable *vars = run_vars(node, runs, &count);
        runs += add_uses(program, vars, count, node->public.id);
    }
    if (!node || pending_error()) {
        drop_runs(program, node, runs);
        node_free(node);
        return no_var;
    }
    tn_node *added = &node->public;
    int32_t *link = added->previous ? &program->nodes[added->previous]->public.next : &program->first;
    added->next = *link;
    *link = added->id;
    *(added->next ? &program->nodes[added->next]->public.previous : &program->last) = added->id;
    program->last_source = added->kind == TN_NODE_CALL ? program->last_source : added->id;
    program->nodes[added->id] = node;
    program->id_count += added->id == program->id_count;
    program->next_id = 0;
    node->first_slot = program->slot_count;
    program->slot_count += added->result_count;
    return (tn_variable){added->id, 0};
}

/* ---- Inputs and state ---- */

static bool read_spec(tn_input_spec *spec, const tn_input_spec *given, const char *caller) {
    *spec = (tn_input_spec){.size = sizeof *spec};
    struct layout layout;
    if (!require_pointer(given, caller, "spec") || !options_read(spec, sizeof *spec, given, caller) ||
        !dims_check(&spec->shape, caller) ||
        !layout_init(&layout, spec->shape.count, spec->shape.at, spec->dtype, spec->device, caller))
        return false;
    for (int d = 0; spec->ranges && d < spec->shape.count; d++)
        if (spec->shape.at[d] < spec->ranges[d].least || spec->shape.at[d] > spec->ranges[d].most)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: the example's size %lld is not from %lld to %lld", caller,
                         (long long)spec->shape.at[d], (long long)spec->ranges[d].least,
                         (long long)spec->ranges[d].most);
    return !pending_error();
}

static void set_spec(struct program_node *node, const tn_input_spec *spec) {
    node->spec = *spec;
    node->spec.size = sizeof *spec;
    if (spec->ranges)
        node->spec.ranges = memmove(node->ranges, spec->ranges, (size_t)spec->shape.count * sizeof *spec->ranges);
    node->public.input = &node->spec;
}

tn_variable tn_program_add_input(tn_program *handle, const char *name, const tn_input_spec *given) {
    struct program *program = program_use(handle, "program_add_input");
    tn_input_spec spec;
    if (!program || !read_spec(&spec, given, "program_add_input"))
        return no_var;
    int32_t *inputs = heap_reserve(program->inputs, &program->input_capacity, program->input_count + 1, sizeof *inputs);
    program->inputs = inputs ? inputs : program->inputs;
    struct program_node *node = node_alloc(program, TN_NODE_INPUT, 0, program->last_source);
    char made_up[32];
    snprintf(made_up, sizeof made_up, "input_%lld", (long long)program->input_count);
    if (node) {
        node->public.name = heap_string(name ? name : made_up);
        set_spec(node, &spec);
    }
    tn_variable var = link_node(program, node);
    if (var.node)
        program->inputs[program->input_count++] = var.node;
    return var;
}

tn_status tn_program_set_input(tn_program *program, int64_t index, const tn_input_spec *given) {
    NAME_HANDLE_ERRORS();
    const tn_node *node = pending_error() ? NULL : tn_program_input(program, index);
    tn_input_spec spec;
    if (node && read_spec(&spec, given, "program_set_input"))
        set_spec((struct program_node *)node, &spec);
    return pending_error();
}

tn_variable tn_program_add_state(tn_program *handle, tn_node_kind kind, const char *name, tn_tensor *given) {
    const char *caller = "program_add_state";
    struct program *program = program_use(handle, caller);
    struct tensor *tensor = tensor_use(given, caller);
    if (!program || !tensor)
        return no_var;
    char made_up[32];
    while (!name) {
        program->last_made_up =
            program->last_made_up < program->id_count ? program->id_count : program->last_made_up + 1;
        int length = snprintf(made_up, sizeof made_up, "_tensor_%lld", (long long)program->last_made_up);
        name = names_find(&program->names, made_up, (size_t)length) < 0 ? made_up : NULL;
    }
    if (kind < TN_NODE_PARAMETER || kind > TN_NODE_CONSTANT)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a kind of state", caller, (int)kind);
    else if (names_find(&program->names, name, strlen(name)) >= 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the name \"%s\" is taken", caller, name);
    struct program_node *node = node_alloc(program, kind, 0, program->last_source);
    if (!node)
        return no_var;
    node->tensor = object_retain(tensor);
    const char *kept = node->public.name = names_add(&program->names, name, node->public.id);
    tn_variable var = link_node(program, node);
    name_move(kept, var.node ? var.node : -1);
    return var;
}

/* ---- Calls ---- */

static const tn_node_options default_options = {.size = sizeof default_options};

void tn_node_options_init(tn_node_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

static bool check_call(tn_program *handle, const struct op_entry *entry, const tn_operand *args, int arg_count,
                       const tn_node_options *options) {
    const struct schema *schema = &entry->schema;
    const tn_node *before = tn_program_node(handle, options->before);
    if (arg_count < 0 || arg_count > schema->arg_count || (arg_count > 0 && !args))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: takes at most %d arguments, but got %d%s", schema->name, schema->arg_count,
                     arg_count, args ? "" : " at NULL");
    else if (options->item_count < 0 || options->item_count > (schema->returns_list ? MAX_NODE_RESULTS : 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot give %d items", schema->name, options->item_count);
    else if (options->into &&
             (schema->returns_list || schema->returns_bool || schema->result_count == 0 || entry->op.tags & TN_OP_VIEW))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot write its results to other tensors", schema->name);
    else if (before && before->kind != TN_NODE_CALL)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a call cannot go before an input or state", schema->name);
    return !pending_error();
}

tn_variable tn_program_add_call(tn_program *handle, const tn_op *op, const tn_operand *args, int arg_count,
                                const tn_node_options *given) {
    const char *caller = "program_add_call";
    struct program *program = program_use(handle, caller);
    const struct op_entry *entry = program ? op_entry_get(op, caller) : NULL;
    tn_node_options options = default_options;
    if (!entry || !options_read(&options, sizeof options, given, caller) ||
        !check_call(handle, entry, args, arg_count, &options))
        return no_var;
    int32_t previous = options.before ? program->nodes[options.before]->public.previous : program->last;
    struct program_node *node = node_alloc(program, TN_NODE_CALL, entry->schema.arg_count, previous);
    if (!node)
        return no_var;
    node->entry = entry;
    node->public.op = entry->descriptor;
    node->public.no_grad = options.no_grad;
    node->public.name = options.name ? heap_string(options.name) : NULL;
    node->public.result_count = entry->schema.returns_list ? options.item_count : entry->schema.result_count;
    for (int arg = 0; arg < entry->schema.arg_count && !pending_error(); arg++) {
        node->args[arg] = arg < arg_count ? args[arg] : (tn_operand){0};
        operand_keep(program, node, arg, &node->args[arg], &node->rooms[arg]);
    }
    for (int i = 0; options.into && i < node->public.result_count; i++)
        if (check_var(program, options.into[i], node->position, entry->schema.name))
            node->into[i] = options.into[i];
    node->public.into = options.into ? node->into : NULL;
    return link_node(program, node);
}

tn_status tn_program_add_output(tn_program *handle, const char *name, tn_variable var) {
    struct program *program = program_use(handle, "program_add_output");
    if (!program || (var.node && !check_var(program, var, INT64_MAX, "program_add_output")))
        return pending_error();
    struct program_output *outputs =
        heap_reserve(program->outputs, &program->output_capacity, program->output_count + 1, sizeof *outputs);
    program->outputs = outputs ? outputs : program->outputs;
    char *kept = name ? heap_string(name) : NULL;
    if (outputs && !pending_error() && add_uses(program, &var, 1, 0))
        outputs[program->output_count++] = (struct program_output){var, kept};
    else
        free(kept);
    return pending_error();
}

static struct program_node *node_to_edit(tn_program *program, int32_t id, const char *caller) {
    const tn_node *node = program_use(program, caller) ? tn_program_node(program, id) : NULL;
    if (!node)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: there is no node %d", caller, id);
    return (struct program_node *)node;
}

tn_status tn_program_set_arg(tn_program *handle, int32_t id, int arg, tn_operand operand) {
    struct program_node *node = node_to_edit(handle, id, "program_set_arg");
    if (!node)
        return pending_error();
    if (arg < 0 || arg >= node->public.arg_count)
        return tn_error_set(TN_ERROR_INDEX, "program_set_arg: node %d has no argument %d", id, arg);
    struct program *program = program_get(handle, "program_set_arg");
    struct operand_room room, unused;
    if (operand_keep(program, node, arg, &operand, &room) && add_uses(program, operand.vars, operand.count, id)) {
        drop_uses(program, node->args[arg].vars, node->args[arg].count, id);
        unused = node->rooms[arg];
        node->rooms[arg] = room;
        node->args[arg] = operand;
    } else {
        unused = room;
    }
    operand_release(&unused);
    return pending_error();
}

void node_stop_writing(struct program *program, struct program_node *node) {
    drop_uses(program, node->into, node->public.result_count, node->public.id);
    node->public.into = NULL;
}

/* ---- Removing ---- */

tn_status tn_program_remove(tn_program *handle, int32_t id) {
    struct program_node *node = node_to_edit(handle, id, "program_remove");
    if (!node)
        return pending_error();
    if (node->user_count > 0 || node->public.kind == TN_NODE_INPUT)
        return tn_error_set(TN_ERROR_STATE, "program_remove: node %d is %s", id,
                            node->user_count ? "in use" : "an input");
    struct program *program = program_get(handle, "program_remove");
    int32_t previous = node->public.previous, next = node->public.next;
    *(previous ? &program->nodes[previous]->public.next : &program->first) = next;
    *(next ? &program->nodes[next]->public.previous : &program->last) = previous;
    program->last_source = program->last_source == id ? previous : program->last_source;
    program->nodes[id] = NULL;
    if (node->tensor)
        name_move(node->public.name, -1);
    drop_runs(program, node, run_count(node));
    node_free(node);
    return TN_OK;
}

tn_status tn_program_prune(tn_program *handle) {
    const struct program *program = program_use(handle, "program_prune");
    for (int32_t id = program ? program->last : 0; program && id;) {
        const struct program_node *node = program->nodes[id];
        id = node->public.previous;
        if (node->user_count == 0 && node->public.kind != TN_NODE_INPUT && !has_effects(node))
            tn_program_remove(handle, node->public.id);
    }
    return pending_error();
}
