/* Carrying out a recipe: each step's calls give way to one quantized op, whose ranges are literals. */
#include "core/heap.h"
#include "graph/nodes.h"
#include "nn/address_map.h"
#include "quant/normalize.h"
#include "quant/observer.h"
#include "quant/recipe.h"

/* Both are None for NO_RANGE. */
struct grid {
    tn_operand scale, zero_point;
};

struct converter {
    tn_program *program;
    const struct recipe *recipe;
    const char *caller;
    struct grid *grids; /* by range */
    struct weight_store store;
    struct address_map constants; /* from a tensor to its node */
};

/* ---- Operands ---- */

static void read_grid(const struct converter *converter, tn_module *observers, int32_t range, const char *of) {
    struct grid *grid = &converter->grids[range];
    tn_tensor *scale, *zero_point;
    if (range != NO_RANGE && grid->scale.value.kind == TN_VALUE_NONE &&
        observer_qparams(tn_module_child(observers, range - 1), &scale, &zero_point, converter->caller, of))
        *grid = (struct grid){LITERAL(float, tn_item(scale)), LITERAL(int, tn_item_int(zero_point))};
}

static void read_grids(const struct converter *converter, tn_module *observers) {
    for (int32_t range = 0; range <= converter->recipe->range_count; range++)
        converter->grids[range].scale.value.kind = converter->grids[range].zero_point.value.kind = TN_VALUE_NONE;
    for (int64_t i = 0; i < converter->recipe->count && !pending_error(); i++) {
        const struct step *step = &converter->recipe->steps[i];
        char *of = name_join(step->path ? " beside " : " of a sum or a norm", step->path ? step->path : "");
        read_grid(converter, observers, step->input_range, of);
        read_grid(converter, observers, step->output_range, of);
        free(of);
    }
    for (int32_t range = 1; range <= converter->recipe->range_count && !pending_error(); range++)
        read_grid(converter, observers, range, "");
}

/* It is named `path` and `suffix`, unless that is taken. NULL gives no variable. */
static tn_variable constant(struct converter *converter, tn_tensor *tensor, const char *path, const char *suffix) {
    const struct program *program = program_use(converter->program, converter->caller);
    const struct tensor *key = tensor && program ? tensor_use(tensor, converter->caller) : NULL;
    const tn_node *known = key ? address_map_get(&converter->constants, key) : NULL;
    char *name = key && !known ? name_join(path, suffix) : NULL;
    if (!name)
        return result_of(known ? known->id : 0);
    bool taken = names_find(&program->names, name, strlen(name)) >= 0;
    tn_variable var = tn_program_add_state(converter->program, TN_NODE_CONSTANT, taken ? NULL : name, tensor);
    if (var.node)
        address_map_set(&converter->constants, key, program->nodes[var.node]);
    free(name);
    return var;
}

/* An argument that the recipe found fixed; or NULL for None. */
static tn_tensor *fixed_arg(const struct converter *converter, const tn_node *node, int arg) {
    tn_tensor *tensor = constant_arg(converter->program, node, arg);
    if (!tensor && node->args[arg].count > 0)
        tn_error_set(TN_ERROR_STATE, "%s: argument %d of %s cannot be computed from the model's state",
                     converter->caller, arg, tn_op_name(node->op));
    return tensor;
}

struct weight_vars {
    tn_variable values, scale, column_scale, column_offset;
};

static struct weight_vars add_weight(struct converter *converter, const struct step *step, tn_tensor *weight) {
    struct quantized_weight parts =
        quantize_weight(&converter->store, weight, converter->recipe->weights, converter->caller, step->path);
    struct weight_vars vars;
    vars.values = constant(converter, parts.values, step->path, "_int8");
    vars.scale = constant(converter, parts.scale, step->path, "_scale");
    vars.column_scale = constant(converter, parts.column_scale, step->path, "_column_scale");
    vars.column_offset = constant(converter, parts.column_offset, step->path, "_column_offset");
    return vars;
}

/* ---- Products ---- */

static void fold_norm(const struct converter *converter, const tn_node *norm, tn_tensor **weight, tn_tensor **bias) {
    tn_tensor *gain = fixed_arg(converter, norm, 1), *shift = fixed_arg(converter, norm, 2);
    tn_tensor *mean = fixed_arg(converter, norm, 3), *variance = fixed_arg(converter, norm, 4);
    tn_tensor *factor = tn_rsqrt(tn_add(variance, tn_float(tn_node_arg(norm, "eps")->value.as.real)));
    factor = gain ? tn_mul(factor, gain) : factor;
    tn_tensor *centred = tn_mul(*bias ? tn_sub(*bias, mean) : tn_neg(mean), factor);
    *bias = shift ? tn_add(centred, shift) : centred;
    for (int64_t d = 1; d < tn_dim(*weight); d++)
        factor = tn_unsqueeze(factor, -1);
    *weight = tn_mul(*weight, factor);
}

