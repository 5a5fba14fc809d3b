/* Puts together again the attention that torch.export has decomposed:

       scores = view(bmm(view(query * a), view(key' * b))) + mask
       view(bmm(view(where(no score is above -inf, 0, softmax(scores))), view(value)))

   The fused kernel never stores the scores, where these ops go over them eight times. */
#include "graph/products.h"

#include <math.h>

struct matcher {
    tn_program *program;
    struct frame examples;
    struct writes *writes;
};

struct attention {
    tn_variable query, turned_key, value, mask;
    double scale;
};

static const tn_variable no_var = {0, 0};

/* ---- Walking back. Each step gives no variable if it fails, or is given none. ---- */

static const tn_node *call_giving(const struct matcher *matcher, tn_variable var, const char *op) {
    const tn_node *node = tn_program_node(matcher->program, var.node);
    return is_call_of(node, op) && !is_written(matcher->writes, var) ? node : NULL;
}

static tn_variable before(const struct matcher *matcher, tn_variable var, const char *op) {
    const tn_node *node = call_giving(matcher, var, op);
    return node ? arg_var(node, 0) : no_var;
}

static tn_variable before_any(const struct matcher *matcher, tn_variable var, const char *op) {
    tn_variable source = before(matcher, var, op);
    return source.node ? source : var;
}

static tn_variable before_view(const struct matcher *matcher, tn_variable var) {
    const tn_node *node = tn_program_node(matcher->program, var.node);
    return is_reshape(node) && !is_written(matcher->writes, var) ? arg_var(node, 0) : no_var;
}

/* An operand of bmm, as it was before its batch dimensions were broadcast and merged. */
static tn_variable matrices_of(const struct matcher *matcher, const tn_node *bmm, int arg) {
    tn_variable var = bmm ? before_view(matcher, arg_var(bmm, arg)) : no_var;
    return before_any(matcher, before_any(matcher, var, "clone"), "expand");
}

static tn_variable before_scaling(const struct matcher *matcher, tn_variable var, double *scale) {
    const tn_node *node = call_giving(matcher, var, "mul.Tensor");
    if (!node || node->args[1].value.kind != TN_VALUE_FLOAT)
        return var;
    *scale *= node->args[1].value.as.real;
    return arg_var(node, 0);
}

static bool is_last_dim(const struct matcher *matcher, const tn_node *node, int arg) {
    const tn_operand *dim = &node->args[arg];
    if (dim->value.kind == TN_VALUE_DIMS)
        return dim->count == 0 && tn_dims_equal(*dim->value.as.dims, TN_DIMS(-1));
    return arg_equals(matcher->program, node, arg, -1);
}

/* The input of a softmax that gives zeros for a row with no score above minus infinity. */
static tn_variable before_safe_softmax(const struct matcher *matcher, tn_variable weights) {
    const tn_node *choice = call_giving(matcher, weights, "where.self");
    if (!choice || !only_user(matcher->program, weights))
        return no_var;
    const tn_node *any = call_giving(matcher, before(matcher, arg_var(choice, 0), "logical_not"), "any.dims");
    const tn_node *zeros = call_giving(matcher, arg_var(choice, 1), "full_like");
    const tn_node *softmax = call_giving(matcher, arg_var(choice, 2), "_softmax");
    if (!any || !zeros || !softmax)
        return no_var;
    const tn_node *masked = call_giving(matcher, before(matcher, arg_var(any, 0), "logical_not"), "eq.Tensor");
    bool fits = masked && same_var(arg_var(masked, 0), arg_var(softmax, 0)) &&
                arg_equals(matcher->program, masked, 1, -INFINITY) && is_last_dim(matcher, any, 1) &&
                arg_equals(matcher->program, any, 2, 1) && is_last_dim(matcher, softmax, 1) &&
                same_var(arg_var(zeros, 0), first_result(softmax)) && arg_equals(matcher->program, zeros, 1, 0);
    return fits ? arg_var(softmax, 0) : no_var;
}

/* ---- Checking that the views only merge and split the batch ---- */

static tn_dims matrix_shape(tn_dims batch, int64_t rows, int64_t columns) {
    batch.at[batch.count - 2] = rows;
    batch.at[batch.count - 1] = columns;
    return batch;
}

static bool is_like(const struct matcher *matcher, tn_variable var, tn_dims shape, tn_dtype dtype) {
    tn_tensor *example = example_of(&matcher->examples, var);
    return example && !is_written(matcher->writes, var) && tn_tensor_dtype(example) == dtype &&
           tn_dims_equal(tn_shape(example), shape);
}

