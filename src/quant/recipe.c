/* Finding the steps of a recipe, and choosing the values that are bytes.

   A value is bytes only if a step makes it and every user takes bytes. So no value is ever rounded just to be turned
   back into reals, and a program needs no separate calls to quantize or dequantize: products do both. */
#include "quant/recipe.h"
#include "core/heap.h"
#include "graph/nodes.h"
#include "quant/survey.h"

/* What is known of the first result of a node. */
struct value {
    bool claimed; /* the node is in a step */
    bool bytes;
    int64_t takers, residual_takers; /* uses that can take bytes */
    int32_t leader;                  /* another id with the same range; or 0 */
    int32_t range;                   /* for one with no leader */
};

struct planner {
    tn_program *program;
    const struct settings *settings;
    struct survey survey;
    struct value *values; /* by id */
    struct recipe *recipe;
};

static const tn_node *node_at(const struct planner *planner, int32_t id) {
    return tn_program_node(planner->program, id);
}

static const struct fact *arg_fact(const struct planner *planner, const tn_node *node, int arg) {
    return fact_of(&planner->survey, arg_var(node, arg));
}

static const struct fact *result_fact(const struct planner *planner, int32_t id) {
    return fact_of(&planner->survey, result_of(id));
}

static bool is_activation(const struct fact *fact) {
    return fact->dtype == TN_FLOAT32 && !fact->fixed && !fact->written;
}

static bool is_fixed_or_none(const struct planner *planner, const tn_node *node, int arg) {
    return node->args[arg].value.kind == TN_VALUE_NONE || arg_fact(planner, node, arg)->fixed;
}

/* ---- The calls that steps are made of ---- */

static bool is_convolution(const struct planner *planner, const tn_node *node) {
    bool named_padding = CALLS(node, "conv1d.padding", "conv2d.padding", "conv3d.padding");
    if (!named_padding && !CALLS(node, "conv1d", "conv2d", "conv3d") &&
        !(is_call_of(node, "convolution") && is_literal(*tn_node_arg(node, "transposed"), false)))
        return false;
    const struct fact *input = arg_fact(planner, node, 0);
    int64_t rank = arg_fact(planner, node, 1)->shape.count;
    return rank >= 3 && rank <= 5 && (input->dtype == TN_DTYPE_AUTO || input->shape.count == rank) &&
           (!named_padding || tn_node_arg(node, "dilation")->count == 0);
}

static bool is_fixed_norm(const struct planner *planner, const tn_node *node) {
    if (!CALLS(node, "batch_norm", "native_batch_norm", "_native_batch_norm_legit_no_training"))
        return false;
    for (int32_t i = 1; i < node->result_count; i++)
        if (tn_program_use_count(planner->program, (tn_variable){node->id, i}) > 0)
            return false;
    int training = find_arg(node, "training");
    return (training < 0 || is_literal(node->args[training], false)) && tn_node_arg(node, "eps")->count == 0 &&
           is_activation(arg_fact(planner, node, 0)) && is_fixed_or_none(planner, node, 1) &&
           is_fixed_or_none(planner, node, 2) && arg_fact(planner, node, 3)->fixed && arg_fact(planner, node, 4)->fixed;
}

static bool is_sum(const struct planner *planner, const tn_node *node) {
    return is_call_of(node, "add.Tensor") && is_literal(node->args[2], 1) &&
           is_activation(arg_fact(planner, node, 0)) && is_activation(arg_fact(planner, node, 1));
}

static const char *activation_of(const tn_node *node) {
    if (is_call_of(node, "relu"))
        return "relu";
    bool bounded =
        CALLS(node, "hardtanh", "clamp.Tensor") && is_literal(node->args[1], 0) && is_literal(node->args[2], 6);
    return bounded || is_call_of(node, "relu6") ? "relu6" : NULL;
}