/* For "same" or "valid": all the zeros before, and then all those after. */
static tn_dims named_padding(const tn_node *conv, tn_dims weight) {
    tn_value dilation = tn_node_arg(conv, "dilation")->value;
    tn_dims steps = dilation.kind == TN_VALUE_DIMS ? *dilation.as.dims : TN_DIMS(dilation.as.integer);
    int64_t axes = weight.count - 2;
    tn_dims padding = {.count = 2 * axes};
    bool same = strcmp(tn_node_arg(conv, "padding")->value.as.string, "same") == 0;
    for (int64_t axis = 0; same && axis < axes; axis++) {
        int64_t total = (steps.count == 0 ? 1 : steps.at[steps.count > 1 ? axis : 0]) * (weight.at[2 + axis] - 1);
        padding.at[axis] = total / 2;
        padding.at[axes + axis] = total - total / 2;
    }
    return padding;
}

static tn_variable add_integer_product(const struct converter *converter, struct site site, const struct step *step,
                                       tn_variable input, struct weight_vars weight, tn_variable bias) {
    const tn_node *first = tn_program_node(site.program, step->first), *sum = tn_program_node(site.program, step->sum);
    struct grid in = converter->grids[step->input_range], other = converter->grids[step->other_range];
    struct grid out = converter->grids[step->output_range];
    tn_variable residual = sum ? arg_var(sum, step->residual_arg) : result_of(0);
    tn_operand args[TN_MAX_ARGS] = {
        VARIABLE(input), in.scale,        in.zero_point,  VARIABLE(weight.values),           VARIABLE(weight.scale),
        VARIABLE(bias),  out.scale,       out.zero_point, LITERAL(string, step->activation), VARIABLE(residual),
        other.scale,     other.zero_point};
    int count = 12;
    if (step->kind == STEP_LINEAR)
        return add_call_at(site, "quantized_linear", args, count);
    tn_dims padding;
    args[count++] = *tn_node_arg(first, "stride");
    args[count++] = *tn_node_arg(first, "padding");
    if (args[count - 1].value.kind == TN_VALUE_STRING) {
        padding = named_padding(first, tn_shape(fixed_arg(converter, first, 1)));
        args[count - 1] = LITERAL(dims, &padding);
    }
    args[count++] = *tn_node_arg(first, "dilation");
    args[count++] = *tn_node_arg(first, "groups");
    tn_variable result = add_call_at(site, "quantized_conv", args, count);
    return step->make_contiguous ? ADD_CALL(site, "contiguous", VARIABLE(result)) : result;
}

static tn_variable add_product(struct converter *converter, struct site site, const struct step *step) {
    const tn_node *first = tn_program_node(site.program, step->first);
    tn_tensor *reals = fixed_arg(converter, first, 1), *shift = fixed_arg(converter, first, 2);
    if (step->norm)
        fold_norm(converter, tn_program_node(site.program, step->norm), &reals, &shift);
    struct weight_vars weight = add_weight(converter, step, reals);
    tn_variable bias = step->norm ? constant(converter, shift, step->path, "_bias") : arg_var(first, 2);
    tn_variable input = arg_var(first, 0), result;
    if (weight.column_scale.node)
        input = ADD_CALL(site, "mul.Tensor", VARIABLE(input), VARIABLE(weight.column_scale));
    if (converter->recipe->form == FORM_WEIGHTS)
        result = ADD_CALL(site, "weight_only_linear", VARIABLE(input), VARIABLE(weight.values), VARIABLE(weight.scale),
                          VARIABLE(bias));
    else
        result = add_integer_product(converter, site, step, input, weight, bias);
    if (!weight.column_offset.node)
        return result;
    tn_variable offset = ADD_CALL(site, "linear", first->args[0], VARIABLE(weight.column_offset));
    return ADD_CALL(site, "add.Tensor", VARIABLE(result), VARIABLE(offset));
}

static tn_variable add_lookup(struct converter *converter, struct site site, const struct step *step) {
    const tn_node *node = tn_program_node(site.program, step->first);
    struct weight_vars table = add_weight(converter, step, fixed_arg(converter, node, 0));
    tn_variable rows =
        ADD_CALL(site, "weight_only_embedding", VARIABLE(table.values), node->args[1], VARIABLE(table.scale));
    if (!table.column_scale.node)
        return rows;
    tn_variable offset = ADD_CALL(site, "squeeze.dim", VARIABLE(table.column_offset), LITERAL(int, 0));
    rows = ADD_CALL(site, "mul.Tensor", VARIABLE(rows), VARIABLE(table.column_scale));
    return ADD_CALL(site, "add.Tensor", VARIABLE(rows), VARIABLE(offset));
}

