/* Turning training off, and giving products and pooling one spelling each. */
#include "quant/normalize.h"
#include "graph/nodes.h"
#include "quant/survey.h"

#include <stdlib.h>

/* ---- Eval mode ---- */

static bool counts_batches(tn_program *program, const tn_node *node) {
    const tn_node *target = node->into ? tn_program_node(program, node->into[0].node) : NULL;
    const char *dot = target && target->kind == TN_NODE_BUFFER ? strrchr(target->name, '.') : NULL;
    return target && target->kind == TN_NODE_BUFFER && strcmp(dot ? dot + 1 : target->name, "num_batches_tracked") == 0;
}

static void stop_training(tn_program *program, const tn_node *node) {
    static const char *const flags[] = {"train", "training", "use_input_stats"};
    int statistics = find_arg(node, "running_mean"), rate = find_arg(node, "dropout_p");
    /* A norm that keeps no statistics always takes its input's. */
    if (strstr(tn_op_name(node->op), "norm") && (statistics < 0 || !arg_var(node, statistics).node))
        return;
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        if (find_arg(node, flags[i]) >= 0)
            tn_program_set_arg(program, node->id, find_arg(node, flags[i]), LITERAL(bool, false));
    if (rate >= 0)
        tn_program_set_arg(program, node->id, rate, LITERAL(float, 0));
}

bool switch_to_evaluation(tn_program *handle, const char *caller) {
    const struct program *program = program_use(handle, caller);
    for (int32_t id = program ? program->first : 0; id && !pending_error();) {
        const tn_node *node = &program->nodes[id]->public;
        id = node->next;
        if (counts_batches(handle, node)) {
            tn_program_replace_uses(handle, result_of(node->id), node->into[0]);
            tn_program_remove(handle, node->id);
        } else if (node->op) {
            stop_training(handle, node);
        }
    }
    return !pending_error();
}

/* ---- Spellings ---- */

static bool is_fixed_matrix(const struct survey *survey, tn_variable var) {
    return fact_of(survey, var)->fixed && fact_of(survey, var)->shape.count == 2;
}

/* x W + b as a call of linear; or no variable. */
static tn_variable as_linear(struct site site, const struct survey *survey, const tn_node *node) {
    bool has_bias = is_call_of(node, "addmm");
    if ((!has_bias && !CALLS(node, "mm", "matmul")) || !is_fixed_matrix(survey, arg_var(node, has_bias + 1)))
        return result_of(0);
    tn_variable bias = has_bias ? arg_var(node, 0) : result_of(0), weight = arg_var(node, has_bias + 1);
    tn_dims outputs = TN_DIMS(fact_of(survey, weight)->shape.at[1]);
    if (has_bias && (!is_literal(node->args[3], 1) || !is_literal(node->args[4], 1) ||
                     !tn_dims_equal(fact_of(survey, bias)->shape, outputs)))
        return result_of(0);
    weight = ADD_CALL(site, "t", VARIABLE(weight));
    return ADD_CALL(site, "linear", node->args[has_bias], VARIABLE(weight), VARIABLE(bias));
}

static tn_variable without_indices(struct site site, const tn_node *node) {
    if (!is_call_of(node, "max_pool2d_with_indices") || tn_program_use_count(site.program, (tn_variable){node->id, 1}))
        return result_of(0);
    return add_call_at(site, "max_pool2d", node->args, node->arg_count);
}

/* The two commute, and a ReLU that comes first joins the convolution before it, whose range it halves. */
static void hoist_relu(struct site site, const struct survey *survey, const tn_node *relu) {
    const tn_node *pool = is_call_of(relu, "relu") ? tn_program_node(site.program, arg_var(relu, 0).node) : NULL;
    if (!pool || !is_call_of(pool, "max_pool2d") || only_user(site.program, result_of(pool->id)) != relu ||
        fact_of(survey, result_of(pool->id))->written)
        return;
    site.before = pool->id;
    tn_variable rectified = ADD_CALL(site, "relu", pool->args[0]);
    tn_program_set_arg(site.program, pool->id, 0, VARIABLE(rectified));
    tn_program_replace_uses(site.program, result_of(relu->id), result_of(pool->id));
}

bool normalize_program(tn_program *program, const char *caller) {
    struct survey survey = remove_writes(program) ? take_survey(program, caller) : (struct survey){0};
    for (const tn_node *node = survey.facts ? tn_program_first(program) : NULL; node && !pending_error();
         node = tn_program_node(program, node->next)) {
        if (!node->op || fact_of(&survey, result_of(node->id))->written)
            continue;
        struct site site = {program, node->id, node->name, node->no_grad};
        tn_variable other = as_linear(site, &survey, node);
        other = other.node ? other : without_indices(site, node);
        if (other.node)
            tn_program_replace_uses(program, result_of(node->id), other);
        else
            hoist_relu(site, &survey, node);
    }
    free(survey.facts);
    return tn_program_prune(program) == TN_OK;
}