static bool carries_range(const struct planner *planner, const tn_node *node) {
    tn_dims shape = result_fact(planner, node->id)->shape;
    if (is_call_of(node, "avg_pool2d") && tn_node_arg(node, "divisor_override")->value.kind != TN_VALUE_NONE)
        return false;
    /* The mean of a whole plane has a far narrower range than its input, and so is better taken in reals. */
    if (CALLS(node, "avg_pool2d", "adaptive_avg_pool2d"))
        return shape.count == 4 && shape.at[2] * shape.at[3] > 1;
    if (is_call_of(node, "max_pool2d"))
        return shape.count == 4;
    /* A moving average over several tensors in turn would fit none of them. */
    if (is_call_of(node, "cat"))
        return planner->settings->activation.kind != TN_OBSERVER_MOVING_AVERAGE &&
               planner->settings->form != FORM_AWARE;
    return CALLS(node, "relu", "view", "_unsafe_view", "reshape", "flatten.using_ints", "unflatten.int", "squeeze",
                 "squeeze.dim", "squeeze.dims", "unsqueeze", "permute", "transpose.int", "t", "slice.Tensor",
                 "select.int", "contiguous", "clone", "alias", "detach", "dropout", "feature_dropout");
}

/* ---- Steps ---- */

/* The one call that uses the step's result so far, if it is free to join. */
static const tn_node *follower(const struct planner *planner, const struct step *step) {
    const tn_node *next = only_user(planner->program, result_of(step->last));
    return next && !planner->values[next->id].claimed && is_activation(result_fact(planner, next->id)) ? next : NULL;
}

static void join_activation(const struct planner *planner, struct step *step) {
    const tn_node *next = follower(planner, step);
    if (activation_of(next)) {
        step->activation = activation_of(next);
        step->last = next->id;
    }
}

static void join_followers(const struct planner *planner, struct step *step) {
    const tn_node *next = follower(planner, step);
    tn_dims shape = result_fact(planner, step->first)->shape;
    if (next && (step->kind == STEP_CONV || shape.count == 2) && is_fixed_norm(planner, next)) {
        step->last = step->norm = next->id;
        next = follower(planner, step);
    }
    if (next && is_sum(planner, next)) {
        step->residual_arg = arg_var(next, 0).node == step->last;
        if (tn_dims_equal(arg_fact(planner, next, step->residual_arg)->shape, shape))
            step->last = step->sum = next->id;
    }
    join_activation(planner, step);
}

/* That of the state which a weight is computed from. */
static const char *path_of(const struct planner *planner, tn_variable weight) {
    const tn_node *node = node_at(planner, weight.node);
    while (node->op && node->arg_count > 0 && node->args[0].count > 0 && node->args[0].vars[0].node)
        node = node_at(planner, node->args[0].vars[0].node);
    return node->op ? tn_op_name(node->op) : node->name;
}

/* For a step whose kind is a product or a lookup. */
static bool take_weight(const struct planner *planner, const tn_node *node, struct step *step) {
    const struct settings *settings = planner->settings;
    const struct fact *weight = arg_fact(planner, node, weight_arg(step));
    const struct fact *input = arg_fact(planner, node, !weight_arg(step));
    bool fits = step->kind == STEP_LOOKUP ? can_look_up(weight->shape, weight->dtype)
                                          : can_multiply(settings->form, weight->shape, weight->dtype);
    if (!fits || !weight->fixed || input->fixed || (is_product(step) && !is_fixed_or_none(planner, node, 2)))
        return false;
    const char *path = path_of(planner, arg_var(node, weight_arg(step)));
    if (is_excluded(settings, path))
        return false;
    step->path = heap_string(path);
    /* A joined op runs in the place of its last call, so what it reads must last until then. */
    if (is_product(step) && settings->form != FORM_WEIGHTS && !is_balanced(settings->weights, weight->shape) &&
        !input->written && is_activation(result_fact(planner, node->id)))
        join_followers(planner, step);
    return step->path != NULL;
}