/* Whether bmm takes matrices of the very sizes that `left` and `right` have, and gives them to `product`. */
static bool is_product(const struct matcher *matcher, const tn_node *bmm, tn_variable left, tn_variable right,
                       tn_variable product, tn_dtype dtype) {
    tn_tensor *a = example_of(&matcher->examples, arg_var(bmm, 0)),
              *b = example_of(&matcher->examples, arg_var(bmm, 1));
    tn_tensor *result = example_of(&matcher->examples, product);
    if (!a || !b || !result || tn_dim(result) < 3)
        return false;
    tn_dims batch = tn_shape(result);
    int64_t rows = tn_size(a, 1), depth = tn_size(a, 2), columns = tn_size(b, 2);
    return is_like(matcher, left, matrix_shape(batch, rows, depth), dtype) &&
           is_like(matcher, right, matrix_shape(batch, depth, columns), dtype) &&
           is_like(matcher, product, matrix_shape(batch, rows, columns), dtype);
}

/* Takes the mask off the scores, if they have one that leaves them their shape and dtype. */
static tn_variable before_mask(const struct matcher *matcher, tn_variable scores, tn_variable *mask) {
    const tn_node *sum = call_giving(matcher, scores, "add.Tensor");
    if (!sum)
        return scores;
    *mask = arg_var(sum, 1);
    tn_tensor *added = example_of(&matcher->examples, *mask), *result = example_of(&matcher->examples, scores);
    bool fits = added && result && tn_dim(added) >= 2 && arg_equals(matcher->program, sum, 2, 1) &&
                is_like(matcher, *mask, tn_shape(added), tn_tensor_dtype(result)) &&
                is_like(matcher, arg_var(sum, 0), tn_shape(result), tn_tensor_dtype(result));
    return fits ? arg_var(sum, 0) : no_var;
}

static bool match(const struct matcher *matcher, tn_variable output, struct attention *attention) {
    *attention = (struct attention){.scale = 1};
    const tn_node *second = call_giving(matcher, before_view(matcher, output), "bmm");
    tn_variable weights = matrices_of(matcher, second, 0);
    tn_variable scores = before_mask(matcher, before_safe_softmax(matcher, weights), &attention->mask);
    const tn_node *first = call_giving(matcher, before_view(matcher, scores), "bmm");
    tn_tensor *example = example_of(&matcher->examples, output);
    if (!first || !example)
        return false;
    attention->query = before_scaling(matcher, matrices_of(matcher, first, 0), &attention->scale);
    attention->turned_key = before_scaling(matcher, matrices_of(matcher, first, 1), &attention->scale);
    attention->value = matrices_of(matcher, second, 1);
    tn_dtype dtype = tn_tensor_dtype(example);
    return is_product(matcher, first, attention->query, attention->turned_key, scores, dtype) &&
           is_product(matcher, second, weights, attention->value, output, dtype);
}

/* ---- Replacing ---- */

static void replace(tn_program *program, const tn_node *last, const struct attention *attention) {
    tn_node_options options = tn_node_defaults();
    options.name = last->name;
    options.before = last->id;
    options.no_grad = last->no_grad;
    tn_operand turning[] = {tn_operand_variable(&attention->turned_key), tn_operand_value(tn_value_int(-2)),
                            tn_operand_value(tn_value_int(-1))};
    tn_variable key = tn_program_add_call(program, tn_op_find("transpose.int"), turning, 3, &options);
    tn_operand args[] = {
        tn_operand_variable(&attention->query), tn_operand_variable(&key), tn_operand_variable(&attention->value),
        tn_operand_variable(&attention->mask), [6] = tn_operand_value(tn_value_float(attention->scale))};
    tn_variable output = tn_program_add_call(program, tn_op_find("scaled_dot_product_attention"), args, 7, &options);
    tn_operand self = tn_operand_variable(&output);
    replace_call(program, last, tn_op_find("contiguous"), &self, 1);
}

bool fuse_attention(tn_program *program) {
    tn_scope scope = tn_scope_begin();
    struct matcher matcher = {.program = program, .writes = find_writes(program)};
    find_examples(program, &matcher.examples);
    for (const tn_node *node = tn_program_last(program); node && !tn_error();) {
        int32_t previous = node->previous;
        struct attention attention;
        if (is_reshape(node) && match(&matcher, first_result(node), &attention))
            replace(program, node, &attention);
        node = tn_program_node(program, previous);
    }
    frame_end(&matcher.examples);
    writes_free(matcher.writes);
    tn_scope_end(scope);
    return tn_program_prune(program) == TN_OK;
}