/* ---- Between products ---- */

/* No variable, for an op that works on bytes as it is. */
static tn_variable add_carrier(struct site site, const tn_node *node, struct grid grid) {
    if (is_call_of(node, "max_pool2d"))
        return add_call_at(site, "quantized_max_pool2d", node->args, node->arg_count);
    if (is_call_of(node, "relu"))
        return ADD_CALL(site, "clamp_min.Tensor", node->args[0], grid.zero_point);
    if (!CALLS(node, "avg_pool2d", "adaptive_avg_pool2d"))
        return result_of(0);
    tn_operand args[TN_MAX_ARGS];
    memcpy(args, node->args, (size_t)node->arg_count * sizeof *args);
    args[node->arg_count] = grid.zero_point;
    return add_call_at(site, is_call_of(node, "avg_pool2d") ? "quantized_avg_pool2d" : "quantized_adaptive_avg_pool2d",
                       args, node->arg_count + 1);
}

static tn_variable add_step(struct converter *converter, const struct step *step) {
    const tn_node *node = tn_program_node(converter->program, step->first);
    struct grid in = converter->grids[step->input_range], other = converter->grids[step->other_range];
    struct grid out = converter->grids[step->output_range];
    if (!node)
        return result_of(0);
    struct site site = {converter->program, step->last, node->name, false};
    switch (step->kind) {
    case STEP_LOOKUP:
        return add_lookup(converter, site, step);
    case STEP_ADD:
        return ADD_CALL(site, "quantized_add", node->args[0], in.scale, in.zero_point, node->args[1], other.scale,
                        other.zero_point, out.scale, out.zero_point, LITERAL(string, step->activation));
    case STEP_NORM:
        return ADD_CALL(site, "quantized_batch_norm", node->args[0], in.scale, in.zero_point, node->args[3],
                        node->args[4], node->args[1], node->args[2], out.scale, out.zero_point,
                        LITERAL(string, step->activation), *tn_node_arg(node, "eps"));
    case STEP_CARRY:
        return add_carrier(site, node, in);
    default:
        return add_product(converter, site, step);
    }
}

/* ---- The whole program ---- */

/* A view that was possible with channels first may now need a copy. One that is written must stay a view. */
static void loosen_views(tn_program *program) {
    struct writes *writes = find_writes(program);
    for (const tn_node *node = writes ? tn_program_first(program) : NULL; node && !pending_error();
         node = tn_program_node(program, node->next)) {
        struct site site = {program, node->id, node->name, node->no_grad};
        if (CALLS(node, "view", "_unsafe_view") && !is_written(writes, result_of(node->id)))
            tn_program_replace_uses(program, result_of(node->id), add_call_at(site, "reshape", node->args, 2));
    }
    writes_free(writes);
}

tn_program *apply_recipe(tn_program *program, const struct recipe *recipe, tn_module *observers, const char *caller) {
    struct converter converter = {program, recipe, caller,
                                  .grids = heap_zeroed((size_t)recipe->range_count + 1, sizeof(struct grid))};
    bool has_convolutions = false;
    if (converter.grids && freeze_state(program) && fold_constants(program))
        read_grids(&converter, observers);
    for (int64_t i = 0; converter.grids && i < recipe->count && !pending_error(); i++) {
        tn_variable result = add_step(&converter, &recipe->steps[i]);
        if (result.node)
            tn_program_replace_uses(program, result_of(recipe->steps[i].last), result);
        has_convolutions |= recipe->steps[i].kind == STEP_CONV;
    }
    if (has_convolutions && !pending_error())
        loosen_views(program);
    free(converter.grids);
    weight_store_free(&converter.store);
    address_map_free(&converter.constants);
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.fuse = options.pack = false;
    return tn_program_optimize(program, &options);
}

static tn_program *quantize_program(tn_program *given, enum form form, const tn_qconfig *qconfig, const char *caller) {
    struct settings settings;
    struct recipe recipe = {0};
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    bool ready = settings_begin(&settings, form, qconfig, caller) && program_use(given, caller);
    tn_program *program = ready ? tn_program_copy(given) : NULL, *result = NULL;
    if (switch_to_evaluation(program, caller) && normalize_program(program, caller) &&
        make_recipe(&recipe, program, &settings))
        result = apply_recipe(program, &recipe, NULL, caller);
    recipe_free(&recipe);
    settings_end(&settings);
    return tn_scope_end_with(scope, result);
}

tn_program *tn_program_quantize_weights(tn_program *program, const tn_qconfig *qconfig) {
    return quantize_program(program, FORM_WEIGHTS, qconfig, "program_quantize_weights");
}

tn_program *tn_program_quantize_dynamic(tn_program *program, const tn_qconfig *qconfig) {
    return quantize_program(program, FORM_DYNAMIC, qconfig, "program_quantize_dynamic");
}