static bool find_step(const struct planner *planner, const tn_node *node, struct step *step) {
    *step = (struct step){.first = node->id, .last = node->id, .activation = "none"};
    if (node->arg_count == 0 || node->args[0].count == 0)
        return false;
    if (CALLS(node, "linear", "embedding") || is_convolution(planner, node)) {
        step->kind = is_call_of(node, "linear") ? STEP_LINEAR : is_call_of(node, "embedding") ? STEP_LOOKUP : STEP_CONV;
        return take_weight(planner, node, step);
    }
    if (!has_observers(planner->settings->form) || node->result_count == 0 ||
        !is_activation(result_fact(planner, node->id)))
        return false;
    step->kind = is_sum(planner, node) ? STEP_ADD : is_fixed_norm(planner, node) ? STEP_NORM : STEP_CARRY;
    if (step->kind == STEP_CARRY)
        return carries_range(planner, node);
    join_activation(planner, step);
    return true;
}

/* Gives how many have weights. */
static int64_t find_steps(const struct planner *planner) {
    struct recipe *recipe = planner->recipe;
    int64_t weights = 0;
    for (const tn_node *node = tn_program_first(planner->program); node && !pending_error();
         node = node_at(planner, node->next)) {
        struct step *steps = heap_reserve(recipe->steps, &recipe->capacity, recipe->count + 1, sizeof *steps);
        recipe->steps = steps ? steps : recipe->steps;
        if (!steps || planner->values[node->id].claimed || !find_step(planner, node, &steps[recipe->count]))
            continue;
        const struct step *step = &steps[recipe->count++];
        planner->values[step->norm].claimed = planner->values[step->sum].claimed = true;
        planner->values[step->last].claimed = true;
        weights += step->path != NULL;
    }
    return weights;
}

/* ---- Bytes ---- */

/* Entry 0 stands for every variable that no step can make. */
static struct value *value_of(const struct planner *planner, tn_variable var) {
    return &planner->values[var.result == 0 ? var.node : 0];
}

static int64_t operand_count(const struct planner *planner, const struct step *step) {
    if (step->kind == STEP_LOOKUP)
        return 0;
    return step->kind == STEP_ADD || step->sum ? 2 : node_at(planner, step->first)->args[0].count;
}

static struct value *operand_at(const struct planner *planner, const struct step *step, int64_t index) {
    const tn_node *first = node_at(planner, step->first);
    if (index == 1 && step->sum)
        return value_of(planner, arg_var(node_at(planner, step->sum), step->residual_arg));
    return value_of(planner, step->kind == STEP_ADD ? arg_var(first, (int)index) : first->args[0].vars[index]);
}

static void count_takers(const struct planner *planner) {
    for (int64_t id = 0; id < planner->survey.program->id_count; id++)
        planner->values[id].takers = planner->values[id].residual_takers = 0;
    FOR_EACH_NODE(node, planner->survey.program)
    if (is_call_of(&node->public, "sym_size.int"))
        value_of(planner, arg_var(&node->public, 0))->takers++;
    for (const struct step *step = planner->recipe->steps; step < planner->recipe->steps + planner->recipe->count;
         step++) {
        for (int64_t i = 0; i < operand_count(planner, step); i++)
            operand_at(planner, step, i)->takers += is_product(step) || planner->values[step->last].bytes;
        if (step->sum)
            operand_at(planner, step, 1)->residual_takers++;
    }
}

static bool can_stay_bytes(const struct planner *planner, const struct step *step) {
    const struct value *value = &planner->values[step->last];
    if (value->takers != tn_program_use_count(planner->program, result_of(step->last)))
        return false;
    /* A residual may as well be exact. */
    if (is_product(step))
        return value->takers > value->residual_takers;
    for (int64_t i = 0; i < operand_count(planner, step); i++)
        if (!operand_at(planner, step, i)->bytes)
            return false;
    return true;
}

/* Starts with all that could be bytes, and withdraws those that cannot until the rest agree. */
static void choose_bytes(const struct planner *planner) {
    const struct step *steps = planner->recipe->steps, *end = steps + planner->recipe->count;
    for (const struct step *step = steps; step < end; step++)
        planner->values[step->last].bytes =
            step->kind != STEP_LOOKUP && is_activation(result_fact(planner, step->last));
    for (bool changed = true; changed && !pending_error();) {
        changed = false;
        count_takers(planner);
        for (const struct step *step = steps; step < end; step++) {
            if (planner->values[step->last].bytes && !can_stay_bytes(planner, step)) {
                planner->values[step->last].bytes = false;
                changed = true;
            }
        }
    }
}

static void drop_real_steps(const struct planner *planner) {
    struct recipe *recipe = planner->recipe;
    int64_t kept = 0;
    for (int64_t i = 0; i < recipe->count; i++)
        if (recipe->steps[i].path || planner->values[recipe->steps[i].last].bytes)
            recipe->steps[kept++] = recipe->steps[i];
    recipe->count = kept;
}

/* ---- Ranges ---- */

static struct value *leader_of(const struct planner *planner, struct value *value) {
    while (value->leader)
        value = &planner->values[value->leader];
    return value;
}

static int32_t range_of(const struct planner *planner, struct value *value) {
    struct value *leader = leader_of(planner, value);
    if (value->bytes && leader->range == NO_RANGE)
        leader->range = ++planner->recipe->range_count;
    return leader->range;
}

static void number_ranges(const struct planner *planner) {
    struct step *steps = planner->recipe->steps, *end = steps + planner->recipe->count;
    for (const struct step *step = steps; step < end; step++) {
        for (int64_t i = 0; step->kind == STEP_CARRY && i < operand_count(planner, step); i++) {
            struct value *from = leader_of(planner, &planner->values[step->last]);
            struct value *to = leader_of(planner, operand_at(planner, step, i));
            from->leader = from == to ? 0 : (int32_t)(to - planner->values);
        }
    }
    for (struct step *step = steps; step < end; step++) {
        if (step->kind == STEP_LOOKUP)
            continue;
        step->real_input = !operand_at(planner, step, 0)->bytes;
        step->input_range =
            step->real_input ? ++planner->recipe->range_count : range_of(planner, operand_at(planner, step, 0));
        if (step->kind == STEP_ADD || step->sum)
            step->other_range = range_of(planner, operand_at(planner, step, 1));
        step->output_range = range_of(planner, &planner->values[step->last]);
    }
}

/* ---- Strides. A quantized convolution gives its channels last, and most ops pass that order on. ---- */

static void keep_strides_if_needed(const struct planner *planner) {
    bool needed = false;
    FOR_EACH_NODE(node, planner->survey.program) {
        const struct fact *result = node->public.result_count > 0 ? result_fact(planner, node->public.id) : NULL;
        needed |=
            result && node->entry && !result->fixed &&
            (strstr(node->entry->schema.name, "as_strided") || strstr(node->entry->schema.name, "view_as_complex") ||
             is_call_of(&node->public, "view.dtype") || (result->written && (node->entry->op.tags & TN_OP_VIEW)));
    }
    for (struct step *step = planner->recipe->steps; step < planner->recipe->steps + planner->recipe->count; step++)
        step->make_contiguous = needed && step->kind == STEP_CONV && step->output_range == NO_RANGE &&
                                result_fact(planner, step->last)->contiguous;
}

bool make_recipe(struct recipe *recipe, tn_program *program, const struct settings *settings) {
    *recipe = (struct recipe){.form = settings->form, .weights = settings->weights};
    struct planner planner = {program, settings, take_survey(program, settings->caller), NULL, recipe};
    if (planner.survey.facts)
        planner.values = heap_zeroed((size_t)planner.survey.program->id_count, sizeof *planner.values);
    if (planner.values && check_choice(settings, find_steps(&planner))) {
        if (has_observers(settings->form)) {
            choose_bytes(&planner);
            drop_real_steps(&planner);
            number_ranges(&planner);
        }
        keep_strides_if_needed(&planner);
    }
    free(planner.values);
    free(planner.survey.facts);
    return !pending_error();
}

void recipe_free(const struct recipe *recipe) {
    for (int64_t i = 0; i < recipe->count; i++)
        free(recipe->steps[i].path);
    free(recipe->steps);
}
